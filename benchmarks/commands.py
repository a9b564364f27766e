"""Times our commands as whole processes beside LIBSVM's and LIBLINEAR's own, on generated files.

python benchmarks/commands.py [PART OF A CASE'S NAME ...]

It needs Debian's libsvm-tools and liblinear-tools. Each time is the best of the runs that fit in two seconds, and ours
come after a warm-up. The original svm-train gets a 2,000 MB cache. Python's own start comes first, as the floor.
"""

import compileall
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import cache, partial
from pathlib import Path

from compare import clusters, table, text
from sklearn.datasets import dump_svmlight_file, make_friedman1
from sklearn.preprocessing import scale

import widemargin


def rounded(make, *arguments):
    X, y = make(*arguments)
    return scale(X).round(5), y


def curve(rows):
    return make_friedman1(rows, noise=1, random_state=0)


FILES = {
    "table-300": partial(rounded, table, 300),
    "table-2k": partial(rounded, table, 2000),
    "table-20k": partial(rounded, table, 20_000),
    "table-300k": partial(rounded, table, 300_000),
    "classes-10k": partial(rounded, clusters, 10_000, 30),
    "curve-300": partial(rounded, curve, 300),
    "curve-10k": partial(rounded, curve, 10_000),
    "text-4k": partial(text, 4000),
    "text-50k": partial(text, 50_000),
}
# A model is named after its training command and file.
CASES = [
    "svm-train table-300",
    "svm-train table-2k",
    "svm-train table-20k",
    "svm-train classes-10k",
    "svm-train text-4k",
    "svm-train -s 3 curve-10k",
    "svm-train -v 5 table-2k",
    "svm-train -b 1 classes-10k",
    "svm-predict table-300 svm-train:table-300 out",
    "svm-predict table-20k svm-train:table-20k out",
    "svm-predict classes-10k svm-train:classes-10k out",
    "svm-scale table-300",
    "svm-scale table-300k",
    "svm-scale -l 0 text-4k",
    "svm-grid -gnuplot null table-300",
    "svm-grid -gnuplot null -log2c -1,5,2 -log2g -1,-7,-2 table-2k",
    "liblinear-train table-300",
    "liblinear-train table-20k",
    "liblinear-train -s 2 table-300k",
    "liblinear-train -s 0 text-50k",
    "liblinear-train text-50k",
    "liblinear-train classes-10k",
    "liblinear-train -v 5 text-50k",
    "liblinear-train -C table-20k",
    "liblinear-train -C text-4k",
    "liblinear-train -C -s 11 -B 1 curve-300",
    "liblinear-train -C -s 11 -B 1 curve-10k",
    "liblinear-predict table-300 liblinear-train:table-300 out",
    "liblinear-predict table-300k liblinear-train:table-300k out",
    "liblinear-predict text-50k liblinear-train:text-50k out",
]
FLOORS = {"Starting Python": "os", "… and importing NumPy": "os, numpy", "… and Numba": "os, numba"}
OURS = [sys.executable, "-m", "widemargin"]


def seconds(command):
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def best_time(command):
    times = [seconds(command)]
    while sum(times) + min(times) < 2 and len(times) < 5:
        times.append(seconds(command))
    return min(times)


@cache
def provide(word):
    trainer, _, data = word.rpartition(":")
    if trainer:
        provide(data)
        seconds([*OURS, trainer, data, word])
    elif word in FILES:
        dump_svmlight_file(*FILES[word](), word, zero_based=False)


def original(name, *arguments):
    if name == "svm-grid":  # a Python script
        return [sys.executable, shutil.which(name), "-svmtrain", shutil.which("svm-train"), *arguments]
    return [name, *["-m", "2000"] * (name == "svm-train"), *arguments]


def main(wanted):
    compileall.compile_dir(Path(widemargin.__file__).parent, quiet=1)  # as an installer does
    print("| Command | Ours (s) | Original (s) | Lead |\n|---|--:|--:|--:|")
    for name, modules in {} if wanted else FLOORS.items():
        print(f"| {name} | {best_time([sys.executable, '-c', f'import {modules}; os._exit(0)']):.2f} | | |")
    for case in CASES:
        if wanted and not any(part in case for part in wanted):
            continue
        for word in (words := case.split()):
            provide(word)
        seconds([*OURS, *words])
        ours, theirs = best_time([*OURS, *words]), best_time(original(*words))
        print(f"| `{case}` | {ours:.2f} | {theirs:.3g} | {theirs / ours:.2g}x |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main(sys.argv[1:])
