"""Numba's bounds checks reach staged code too."""

import os
import subprocess
import sys

PROGRAM = """
import numpy as np, pytest
from widemargin.machine.staging import routine

def copy_four(source, out, start):
    out[0] = source.vector(start, 4)

copy, out = routine(copy_four), np.zeros(4)
copy(np.arange(6.0), out, 2)
assert out.tolist() == [2, 3, 4, 5]
for arguments in ((out, 3), (out, -1), (out[:3], 0)):
    with pytest.raises(IndexError):
        copy(np.arange(6.0), *arguments)
"""


def test_a_vector_past_either_end_is_an_error(tmp_path):
    settings = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", PROGRAM], env=os.environ | settings, check=True)
