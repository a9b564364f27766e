"""Runs a task in `.venv`, which it makes and fills first. It needs nothing but Python 3.11 or later.

python dev.py demo      train and score a classifier, and draw the worked example
python dev.py test      run the tests; further arguments go to pytest
python dev.py lint      ruff, mypy, and the direction of imports
python dev.py docs      build the manual into site/
python dev.py wheel     build the wheel, and run the demo from it outside the checkout
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent


def program(environment: Path, name: str) -> Path:
    return environment / ("Scripts" if os.name == "nt" else "bin") / name


def run(*command: str | Path, folder: Path = ROOT) -> None:
    if status := subprocess.call(command, cwd=folder):
        sys.exit(status)


def prepared(extra: str) -> Path:
    """The environment, with the checkout and one of its extras installed."""
    environment = ROOT / ".venv"
    stamp, wanted = environment / f"{extra}.installed", (ROOT / "pyproject.toml").read_bytes()
    if not (environment / "pyvenv.cfg").exists():
        venv.create(environment, with_pip=True)
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print(f"Installing widemargin[{extra}] into .venv", file=sys.stderr)
        run(program(environment, "python"), "-m", "pip", "install", "--quiet", "--editable", f".[{extra}]")
        stamp.write_bytes(wanted)
    return environment


def demo(*arguments: str) -> None:
    run(program(prepared("plots"), "widemargin"), "demo", *arguments, folder=Path.cwd())


def test(*arguments: str) -> None:
    run(program(prepared("test"), "pytest"), *(arguments or ["--numprocesses=auto", "--dist=loadfile"]))


def lint() -> None:
    environment = prepared("lint")
    for name, *arguments in (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]):
        run(program(environment, name), *arguments)


def docs() -> None:
    run(program(prepared("docs"), "mkdocs"), "build", "--strict")


def wheel() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        venv.create(folder, with_pip=True)
        pip = [program(folder, "python"), "-m", "pip", "--quiet"]
        run(*pip, "wheel", "--no-deps", "--wheel-dir", folder, ".")
        (built,) = folder.glob("widemargin-*-py3-none-any.whl")
        run(*pip, "install", "--no-compile", f"{built}[plots]")
        run(program(folder, "widemargin"), "demo", folder=folder)


TASKS = {task.__name__: task for task in (demo, test, lint, docs, wheel)}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    TASKS[sys.argv[1]](*sys.argv[2:])
