"""Plain data in a zip file: `model.json`, and the NumPy arrays that it refers to. Reading one runs no code.

JSON's own values stand for themselves. Any other value is an object with one key, which names its kind.
"""

from __future__ import annotations

import hashlib
import io
import json
import math
import zipfile
from collections.abc import Callable
from typing import IO, Any

import numpy as np
import scipy.sparse as sp

from widemargin.estimators.state import VERSION, check_version
from widemargin.machine.arrays import Array

MANIFEST = "model.json"
FORMAT = "widemargin"
SPARSE = {"csr_array": sp.csr_array, "csr_matrix": sp.csr_matrix}


def write(file: IO[bytes], content: Any) -> None:
    arrays: list[Any] = []
    manifest = {"format": FORMAT, "version": VERSION, "content": encode(content, arrays, "the model")}
    with zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo carries no date, so equal models give equal files.
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
        manifest["seal"] = seal(manifest["content"], archive)
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, allow_nan=False))


def seal(content: Any, archive: zipfile.ZipFile) -> str:
    """A digest of the model. The zip file's own checksums are made good by any tool that edits a member."""
    arrays = sorted((member.filename, member.CRC) for member in archive.infolist() if member.filename.endswith(".npy"))
    return hashlib.sha256(json.dumps([content, arrays]).encode()).hexdigest()


def encode(value: Any, arrays: list[Any], name: str) -> Any:
    """`value` as JSON, with its arrays appended to `arrays`. `name` is what an error calls it."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, list):
        return [encode(item, arrays, name) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), arrays, name)}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"names": {key: encode(item, arrays, key) for key, item in value.items()}}
    if isinstance(value, dict):
        return {"pairs": encode([list(pair) for pair in value.items()], arrays, name)}
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return {"objects": encode(value.tolist(), arrays, name)}
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": f"{len(arrays) - 1}.npy"}
    if sp.issparse(value):
        rows, kind = value.tocsr(), "csr_array" if isinstance(value, sp.sparray) else "csr_matrix"
        return {kind: encode([rows.data, rows.indices, rows.indptr, rows.shape], arrays, name)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": encode(value.get_state(), arrays, name)}
    what = f"the callable {getattr(value, '__name__', value)}" if callable(value) else f"a {type(value).__name__}"
    raise ValueError(f"Cannot save {name}, which is {what}: a model file holds only data. Use pickle for this model.")


def read(content: bytes) -> Any:
    """Memory follows the size of `content`, whatever sizes it claims: nothing is inflated, and nothing read twice."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        unread = {member.filename: member for member in archive.infolist()}
        if any(member.compress_type != zipfile.ZIP_STORED for member in unread.values()):
            raise ValueError("it is a compressed zip file")
        if sum(max(member.file_size, member.compress_size) for member in unread.values()) > len(content):
            raise ValueError("it lists more bytes than it has")
        manifest = json.loads(archive.read(MANIFEST))
        if manifest["format"] != FORMAT:
            raise ValueError(f"its format is {manifest['format']!r}")
        check_version(manifest["version"])
        if "seal" in manifest and manifest["seal"] != seal(manifest["content"], archive):
            raise ValueError("it was edited after it was saved")
        return decode(manifest["content"], lambda name: read_array(archive, unread.pop(name)))


def read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if math.prod(shape) * max(dtype.itemsize, 1) != member.file_size - file.tell():
            raise ValueError(f"{member.filename} is not as long as its header says")
    with archive.open(member) as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def decode(value: Any, take_array: Callable[[str], Array]) -> Any:
    if isinstance(value, list):
        return [decode(item, take_array) for item in value]
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    if kind == "names":
        return {key: decode(item, take_array) for key, item in content.items()}
    content = decode(content, take_array)
    match kind:
        case "float":
            return float(content)
        case "tuple":
            return tuple(content)
        case "pairs":
            return dict(content)
        case "objects":
            return np.array(content, dtype=object)
        case "array":
            return take_array(content)
        case "csr_array" | "csr_matrix":
            matrix = SPARSE[kind](tuple(content[:3]), shape=content[3])
            matrix.check_format()
            return matrix
        case "random_state":
            generator = np.random.RandomState()
            generator.set_state(content)
            return generator
    raise ValueError(f"it holds a value of the unknown kind {kind!r}")
