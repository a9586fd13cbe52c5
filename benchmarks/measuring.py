"""Timing and peak memory, for Linux."""

import multiprocessing
import platform
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()}, {torch.get_num_threads()} threads, torch {torch.__version__}"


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
