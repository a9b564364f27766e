"""Plain data in a zip file: `model.json`, and the NumPy arrays that it refers to. Reading one runs no code.

JSON's own values stand for themselves. Any other value is an object with one key, which names its kind.
"""

from __future__ import annotations

import json
import math
import zipfile
from typing import IO, Any

import numpy as np
import scipy.sparse as sp

from widemargin.estimators.state import VERSION, check_version

MANIFEST = "model.json"
FORMAT = "widemargin"
SPARSE = {"csr_array": sp.csr_array, "csr_matrix": sp.csr_matrix}


def write(file: IO[bytes], content: Any) -> None:
    arrays: list[Any] = []
    manifest = {"format": FORMAT, "version": VERSION, "content": encode(content, arrays, "the model")}
    with zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo carries no date, so equal models give equal files.
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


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


def read(file: IO[bytes]) -> Any:
    with zipfile.ZipFile(file) as archive:
        manifest = json.loads(archive.read(MANIFEST))
        if manifest["format"] != FORMAT:
            raise ValueError(f"its format is {manifest['format']!r}")
        check_version(manifest["version"])
        return decode(manifest["content"], archive)


def decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [decode(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    if kind == "names":
        return {key: decode(item, archive) for key, item in content.items()}
    content = decode(content, archive)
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
            with archive.open(content) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                if member.read(1):  # the checksum is tested only at the end
                    raise ValueError(f"{content} is longer than its array")
            return array
        case "csr_array" | "csr_matrix":
            matrix = SPARSE[kind](tuple(content[:3]), shape=content[3])
            matrix.check_format()
            return matrix
        case "random_state":
            generator = np.random.RandomState()
            generator.set_state(content)
            return generator
    raise ValueError(f"it holds a value of the unknown kind {kind!r}")
