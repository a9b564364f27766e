"""The compile cache, exercised on a copy of the package in processes of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import widemargin
from widemargin.machine.staging import routine

CALLER = """
from widemargin.callee import answer
from widemargin.machine.compiler import jit

@jit
def ask():
    return answer()
"""
CALLEE = "from widemargin.machine.compiler import jit\n@jit\ndef answer():\n    return {}\n"
ASK = "from widemargin.caller import ask; print(ask(), sum(ask.stats.cache_hits.values()))"


@pytest.fixture
def package(tmp_path):
    copy = tmp_path / "widemargin"
    shutil.copytree(Path(widemargin.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "caller.py").write_text(CALLER)
    (copy / "callee.py").write_text(CALLEE.format(1))
    return copy


def ask(package, script=ASK, **variables):
    """The answer, and whether it came from the cache."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONDONTWRITEBYTECODE": "1", **{name: str(value) for name, value in variables.items()}}
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=package.parent, env=environment, capture_output=True, text=True
    )
    assert not result.stderr
    answer, hits = map(int, result.stdout.split())
    return answer, bool(hits)


def test_an_edit_to_a_callee_is_noticed(package, tmp_path):
    folder = {"NUMBA_CACHE_DIR": tmp_path / "cache"}
    assert [ask(package, **folder), ask(package, **folder)] == [(1, False), (1, True)]
    assert not list(package.rglob("*.nbc"))
    (package / "callee.py").write_text(CALLEE.format(2))
    assert ask(package, **folder) == (2, False)


def test_a_process_that_outlives_an_upgrade_keeps_its_code_out_of_the_cache(package, tmp_path):
    upgrade = f"import widemargin.caller; print({CALLEE.format(2)!r}, file=open('widemargin/callee.py', 'w'))"
    assert ask(package, f"{upgrade}; {ASK}", NUMBA_CACHE_DIR=tmp_path) == (1, False)
    assert ask(package, NUMBA_CACHE_DIR=tmp_path) == (2, False)


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache folder by XDG_CACHE_HOME")
def test_folders_that_cannot_be_written(package, tmp_path):
    (package / "__pycache__").touch()  # unlike permissions, a file in the way also stops root
    home = {"XDG_CACHE_HOME": tmp_path / "home"}
    assert [ask(package, **home), ask(package, **home)] == [(1, False), (1, True)]
    assert ask(package, XDG_CACHE_HOME=package / "__pycache__") == (1, False)


def test_routines_that_would_share_a_cache_entry_are_refused():
    def nothing(choice):
        pass

    class Alike:
        def __repr__(self):
            return "alike"

    routine(nothing, Alike())
    with pytest.raises(TypeError, match="Two routines"):
        routine(nothing, Alike())
