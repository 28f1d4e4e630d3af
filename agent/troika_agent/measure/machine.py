"""Measures the machine that Troika runs on."""

import contextlib
import os
import shutil
import socket
import tempfile
import time
from pathlib import Path

import psutil

from troika_sim.values import MB

_TEST_MB = 128
_CGROUP = Path("/sys/fs/cgroup")


def is_this_machine(host: str) -> bool:
    if host.partition(".")[0] in ("localhost", socket.gethostname().partition(".")[0]):
        return True
    return any(address.address == host for addresses in psutil.net_if_addrs().values() for address in addresses)


def _limit(*files: str) -> list[float]:
    """The numbers in control group files. Nothing where a file is absent or sets no limit."""
    with contextlib.suppress(OSError, ValueError):
        numbers = [float(word) for name in files for word in (_CGROUP / name).read_text().split()]
        return numbers if numbers[0] > 0 else []
    return []


def cores() -> float:
    usable = len(psutil.Process().cpu_affinity() or ()) if psutil.LINUX else psutil.cpu_count() or 1
    quota = _limit("cpu.max") or _limit("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(usable, round(quota[0] / quota[1], 2)) if quota else usable


def memory_mb() -> int:
    return int(
        min([psutil.virtual_memory().total, *_limit("memory.max"), *_limit("memory/memory.limit_in_bytes")]) // MB
    )


def network_mbit_s() -> float | None:
    """The fastest speed that a live interface reports. Virtual ones often report none."""
    return max((link.speed for link in psutil.net_if_stats().values() if link.isup), default=0) or None


def disk_mb_s(folder: Path) -> tuple[float, float] | None:
    """Read and write speeds past the page cache, on a file that has no name and so cannot be left behind."""
    if not hasattr(os, "posix_fadvise") or shutil.disk_usage(folder).free < 10 * _TEST_MB * MB:
        return None
    block = os.urandom(MB)
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        started = time.perf_counter()
        for _ in range(_TEST_MB):
            file.write(block)
        os.fsync(file.fileno())
        write_seconds = time.perf_counter() - started
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        file.seek(0)
        started = time.perf_counter()
        while file.read(MB):
            pass
        return round(_TEST_MB / (time.perf_counter() - started)), round(_TEST_MB / write_seconds)
