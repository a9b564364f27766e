"""svm-scale beside the original."""

import io
from pathlib import Path

import pytest

from widemargin.cli.originals import svm_scale
from widemargin.formats import lines


@pytest.mark.parametrize("options", ["", "-l 0", "-l -3 -u 0 -y 0 1", "-l 0.125 -u 0.75 -y -1 1"])
@pytest.mark.parametrize("block", [200, lines.BLOCK])
def test_same_bytes_as_the_original(ours, theirs, monkeypatch, options, block):
    monkeypatch.setattr(lines, "BLOCK", block)
    monkeypatch.setattr(svm_scale, "NUMBERS_IN_A_BLOCK", block // 50)
    Path("real").write_text(Path("real").read_text().replace("\n", " 9:2.5\n") + "0.5 9:2.5 11:3 12:0\n")
    assert ours(f"svm-scale {options} -s ours real").out == theirs(f"svm-scale {options} -s theirs real").out
    assert Path("ours").read_text() == Path("theirs").read_text()
    restored = ours("svm-scale -l 0 -u 5 -r theirs real.test")
    assert restored.out == theirs("svm-scale -l 0 -u 5 -r ours real.test").out
    assert "feature index 7" in restored.err


def test_standard_input_and_huge_indices(ours, monkeypatch):
    rows = b"1 0:1 2147483647:4\n2 0:3 5:1\n3 0:2 2147483647:1\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(rows)))
    expected = "1 2147483647:1 \n2 0:1 5:1 \n3 0:0.5 2147483647:0.25 \n"
    assert ours("svm-scale -l 0 -s range -").out == expected
    Path("rows").write_bytes(rows)
    assert ours("svm-scale -r range rows").out == expected


def test_a_late_fault_prints_no_rows(ours):
    Path("rows").write_text("1 1:1\n2 1:nan\n")
    said = ours("svm-scale -s range rows", status=255)
    assert (said.out, said.err[:28], Path("range").exists()) == ("", "Wrong input format at line 2", False)


def test_overflow_is_refused(ours):
    Path("rows").write_text("1 1:1e308\n2 1:-1e308\n3 1:5\n")
    assert "too large" in ours("svm-scale rows", status=1).err
