"""Damaged and lying model files are refused. Set FUZZ_ROUNDS for a longer run."""

import contextlib
import io
import json
import os
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest

from widemargin import load, save

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))
VERSION_1 = Path(__file__).parent / "version_1"
EXPECTED = json.loads((VERSION_1 / "expected.json").read_text(encoding="utf-8"))
FILES = [name for name in EXPECTED if name.endswith(".wm")]
VALUES = [None, True, -1, 0, 1, 3, 0.5, 2**40, "", "rbf", "precomputed", [], [0], {"float": "nan"}, {"array": "0.npy"}]


@pytest.mark.parametrize("name", FILES)
def test_damaged_bytes_are_refused_or_change_nothing(name):
    rng, content, rows = random.Random(0), (VERSION_1 / name).read_bytes(), EXPECTED[name]["rows"]
    expected, refused = load(io.BytesIO(content)).predict(rows), 0
    for _ in range(ROUNDS):
        at, size = rng.randrange(len(content)), rng.choice([1, 1, 1, 4, 100, len(content)])
        patch = rng.choice([b"", rng.randbytes(size), bytes(size), b"\xff" * size])
        try:
            model = load(io.BytesIO(content[:at] + patch + content[at + size :]))
        except ValueError as error:
            assert "widemargin model file" in str(error)
            refused += 1
        else:
            assert np.array_equal(model.predict(rows), expected)
    assert refused > ROUNDS / 2


def places(node):
    """Each value of a JSON document, as its container and its key."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def edited(content, rng):
    """A sound zip file, with one value of its manifest or one of its arrays changed."""
    with zipfile.ZipFile(io.BytesIO(content)) as old:
        members = {name: old.read(name) for name in old.namelist()}
    if (name := rng.choice([*members, *["model.json"] * len(members)])) == "model.json":
        node, key = rng.choice(list(places(manifest := json.loads(members[name]))))
        node.pop(key) if rng.random() < 0.2 else node.__setitem__(key, rng.choice(VALUES))
        members[name] = json.dumps(manifest)
    else:
        array = np.load(io.BytesIO(members[name]))
        others = [array[1:], array[..., :1], array.T, array[None], np.repeat(array, 2, 0), array.astype(str)]
        if array.dtype.kind in "if":
            others += [-array, array * 1000, array.astype(np.float32), array.astype(np.int64)]
        np.save(file := io.BytesIO(), rng.choice(others))
        members[name] = file.getvalue()
    with zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name, member in members.items():
            new.writestr(name, member)
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize("name", FILES)
def test_an_edited_file_is_refused_or_predicts_as_before(name):
    rng, rows, refused = random.Random(0), EXPECTED[name]["rows"], 0
    save(original := load(VERSION_1 / name), file := io.BytesIO())
    for _ in range(ROUNDS):
        try:
            model = load(edited(file.getvalue(), rng))
        except ValueError as error:
            assert "widemargin" in str(error)
            refused += 1
        else:
            assert np.array_equal(model.predict(rows), original.predict(rows))
    assert refused > ROUNDS / 2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FILES)
def test_an_edited_file_without_a_seal_is_refused_or_is_some_other_model(name):
    """Nothing tells such a file from a true one. It must not get compiled code to read outside its arrays."""
    rng, content, rows, predicted = random.Random(0), (VERSION_1 / name).read_bytes(), EXPECTED[name]["rows"], 0
    for _ in range(ROUNDS):
        try:
            model = load(edited(content, rng))
        except ValueError as error:
            assert "widemargin" in str(error)
            continue
        with contextlib.suppress(ValueError, TypeError, LookupError, AttributeError):  # a parameter of the wrong kind
            assert len(model.predict(rows)) == len(EXPECTED[name]["predictions"])
            predicted += 1
    assert ROUNDS / 10 < predicted < ROUNDS * 0.9
