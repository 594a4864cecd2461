"""The cores and memory that this process may really use."""

import os
from pathlib import Path

from nipype_rsa.core.numeric.workers import available_cpus


def cpu_budget(cgroups: Path = Path("/sys/fs/cgroup")) -> int:
    """The least of the CPU affinity, the cgroup's quota and a SLURM allocation."""
    limits = [available_cpus(), _number(os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE"))]
    for folder in _own_cgroups(cgroups):
        quota, period = (_text(folder / "cpu.max") or "max 1").split()
        quota, period = _text(folder / "cpu.cfs_quota_us") or quota, _text(folder / "cpu.cfs_period_us") or period
        limits.append(_number(quota) / _number(period))
    return max(1, int(min(limits)))


def memory_budget_gb(cgroups: Path = Path("/sys/fs/cgroup")) -> float:
    """90% of the least of the machine's memory, the cgroup's limit and a SLURM allocation."""
    limits = [float(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))]
    limits.append(2**20 * _number(os.environ.get("SLURM_MEM_PER_NODE")))
    limits.append(2**20 * _number(os.environ.get("SLURM_MEM_PER_CPU")) * _number(os.environ.get("SLURM_CPUS_ON_NODE")))
    for folder in _own_cgroups(cgroups):
        limits += [_number(_text(folder / name)) for name in ("memory.max", "memory.limit_in_bytes")]
    return 0.9 * min(limits) / 2**30


def _own_cgroups(root: Path) -> set[Path]:
    """A limit may sit on any ancestor, in version 1 or 2."""
    folders = {root}
    for line in _text(Path("/proc/self/cgroup")).splitlines():
        _, controllers, path = line.split(":", 2)
        own = root / controllers / path.lstrip("/")
        folders |= {folder for folder in (own, *own.parents) if folder.is_relative_to(root)}
    return folders


def _text(path: Path) -> str:
    return path.read_text().strip() if os.access(path, os.R_OK) else ""


def _number(text: str | None) -> float:
    """Anything but a positive number means no limit."""
    return float(text) if text and text.isdigit() and int(text) else float("inf")
