"""Determine the memory limit of this process."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

lazy import psutil

_PROCESS_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_MOUNT = Path("/sys/fs/cgroup")


def get_memory_limit() -> int:
    """Return the minimum of the machine's memory and its cgroups' limits, in bytes."""
    limits = [int(psutil.virtual_memory().total)]
    for file in _iter_limit_files():
        with suppress(OSError, ValueError):  # Without a limit, the file is absent or says "max".
            limits.append(int(file.read_text("ascii")))
    return min(limits)


def _iter_limit_files() -> Iterator[Path]:
    """Yield the limit files of this process's cgroup and its ancestors, for cgroup v1 and v2."""
    try:
        lines = _PROCESS_CGROUPS.read_text("utf-8", "surrogateescape").splitlines()
    except OSError:  # Not Linux.
        return
    for line in lines:
        _, controllers, cgroup_name = line.split(":", 2)
        cgroup = Path(cgroup_name.lstrip("/"))
        # A container may have its own cgroup mounted as the root, which is the last parent.
        for directory in (cgroup, *cgroup.parents):
            if not controllers:
                yield _CGROUP_MOUNT / directory / "memory.max"
            elif "memory" in controllers.split(","):
                yield _CGROUP_MOUNT / "memory" / directory / "memory.limit_in_bytes"
