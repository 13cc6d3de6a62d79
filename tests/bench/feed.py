"""Measures the cost of watching a feed of 250,000 advisories, using a mock OSV export on loopback."""

import json
import os
import random
import statistics
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from growth import DemoFleet
from measure import Measurement, measure_command, measure_median, read_json_output
from queries import QUERY_EXIT_CODES
from scan_file import read_scan_lines

ADVISORY_COUNT = 250_000
ECOSYSTEM_SHARES = {"npm": 0.95, "PyPI": 0.05}
# The last record is then a few hours old, so the mirror counts as current.
FIRST_RECORD_TIME = int(time.time()) - ADVISORY_COUNT - 6 * 3600


class MockOsvExport:
    """The records are stored on disk, because in memory they would add to the peak of each measured process."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.record_count = 0
        self.random = random.Random(7)
        directory.mkdir()
        (directory / "ecosystems.txt").write_text("\n".join(ECOSYSTEM_SHARES))
        for ecosystem in ECOSYSTEM_SHARES:
            (directory / ecosystem).mkdir()

    def generate_record(self, ecosystem: str, name: str | None = None) -> tuple[str, str, str]:
        """Returns a new record's id, its line in modified_id.csv, and its JSON, which has a realistic length."""
        self.record_count += 1
        name = name or f"{self.random.randbytes(5).hex()}-{self.random.choice(['core', 'utils', 'sdk', 'loader'])}"
        record_id = f"MAL-2026-{self.record_count}"
        modified = time.strftime("%FT%T.123456Z", time.gmtime(FIRST_RECORD_TIME + self.record_count))
        ranges = [{"type": "SEMVER", "events": [{"introduced": "0"}]}]
        record = {
            "id": record_id,
            "modified": modified,
            "published": modified,
            "aliases": ["GHSA-" + "-".join(self.random.randbytes(2).hex() for _ in range(3))],
            "summary": f"Malicious code in {name} ({ecosystem})",
            "details": "Any computer that has this package should be considered compromised. " * 8,
            "affected": [{"package": {"ecosystem": ecosystem, "name": name}, "ranges": ranges, "versions": ["9.9.9"]}],
            "database_specific": {"origins": [{"sha256": self.random.randbytes(32).hex(), "ranges": ranges}]},
        }
        return record_id, f"{modified},{record_id}\n", json.dumps(record, indent=2)

    def write_full_export(self) -> None:
        for ecosystem, share in ECOSYSTEM_SHARES.items():
            directory = self.directory / ecosystem
            with (
                zipfile.ZipFile(directory / "all.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
                (directory / "modified_id.csv").open("w") as change_list,
            ):
                for _ in range(int(ADVISORY_COUNT * share)):
                    record_id, change_line, record_json = self.generate_record(ecosystem)
                    archive.writestr(f"{record_id}.json", record_json)
                    change_list.write(change_line)

    def publish_records(self, names: list[str | None]) -> None:
        with (self.directory / "npm/modified_id.csv").open("a") as change_list:
            for name in names:
                record_id, change_line, record_json = self.generate_record("npm", name)
                (self.directory / f"npm/{record_id}.json").write_text(record_json)
                change_list.write(change_line)

    def start_server(self) -> str:
        directory = self.directory

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                file = directory / self.path.lstrip("/")
                if file.is_file():
                    etag = f'"{file.stat().st_size}"'
                    status = 304 if etag == self.headers["if-none-match"] else 200
                else:
                    etag = '""'
                    status = 404
                self.send_response_only(status)
                self.send_header("etag", etag)
                self.send_header("content-length", str(file.stat().st_size if status == 200 else 0))
                self.end_headers()
                if status == 200:
                    with file.open("rb") as body:
                        self.connection.sendfile(body)

        ThreadingHTTPServer.request_queue_size = 64
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"


def print_measurement(label: str, measurement: Measurement) -> None:
    print(f"{label:52}{measurement.seconds:8.3f} s{measurement.peak_megabytes:8.0f} MB", flush=True)


def measure_first_run(fleet: DemoFleet) -> Measurement:
    """Measures the ingest of a new machine's first run, in which every package is a new detection."""
    lines = max(map(read_scan_lines, sorted(fleet.scan_directory.iterdir())[-5:]), key=len)
    file = fleet.directory / "new.ndjson"
    device_id = json.loads(lines[0])["endpoint"]["device_id"].encode()

    def measure_ingest() -> Measurement:
        file.write_bytes(b"".join(lines).replace(device_id, os.urandom(6).hex().encode()))
        return measure_command([*fleet.skep, "ingest", file])

    samples = [measure_ingest() for _ in range(9)]
    return Measurement(
        statistics.median(sample.seconds for sample in samples),
        statistics.median(sample.peak_megabytes for sample in samples),
        statistics.median(sample.cpu_seconds for sample in samples),
    )


def run_benchmark(skep: Path, scratch_directory: Path, repeat_count: int) -> None:
    export = MockOsvExport(scratch_directory / "osv")
    if not (child_pid := os.fork()):
        export.write_full_export()
        os._exit(0)
    os.waitpid(child_pid, 0)
    export.record_count = ADVISORY_COUNT
    export.random = random.Random(8)
    os.environ["SKEP_OSV_URL"] = export.start_server()
    fleet = DemoFleet(skep, scratch_directory, machine_count=100, day_count=2, package_count=5000)
    installed_names = (
        row["normalized_name"]
        for row in read_json_output([*fleet.skep, "current", "--ecosystem=npm", "--format=ndjson"])
    )
    names = list({name: None for name, _ in zip(installed_names, range(2000), strict=False)})

    def measure_update() -> Measurement:
        export.publish_records([names.pop(), *[None] * 99])
        return measure_command([*fleet.skep, "watch", "update"])

    print_measurement("a run with new packages, with nothing watched", measure_first_run(fleet))
    print_measurement("the first load", measure_command([*fleet.skep, "watch", "add", "osv", "osv"]))
    print_measurement("a run with new packages", measure_first_run(fleet))
    print_measurement(
        "an update with nothing new",
        measure_median(repeat_count, lambda: measure_command([*fleet.skep, "watch", "update"])),
    )
    print_measurement("an update with 100 records, one of which matches", measure_median(repeat_count, measure_update))
    print_measurement(
        "exposure --watch",
        measure_median(
            repeat_count, lambda: measure_command([*fleet.skep, "exposure", "--watch", "osv"], QUERY_EXIT_CODES)
        ),
    )
    print_measurement(
        "who, by an advisory's id",
        measure_median(repeat_count, lambda: measure_command([*fleet.skep, "who", f"MAL-2026-{ADVISORY_COUNT + 1}"])),
    )
    print_measurement("comparing it with the full exports", measure_command([*fleet.skep, "watch", "update", "--full"]))
