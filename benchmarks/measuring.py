"""Timing and peak memory, for Linux."""

import multiprocessing
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    output: str


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    return f"{model[1] if model else platform.machine()}, {cores} cores, torch {version('torch')}"


def run_process(*command: object) -> Cost:
    """Run a whole process, which must succeed."""
    # A child's peak starts at its parent's, so a small process does the measuring.
    lines = subprocess.run(
        [sys.executable, "-c", _LAUNCHER, *map(str, command)], stdout=subprocess.PIPE, text=True, check=True
    ).stdout.splitlines()
    seconds, cpu_seconds, kilobytes = map(float, lines[-1].split())
    return Cost(seconds, cpu_seconds, kilobytes / 1024, "\n".join(lines[:-1]))


def median_seconds(jobs: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Time the jobs in turn, so that a change in the machine's load affects them alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    return {name: median(values) for name, values in times.items()}


def added_megabytes(job: Callable[[], object]) -> float:
    """How far `job` raises the resident memory above its level at the start."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak
    before = _status_megabytes("VmRSS")
    job()
    return peak_megabytes() - before


def peak_megabytes() -> float:
    return _status_megabytes("VmHWM")


def in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    """Memory that an earlier job freed stays with its process, and would hide a later job's needs."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _status_megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024
