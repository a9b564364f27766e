"""How much memory a fit may spend on kernel values."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

import numpy as np

from widemargin.machine.arrays import Array, aligned_empty
from widemargin.machine.threads import allowed_threads, core_count

MEGABYTE = 2**20
LARGEST_SPARE = 128 * MEGABYTE
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For versions 2 and 1 of Linux's control groups: the file with the limit, and the usage that cannot be reclaimed.
CONTROLLERS = {
    "": ("memory.max", ("anon", "shmem")),
    "memory": ("memory.limit_in_bytes", ("total_rss", "total_shmem")),
}


def spare_bytes() -> int:
    """What the machine, the container or batch job, and the address-space limit all leave free."""
    import psutil  # small fits never ask

    process = psutil.Process()
    used, machine = process.memory_info(), psutil.virtual_memory()
    spare = [machine.available, *(limit - max(held, used.rss) for limit, held in group_limits(machine.total))]
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        spare.append(limit - used.vms)
    return max(0, int(min(spare)))


def group_limits(below: int) -> Iterator[tuple[int, int]]:
    """The limit of each control group that this process is in, however deeply, and what all its processes hold."""
    for line in text_of(OWN_GROUPS).splitlines():
        _, controller, name = line.split(":", 2)
        if controller not in CONTROLLERS:
            continue
        (limit_file, kinds), group = CONTROLLERS[controller], Path(name.lstrip("/"))
        for folder in (GROUPS / controller / each for each in (group, *group.parents)):
            if (limit := text_of(folder / limit_file).strip()).isdigit() and int(limit) < below:
                usage = map(str.split, text_of(folder / "memory.stat").splitlines())
                yield int(limit), sum(int(fields[1]) for fields in usage if fields[0] in kinds)


def text_of(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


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
