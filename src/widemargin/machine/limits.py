"""The limits on memory that a container, a batch job or `ulimit -v` sets for this process."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

UNLIMITED = 2**62
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For versions 2 and 1 of Linux's control groups: the file with the limit, and the usage that cannot be reclaimed.
CONTROLLERS = {
    "": ("memory.max", ("anon", "shmem")),
    "memory": ("memory.limit_in_bytes", ("total_rss", "total_shmem")),
}


def memory_limit() -> int:
    """The tightest of them, in bytes."""
    return min(address_limit(), tightest_group())


def address_limit() -> int:
    if sys.platform == "win32":
        return UNLIMITED
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return limit if limit > 0 else UNLIMITED


@functools.cache
def tightest_group() -> int:
    return min((limit for limit, _ in group_limits()), default=UNLIMITED)


def group_limits() -> Iterator[tuple[int, int]]:
    """The limit of each control group that this process is in, however deeply, and what all its processes hold."""
    for line in text_of(OWN_GROUPS).splitlines():
        _, controller, name = line.split(":", 2)
        if controller not in CONTROLLERS:
            continue
        (limit_file, kinds), group = CONTROLLERS[controller], Path(name.lstrip("/"))
        for folder in (GROUPS / controller / each for each in (group, *group.parents)):
            if (limit := text_of(folder / limit_file).strip()).isdigit() and int(limit) < UNLIMITED:
                usage = map(str.split, text_of(folder / "memory.stat").splitlines())
                yield int(limit), sum(int(fields[1]) for fields in usage if fields[0] in kinds)


def text_of(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
