"""Train an RBF classifier on the first 10,000 MNIST images, and score it on the 10,000 test images.

python examples/mnist.py FOLDER

FOLDER holds the four IDX files of MNIST (Y. LeCun, C. Cortes and C. Burges), gzipped or not.
"""

import argparse
import gzip
import time
from pathlib import Path

import numpy as np

from widemargin import SVC


def read_idx(folder, name):
    """An IDX file of bytes has two zeros, its type, its number of dimensions, their sizes, and then the data."""
    path = folder / name
    content = path.read_bytes() if path.exists() else gzip.decompress((folder / f"{name}.gz").read_bytes())
    shape = np.frombuffer(content, ">u4", content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def load(folder, part, rows):
    images = read_idx(folder, f"{part}-images-idx3-ubyte")[:rows]
    return images.reshape(len(images), -1) / 255, read_idx(folder, f"{part}-labels-idx1-ubyte")[:rows]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=10_000, help="how many training images to use")
    options = parser.parse_args()

    X, y = load(options.folder, "train", options.rows)
    start = time.perf_counter()
    model = SVC(gamma="scale", C=1.0, kernel="rbf", decision_function_shape="ovr").fit(X, y)
    print(f"Fitted {len(X)} images in {time.perf_counter() - start:.2f} s: {len(model.support_)} support vectors")
    print(f"Largest KKT violation: {max(each.violation for each in model.certificate_):.2g}")
    print(f"Test accuracy: {model.score(*load(options.folder, 't10k', None)):.4f}")
