"""How much memory a fit may spend on kernel values."""

from __future__ import annotations

from collections import deque
from typing import ClassVar

import numpy as np

from widemargin.machine.arrays import Array, aligned_empty
from widemargin.machine.limits import address_limit, group_limits
from widemargin.machine.threads import allowed_threads, core_count

MEGABYTE = 2**20
LARGEST_SPARE = 128 * MEGABYTE


def spare_bytes() -> int:
    """What the machine, the container or batch job, and the address-space limit all leave free."""
    import psutil  # small fits never ask

    used = psutil.Process().memory_info()
    in_groups = (limit - max(held, used.rss) for limit, held in group_limits())
    return max(0, int(min(psutil.virtual_memory().available, address_limit() - used.vms, *in_groups)))


def budget(cache_size: float | None) -> int:
    """Bytes for kernel values: `cache_size` megabytes, or for None a quarter of what is free.

    A worker that was allowed a share of the cores takes that share of the quarter, and so do its siblings.
    """
    if cache_size is not None:
        return int(min(cache_size * MEGABYTE, 2**62))
    return spare_bytes() * allowed_threads() // (4 * core_count())


class Scratch:
    """Uninitialised bytes, which the next user inherits once this object is gone.

    The first touch of a fresh page can cost more than computing what goes in it, so the process keeps one such buffer.
    """

    spare: ClassVar[deque[Array]] = deque(maxlen=1)

    def __init__(self, size: int) -> None:
        try:
            self.bytes = self.spare.pop()
        except IndexError:
            self.bytes = np.empty(0, np.uint8)
        if len(self.bytes) < size:
            self.bytes = aligned_empty(size, np.uint8)

    def __del__(self) -> None:
        if 0 < len(self.bytes) <= LARGEST_SPARE:
            self.spare.append(self.bytes)
