"""Runs the code in the README, in docs/ and in the public docstrings.

A page's `python` and `pycon` blocks share one namespace and an empty folder; `pycon` output must match. A block that
cannot run here has `<!-- not run: the reason -->` on the line above it, and is only compiled.
"""

import doctest
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import widemargin

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(<!-- not run: [^\n]+ -->\s*)?^```(python|pycon)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:|#)([^)#\s]+)")


def each_page(pattern):
    pages = [page for page in PAGES if pattern.search(page.read_text("utf-8"))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


def run_session(text, namespace, name, line=0):
    session = doctest.DocTestParser().get_doctest(text, namespace, name, name, line)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(session, clear_globs=False).failed == 0
    namespace.update(session.globs)


@each_page(BLOCK)
def test_code_runs(page):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        (skipped, language, source), line = block.groups(), text.count("\n", 0, block.start(3))
        if language == "python":
            code = compile("\n" * line + source, str(page), "exec")  # so that a traceback names the page's line
            if not skipped:
                exec(code, namespace)
        elif not skipped:
            run_session(source, namespace, str(page), line)


@each_page(LINK)
def test_links_lead_to_files(page):
    prose = re.sub(r"(`+).*?\1", "", page.read_text("utf-8"), flags=re.DOTALL)
    assert [target for target in LINK.findall(prose) if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "name", [name for name in widemargin.__all__ if ">>>" in (getattr(widemargin, name).__doc__ or "")]
)
def test_docstring_examples(name):
    run_session(getattr(widemargin, name).__doc__, {}, name)
