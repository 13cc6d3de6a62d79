"""Measures the agent on a synthetic home directory, against the bare scanner.

usage: python3 agent_scan.py BINARY_DIRECTORY SCANNER WORK_DIRECTORY

BINARY_DIRECTORY has release builds of `skep` and `skep-agent`. The home directory is written to WORK_DIRECTORY once.
The agent is staged under a temporary DESTDIR, so no schedule is installed, and everything listens on loopback.
"""

import json
import os
import queue
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from measure import Command, Measurement, measure_command
from synthetic_home import write_cache_entry, write_home, write_installed_package

SCAN_REPEAT_COUNT = 5
CHECK_REPEAT_COUNT = 21

# After a change, the agent lists a directory again for this long.
SETTLE_SECONDS = 61

alert_times: queue.Queue[float] = queue.Queue()


class WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        if b"bad-pad@1." in self.rfile.read(int(self.headers["Content-Length"])):
            alert_times.put(time.perf_counter())
        self.send_response(200)
        self.end_headers()

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def print_median(label: str, samples: list[Measurement]) -> None:
    seconds = statistics.median(sample.seconds for sample in samples)
    cpu_seconds = statistics.median(sample.cpu_seconds for sample in samples)
    peak_megabytes = max(sample.peak_megabytes for sample in samples)
    print(f"{label:<46}{seconds:8.3f} s {cpu_seconds:8.3f} s of CPU {peak_megabytes:5.0f} MB", flush=True)


def measure_bare_scanner(scanner: Path, home: Path) -> Measurement:
    """Runs each profile over the top-level directories that the agent gives it, and discards the output."""
    samples = []
    for profile in ["baseline", "project"]:
        roots = [path for path in home.iterdir() if path.name.startswith(".") == (profile == "baseline")]
        samples.append(measure_command([scanner, "scan", "--profile", profile, *(f"--root={root}" for root in roots)]))
    return Measurement(
        sum(sample.seconds for sample in samples),
        max(sample.peak_megabytes for sample in samples),
        sum(sample.cpu_seconds for sample in samples),
    )


def compare_scans(commands: dict[str, Callable[[], Measurement]]) -> None:
    """Alternates between `commands`, because the machine's speed drifts."""
    rounds = [[measure() for measure in commands.values()] for _ in range(SCAN_REPEAT_COUNT)]
    for label, samples in zip(commands, zip(*rounds, strict=True), strict=True):
        print_median(label, list(samples))


def measure_checks(check: Command, home: Path) -> None:
    print_median("A check that finds nothing", [measure_command(check) for _ in range(CHECK_REPEAT_COUNT)])
    samples = []
    delays = []
    for index in range(SCAN_REPEAT_COUNT):
        package = ("bad-pad", f"1.{index}.0")
        write_installed_package(home / "code/web1/node_modules/bad-pad", package)
        write_cache_entry(home, package, int(time.time() * 1000))
        os.utime(home / "code/web1/node_modules")
        os.utime(home / "code/web1/package-lock.json")
        start_time = time.perf_counter()
        samples.append(measure_command(check))
        delays.append(alert_times.get(timeout=120) - start_time)
        time.sleep(3)
        while not alert_times.empty():
            alert_times.get()
    print_median("A check after an install", samples)
    print(f"{'From the start of that check to the webhook':<46}{statistics.median(delays):8.3f} s")
    shutil.rmtree(home / "code/web1/node_modules/bad-pad")


def main(binary_directory: Path, scanner: Path, work_directory: Path, scratch: Path) -> None:
    home = work_directory / "home"
    if not home.exists():
        write_home(home, seed=1)
        time.sleep(SETTLE_SECONDS)
    os.environ.clear()
    os.environ.update(HOME=str(home), SKEP_HOMES=str(home), SKEP_SYSTEM_ROOTS="", SKEP_SCANNER=str(scanner))
    os.environ.update(DESTDIR=str(scratch / "root"), SKEP_OS="Linux")
    skep: Command = [binary_directory / "skep", "--data", scratch / "store"]
    agent = scratch / "root/opt/skep/skep-agent"

    def measure_skep_scan() -> Measurement:
        return measure_command([binary_directory / "skep", "--data", scratch / "local-store", "scan"])

    def measure_first_skep_scan() -> Measurement:
        shutil.rmtree(scratch / "local-store", ignore_errors=True)
        return measure_skep_scan()

    def measure_agent_scan() -> Measurement:
        measurement = measure_command([agent, "scan"])
        measure_command([*skep, "who", "npm:other@1.0.0"], expected_exit_codes=(0, 4))
        return measurement

    webhook = HTTPServer(("127.0.0.1", 0), WebhookHandler)
    threading.Thread(target=webhook.serve_forever, daemon=True).start()
    with subprocess.Popen([*skep, "serve", "--listen", "127.0.0.1:0"], stderr=subprocess.PIPE) as server:
        assert server.stderr
        url = re.findall(r"http://127\.0\.0\.1:\d+", server.stderr.readline().decode())[0]
        threading.Thread(target=server.stderr.read, daemon=True).start()
        try:
            device = json.loads(subprocess.check_output([*skep, "enroll", "DEV-1", "--url", url, "--format", "ndjson"]))
            settings = {f"SKEP_{name.upper()}": device[name] for name in ["device_id", "url", "credential"]}
            subprocess.run([binary_directory / "skep-agent", "install"], env={**os.environ, **settings}, check=True)
            compare_scans(
                {
                    "The bare scanner": lambda: measure_bare_scanner(scanner, home),
                    "skep-agent scan, with its upload": measure_agent_scan,
                    "skep scan, into an empty store": measure_first_skep_scan,
                    "skep scan, again": measure_skep_scan,
                }
            )
            measure_command([*skep, "alerts", "add", "bench", f"http://127.0.0.1:{webhook.server_port}/"])
            subprocess.run([*skep, "watch", "add", "worm", "-"], input=b"npm:bad-pad@^1.0.0", check=False)
            measure_checks([agent, "check"], home)
        finally:
            server.terminate()


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    binary_directory, scanner, work_directory = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch_directory:
        main(binary_directory, scanner, work_directory, Path(scratch_directory))
