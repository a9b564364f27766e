"""Damaged files give a clear error or a right result. Set FUZZ_ROUNDS for a longer run."""

import gzip
import io
import math
import os
import random
import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from widemargin.cli.originals import liblinear_predict, svm_predict, svm_scale
from widemargin.formats import liblinear_model, libsvm_model, lines, ranges
from widemargin.formats.libsvm_data import read_data

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 400))
DATA = b"+1 1:0.5 3:-1e-3 \n-1 2:4 10:.25 # remark\r\n\n2.5\t0:1 7:12345678901234567890\n"
KERNEL_HEADER = b"svm_type c_svc\nkernel_type polynomial\ndegree 2\ngamma 0.5\ncoef0 1\nnr_class 3\ntotal_sv 3\n"
KERNEL = KERNEL_HEADER + b"rho 0.5 -1 2\nlabel 4 1 2\nprobA -1 -2 -3\nprobB 0 1 0\nnr_sv 1 1 1\nSV\n"
KERNEL += b"1 0.5 1:1 \n-1 2 2:0.25 3:1 \n-0.5 -2 1:-1 \n"
SERIALS = b"svm_type nu_svr\nkernel_type precomputed\nnr_class 2\ntotal_sv 2\nrho 1\nprobA 0.5\nSV\n1 0:2 \n-1 0:1 \n"
LINEAR = b"solver_type L2R_LR\nnr_class 3\nlabel 4 1 2\nnr_feature 2\nbias 1\nw\n1 2 3 \n-0.5 0 4 \n0.25 1 1 \n"
RANGES = b"y\n0 1\n-2 5\nx\n-1 1\n1 0 2\n3 -4.5 8\n"
PIECES = [
    *(bytes([byte]) for byte in b"0123456789  \t\n\n\r::.-+e#x,\0\xff"),
    b"nan",
    b"1e999",
    b"1e308",
    b"2147483647",
]
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
LINE = re.compile(rf"({NUMBER})((?:[ \t]+\d+:[ \t]*{NUMBER})*)([ \t]+[A-Za-z][^:]*|[ \t]*(?:#.*)?)", re.ASCII | re.S)


def damaged(text):
    rng = random.Random(0)
    for _ in range(ROUNDS):
        copy = bytearray(text)
        for _ in range(rng.choice([1, 1, 2, 4])):
            at, source = rng.randrange(len(copy) + 1), rng.randrange(len(text))
            cut = rng.choice([0, 0, 1, 1, 1, 1, 3, 12, 999])
            copy[at : at + cut] = rng.choice([b"", text[source : source + 9], *PIECES])
        yield bytes(copy)


def by_the_grammar(text):
    """Each row's label and pairs, or the number of the first bad line."""
    rows = []
    for number, line in enumerate(text.splitlines(), 1):
        if (line := line.decode("latin-1").lstrip(" \t")) and not line.startswith("#"):
            if not (match := LINE.fullmatch(line)) or (match[3].lstrip(" \t")[:1].isalpha() and not match[2]):
                return number
            label, pairs = float(match[1]), [(int(i), float(x)) for i, x in re.findall(r"(\d+):\s*(\S+)", match[2])]
            indices = [i for i, _ in pairs]
            is_finite = all(map(math.isfinite, [label, *(x for _, x in pairs)]))
            if not is_finite or indices != sorted(set(indices)) or max(indices, default=0) >= 2**31:
                return number
            rows.append((label, pairs))
    return rows


@pytest.mark.parametrize("block", [11, lines.BLOCK])
def test_data_files_follow_the_grammar(tmp_path, monkeypatch, block):
    monkeypatch.setattr(lines, "BLOCK", block)
    path, outcomes = tmp_path / "file", set()
    for text in damaged(DATA):
        path.write_bytes(text)
        outcomes.add(type(expected := by_the_grammar(text)))
        if isinstance(expected, int) or not expected:
            with pytest.raises(ValueError, match=f"at line {expected} of" if expected else "no rows"):
                read_data(path)
        else:
            rows = read_data(path, first_index=0)
            X, labels = rows.X, rows.labels
            pairs = list(zip(X.indices.tolist(), X.data.tolist(), strict=True))
            assert [(label, pairs[X.indptr[i] : X.indptr[i + 1]]) for i, label in enumerate(labels)] == expected


def numbers_in_body(text):
    body = re.split(rb"(?m)^\s*(?:SV|w|x)\s*$", text, maxsplit=1)[1].decode("latin-1")
    return [float(word) for word in re.findall(NUMBER, re.sub(r"(?<!\d)[A-Za-z][^\r\n]*|#[^\r\n]*", "", body))]


@pytest.mark.parametrize(
    ("text", "read", "write", "run", "line"),
    [
        (KERNEL, libsvm_model.read_model, libsvm_model.write_model, svm_predict.main, "-b 1 rows file out"),
        (SERIALS, libsvm_model.read_model, libsvm_model.write_model, svm_predict.main, "serials file out"),
        (LINEAR, liblinear_model.read_model, liblinear_model.write_model, liblinear_predict.main, "-b 1 rows file out"),
        (RANGES, ranges.read_ranges, ranges.write_ranges, svm_scale.main, "-r file rows"),
    ],
    ids=["kernel", "precomputed", "linear", "ranges"],
)
def test_models_and_ranges_are_kept_whole_or_refused(tmp_path, monkeypatch, capsys, text, read, write, run, line):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows").write_text("1 1:0.5 3:2\n2 2:-1 9:1\n")
    (tmp_path / "serials").write_text("1 0:1 1:0.5 2:2\n")
    accepted = 0
    for number, variant in enumerate([text, *damaged(text)]):
        (tmp_path / "file").write_bytes(variant)
        try:
            saved = read("file")
        except lines.FormatError:
            assert number
            continue
        write(copy := io.BytesIO(), saved)
        if not number:
            assert copy.getvalue() == text
        if not re.search(rb":[-+]?[0.]+\s|e-\d{3}|bias\s+0", variant):  # zeros are left out, and 0 · w is not kept
            np.testing.assert_allclose(numbers_in_body(copy.getvalue()), numbers_in_body(variant), rtol=1e-15)
        status, said = run(line.split()), capsys.readouterr()
        assert status == 0 or re.search("overflow|too large|kernel row|not support prob", said.err), variant
        assert "nan" not in (said.out if "-r" in line else (tmp_path / "out").read_text())
        accepted += 1
    assert 10 < accepted < ROUNDS


CAPPED = """
import resource, sys, time
from widemargin import load
from widemargin.cli.tables.source import Source
from widemargin.formats import liblinear_model, libsvm_data, libsvm_model, ranges
readers = dict(d=libsvm_data.read_data, k=libsvm_model.read_model, l=liblinear_model.read_model, r=ranges.read_ranges)
readers |= dict(w=load, t=lambda name: Source(name).read())
readers["d"]("sound")
with open("/proc/self/statm") as sizes:
    cap = int(sizes.read().split()[0]) * resource.getpagesize() + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 20,) * 2)
for name in sys.argv[1:]:
    try:
        readers[name[0]](name)
    except ValueError as error:
        print(error)
"""


def model_file(content, array=b"", compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        archive.writestr("model.json", '{"format": "widemargin", "version": 1, "content": ' + content + "}")
        archive.writestr("0.npy", array)
    return file.getvalue()


def array_file(promised, held):
    header = {"descr": "<f8", "fortran_order": False, "shape": (promised,)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue() + bytes(8 * held)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on memory")
def test_oversized_and_lying_files_are_refused_under_a_cap(tmp_path):
    def endless(start, unit):
        """Four gigabytes, in a few megabytes."""
        return gzip.compress(start) + gzip.compress(unit * (2**22 // len(unit))) * 1024

    array, megabytes = '{"array": "0.npy"}', array_file(2**19, 2**19)
    sizes = len(megabytes).to_bytes(4, "little") * 2  # as the zip file's directory lists them
    cases = {
        "d line": (endless(b"1 1:1\n1", b" "), "line 2 of d line: the line is longer than the limit of 128 MiB"),
        "d zeros": (endless(b"", b"\0"), "longer than the limit"),
        "d index": (endless(b"1 2147483648:1\n", b"1 1:1\n"), "above the limit of 2147483647"),
        "k line": (endless(b"svm_type c_svc\nrho", b" 0"), "longer than the limit"),
        "k blank": (endless(b"", b"\n"), "the header breaks off"),
        "k more": (endless(KERNEL, b"1 1 1:1\n"), "line 17 of k more: the header promises 3 lines"),
        "k fewer": (SERIALS.replace(b"total_sv 2", b"total_sv 2000000000"), "ends after 2 of the header's 2000000000"),
        "k classes": (KERNEL.replace(b"nr_class 3", b"nr_class 60000"), "limits of 1 and 3000"),
        "k pairs": (KERNEL.replace(b"nr_class 3", b"nr_class 3000"), "rho should be 4498500 finite numbers"),
        "k counts": (KERNEL.replace(b"nr_sv 1 1 1", b"nr_sv 1 1 2000000000"), "but total_sv is 3"),
        "l features": (LINEAR.replace(b"nr_feature 2", b"nr_feature 2147483647"), "limits of 0 and 357913941"),
        "l fewer": (LINEAR.replace(b"nr_feature 2", b"nr_feature 300000000"), "ends after 3 of"),
        "l classes": (LINEAR.replace(b"nr_class 3", b"nr_class 1000000"), "label should be 1000000 finite numbers"),
        "r index": (RANGES + b"1e18 0 1\n", "at most 2147483647"),
        "r line": (endless(RANGES, b"1"), "longer than the limit"),
        "w promise": (model_file(array, array_file(10**11, 3)), "0.npy is not as long as its header says"),
        "w sizes": (model_file(array, megabytes).replace(sizes, b"\0\0\0\xf0" * 2), "lists more bytes than it has"),
        "w repeats": (model_file(f"[{', '.join([array] * 1000)}]", megabytes), "is damaged"),
        "w nested": (model_file("[" * 10**6), "is damaged"),
        "w deflated": (model_file(array, megabytes, zipfile.ZIP_DEFLATED), "it is a compressed zip file"),
        "w gzipped": (endless(b"PK", b" "), "decompress it first"),
        "t header": (endless(b"", b"a"), "a row is longer than 4 MB"),
        "t row": (endless(b"a,b\n1,", b"2"), "a row is longer than 4 MB"),
        "t quote": (endless(b'a,b\n1,"', b"2,3\n"), "a quote is not closed"),
        "t columns": (b"a," * 2**20, "limit of 200,000 columns"),
    }
    for name, (text, _) in {**cases, "sound": (DATA, "")}.items():
        (tmp_path / name).write_bytes(text)
    command, environment = [sys.executable, "-c", CAPPED, *cases], os.environ | {"OMP_NUM_THREADS": "2"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for said, (_, message) in zip(done.stdout.splitlines(), cases.values(), strict=True):
        assert message in said
