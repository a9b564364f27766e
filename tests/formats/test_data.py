import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from widemargin.formats import lines
from widemargin.formats.columns import distinct, narrowed, with_width
from widemargin.formats.libsvm_data import read_chunks, read_data


@pytest.mark.parametrize("block", [7, 300, lines.BLOCK])
@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("zero_based", [False, True])
def test_agrees_with_scikit_learn_however_it_is_cut(tmp_path, monkeypatch, block, ending, zero_based):
    rng, path = np.random.default_rng(0), tmp_path / "rows"
    X = rng.normal(size=(60, 20)) * (rng.random((60, 20)) < 0.15)
    dump_svmlight_file(X, rng.normal(size=60), str(path), zero_based=zero_based, comment="made: here")
    X, y = load_svmlight_file(path)
    path.write_bytes(path.read_bytes().replace(b"\n", ending))
    monkeypatch.setattr(lines, "BLOCK", block)
    rows, chunks = read_data(path), list(read_chunks(path, 1 - zero_based))
    assert (rows.first_index, (rows.X != X).nnz, rows.labels.tolist()) == (1 - zero_based, 0, y.tolist())
    np.testing.assert_array_equal(rows.dense(rows.width), X.toarray())
    assert (sp.vstack([with_width(chunk.X, 20) for chunk in chunks]) != X).nnz == 0
    assert rows.lines.tolist() == [line for chunk in chunks for line in chunk.lines] == list(range(5, 65))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"1 1:nan", "'nan' is not a finite number"),
        (b"-inf 1:1", "'-inf' is not a finite number"),
        (b"1 1:1e999", "'1e999' is not a finite number"),
        (b"1 1:", "a value is missing"),
        (b"1 2:1 2:1", "must rise"),
        (b"1 2147483648:1", "above the limit of 2147483647"),
        (b"1 " + b"9" * 30 + b":1", "above the limit"),
        (b"1 1:0,5", "comma"),
        (b"1;2;3", "semicolon"),
        (b"1 0.5 0.25", "index:value pairs, but has '0.5'"),
        (b"1 1:1 23", "but has '23'"),
        (b"1 qid:3 1:1", "but has 'qid:3'"),
        (b"1:1 2:1", "such as the label"),
        ("1 1:1".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, line, cause):
    (path := tmp_path / "rows").write_bytes(b"1 1:1 a remark\n\n" + line + b"\n1 1:1\n")
    with pytest.raises(ValueError, match=f"Wrong input format at line 3 of .*rows: .*{cause}"):
        read_data(path)


@pytest.mark.parametrize("spacing", [1, 10**6])
def test_narrowing_keeps_products_and_distances(spacing):
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(2, 30, 12)) * (rng.random((2, 30, 12)) < 0.3)
    A[:, [0, 5, 6, 11]] = 0
    a, b = (sp.csr_array((M.data, M.indices * spacing, M.indptr)) for M in map(sp.csr_array, (A, B)))
    a, b = (narrowed(M, distinct(a.indices)).toarray() for M in (a, b))
    assert a.shape == b.shape == (30, 9)
    np.testing.assert_allclose(a @ b.T, A @ B.T, atol=1e-14)
    np.testing.assert_allclose((b**2).sum(axis=1), (B**2).sum(axis=1))
