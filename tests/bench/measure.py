"""Measures the wall time, CPU time and peak memory of subprocesses."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Command = Sequence[str | Path]


@dataclass
class Measurement:
    seconds: float
    peak_megabytes: float
    cpu_seconds: float


def measure_command(command: Command, expected_exit_codes: Sequence[int] = (0,)) -> Measurement:
    """Runs `command` once, and discards its output."""
    start_time = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, wait_status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start_time
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode not in expected_exit_codes:
        raise subprocess.CalledProcessError(process.returncode, command[:5])
    return Measurement(seconds, usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime)


def measure_median(repeat_count: int, measure: Callable[[], Measurement]) -> Measurement:
    """Calls `measure` `repeat_count` times, and returns the median time and the maximum memory."""
    samples = [measure() for _ in range(repeat_count)]
    return Measurement(
        statistics.median(sample.seconds for sample in samples),
        max(sample.peak_megabytes for sample in samples),
        statistics.median(sample.cpu_seconds for sample in samples),
    )


def read_json_output(command: Command) -> Iterator[Any]:
    """Runs `command`, and parses each line of its stdout as JSON."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        yield from map(json.loads, process.stdout or ())


def measure_new_run(command: Command, lines: list[bytes], scratch_directory: Path) -> Measurement:
    """Writes the run in `lines` to a file with a new run id, and passes that file to `command`."""
    path = scratch_directory / "one-more.ndjson"
    run_id = json.loads(lines[0])["run_id"].encode()
    path.write_bytes(b"".join(lines).replace(run_id, os.urandom(16).hex().encode()))
    return measure_command([*command, path])


def measure_disk_megabytes(path: Path) -> float:
    return sum(file.stat().st_blocks * 512 for file in [path, *path.rglob("*")]) / 1e6
