"""The kernel and the dual state on an NVIDIA GPU. The modules here import CuPy, so call `require` before them."""

from __future__ import annotations

ON_THE_CPU = "To use the CPU, set device='cpu'; a fitted estimator takes set_params(device='cpu')."


class NoGpuError(RuntimeError):
    """CuPy is installed, but has no GPU to use."""


def require(kernel: object) -> None:
    """Raise an error that says what is missing, unless the kernel is built in and CuPy finds a GPU."""
    if callable(kernel) or kernel == "precomputed":
        raise ValueError(
            f"device='cuda' takes only the built-in kernels, not precomputed or callable ones. {ON_THE_CPU}"
        )
    try:
        import cupy
    except ImportError as error:
        raise ImportError(
            "device='cuda' needs CuPy. Install it with: pip install cupy-cuda13x (for CUDA 12, cupy-cuda12x). "
            f"{ON_THE_CPU}"
        ) from error
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise NoGpuError(f"device='cuda' needs an NVIDIA GPU, and CUDA finds none ({error}). {ON_THE_CPU}") from error
