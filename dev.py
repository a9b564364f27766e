"""Runs a task in `.venv`, which it makes and fills first. It needs nothing but Python 3.11 or later.

python dev.py demo      train and score a classifier, and draw the worked example
python dev.py test      run the tests; further arguments go to pytest
python dev.py lint      ruff, mypy, and the direction of imports
python dev.py docs      build the manual into site/
python dev.py wheel     build the wheel, and run the demo from it outside the checkout
python dev.py oldest    `test` in a throwaway environment, on the oldest releases that pyproject.toml admits
python dev.py newest    likewise, on the newest releases for the Python that runs it
"""

import os
import subprocess
import sys
import tempfile
import tomllib
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent
IN_PARALLEL = ["--numprocesses=auto", "--dist=loadfile"]


def program(environment: Path, name: str) -> Path:
    return environment / ("Scripts" if os.name == "nt" else "bin") / name


def run(*command: str | Path, folder: Path = ROOT) -> None:
    if status := subprocess.call(command, cwd=folder):
        sys.exit(status)


def pip(environment: Path, *arguments: str | Path) -> None:
    run(program(environment, "python"), "-m", "pip", "--quiet", *arguments)


def prepared(extra: str) -> Path:
    """The environment, with the checkout and one of its extras installed."""
    environment = ROOT / ".venv"
    stamp, wanted = environment / f"{extra}.installed", (ROOT / "pyproject.toml").read_bytes()
    if not (environment / "pyvenv.cfg").exists():
        venv.create(environment, with_pip=True)
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print(f"Installing widemargin[{extra}] into .venv", file=sys.stderr)
        pip(environment, "install", "--editable", f".[{extra}]")
        stamp.write_bytes(wanted)
    return environment


@contextmanager
def throwaway() -> Iterator[Path]:
    """An empty environment outside the checkout."""
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True)
        yield Path(folder)


def demo(*arguments: str) -> None:
    run(program(prepared("plots"), "widemargin"), "demo", *arguments, folder=Path.cwd())


def test(*arguments: str) -> None:
    run(program(prepared("test"), "pytest"), *(arguments or IN_PARALLEL))


def lint() -> None:
    environment = prepared("lint")
    for name, *arguments in (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]):
        run(program(environment, name), *arguments)


def docs() -> None:
    run(program(prepared("docs"), "mkdocs"), "build", "--strict")


def wheel() -> None:
    with throwaway() as environment:
        pip(environment, "wheel", "--no-deps", "--wheel-dir", environment, ".")
        (built,) = environment.glob("widemargin-*-py3-none-any.whl")
        pip(environment, "install", "--no-compile", f"{built}[plots]")
        run(program(environment, "widemargin"), "demo", folder=environment)


def oldest(*arguments: str) -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    floors = [each.replace(">=", "==") for each in project["dependencies"] + extras["dask"] + extras["plots"]]
    test_afresh(floors, *arguments)


def newest(*arguments: str) -> None:
    test_afresh([], *arguments)


def test_afresh(pins: list[str], *arguments: str) -> None:
    with throwaway() as environment:
        pip(environment, "install", "uv")
        run(program(environment, "uv"), "pip", "install", "--quiet", "--python", environment, "-e", ".[test]", *pins)
        run(program(environment, "pytest"), *(arguments or IN_PARALLEL))


TASKS = {task.__name__: task for task in (demo, test, lint, docs, wheel, oldest, newest)}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    TASKS[sys.argv[1]](*sys.argv[2:])
