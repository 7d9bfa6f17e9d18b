"""How many CPUs and how much memory this process may use."""

import ctypes
import os
import re
import resource
import sys
from pathlib import Path

from hatools.errors import HatoolsError

_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# Less than a dense run, which would add to the peak if it were kept.
_LARGEST_KEPT = 200_000_000


def default_threads() -> int:
    """`OMP_NUM_THREADS` if it is set, else the CPUs that the process may run on."""
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if asked.isdigit() and int(asked) > 0:
        return int(asked)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory_limit() -> int:
    """The least of physical memory, `ulimit -v` and a container's limit, in bytes."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        limits.append(address_space)
    if _CGROUP_LIMIT.exists() and (text := _CGROUP_LIMIT.read_text().strip()).isdigit():
        limits.append(int(text))
    return min(limits)


def peak_memory() -> int:
    """The most that this process has held so far, in bytes."""
    status = Path("/proc/self/status")
    # Linux's `ru_maxrss` starts at the parent's.
    if status.exists() and (found := re.search(r"VmHWM:\s*(\d+)", status.read_text())):
        return 1024 * int(found[1])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks, not hand them back to the kernel.

    The commands allocate the same large arrays for every scan, and faulting fresh pages in
    costs as much as the arithmetic on them. This changes the whole process, so it is for commands.
    """
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def require_memory(needed: float, job: str, remedy: str) -> None:
    """Refuse a job that cannot fit, before it starts."""
    limit = memory_limit()
    if needed > limit:
        raise HatoolsError(
            f"{job} needs about {size_text(needed)} of memory, "
            f"and {size_text(limit)} can be used. {remedy}"
        )


def size_text(size: float) -> str:
    """A number of bytes as people write it."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
