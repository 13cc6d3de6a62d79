"""Sends scanner output to `skep serve` as scanners would: several files concurrently, each in ordered batches."""

import gzip
import http.client
import os
import re
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scan_file import read_scan_lines

BATCH_LINES = 500
CONCURRENT_SCANNERS = 8


def measure_ingest_seconds(skep: Path, store: Path, files: Sequence[Path], run_count: int) -> float:
    """Returns the time from the first upload until the server has evaluated `run_count` runs."""
    batches_by_scan = []
    for file in files:
        lines = read_scan_lines(file)
        batches = (b"".join(lines[offset : offset + BATCH_LINES]) for offset in range(0, len(lines), BATCH_LINES))
        batches_by_scan.append([gzip.compress(batch, 1) for batch in batches])

    command: list[str | Path] = [skep, "--data", store, "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, env={**os.environ, "SKEP_FLEET_KEY": "key"}, stderr=subprocess.PIPE) as server:
        assert server.stderr
        port = int(re.findall(rb"127\.0\.0\.1:(\d+)", server.stderr.readline())[0])

        def post_batches(batches: list[bytes]) -> None:
            connection = http.client.HTTPConnection("127.0.0.1", port)
            for batch in batches:
                headers = {"Authorization": "Bearer key", "Content-Encoding": "gzip"}
                connection.request("POST", "/v1/ingest", batch, headers)
                response = connection.getresponse()
                if not response.read() or response.status != 202:
                    server.terminate()

        start_time = time.perf_counter()
        evaluated_run_ids = set()
        with ThreadPoolExecutor(CONCURRENT_SCANNERS) as executor:
            executor.map(post_batches, batches_by_scan)
            for line in server.stderr:
                evaluated_run_ids.update(re.findall(rb'run_id="(\w+)" outcome="(?!unfinished)', line))
                if len(evaluated_run_ids) == run_count:
                    break
        seconds = time.perf_counter() - start_time
        server.terminate()
    if len(evaluated_run_ids) < run_count:
        raise RuntimeError("the sink rejected a batch")
    return seconds
