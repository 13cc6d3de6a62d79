"""Measures how skep scales, on fleets that `skep demo` generates."""

import json
import tempfile
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path

from measure import Command, measure_command, measure_median, measure_new_run
from queries import QUERY_EXIT_CODES, QueryBenchmark
from scan_file import read_scan_lines

SEED = "7"


class DemoFleet:
    def __init__(
        self, skep: Path, scratch_directory: Path, machine_count: int, day_count: int, package_count: int
    ) -> None:
        self.directory = Path(tempfile.mkdtemp(dir=scratch_directory))
        self.scan_directory = self.directory / "scans"
        self.skep: Command = [skep, "--data", self.directory / "store"]
        size_options = [f"--machines={machine_count}", f"--days={day_count}", f"--packages={package_count}"]
        measure_command([skep, "demo", *size_options, "--seed", SEED, "--write", self.scan_directory])
        self.ingest_measurement = measure_command([*self.skep, "ingest", self.scan_directory])

    def measure_all(self, repeat_count: int) -> dict[str, float]:
        record_count = sum(len(read_scan_lines(file)) for file in self.scan_directory.iterdir())
        queries = QueryBenchmark(self.skep, self.directory)
        return {
            "millions of records": record_count / 1e6,
            "ingest, for a million records": self.ingest_measurement.seconds / record_count * 1e6,
            "ingest's peak memory, MB": self.ingest_measurement.peak_megabytes,
            **queries.measure_commands(repeat_count),
            **queries.measure_pages(),
        }

    def measure_additional_run(self) -> float:
        """Ingests the largest of the last five scans again. Their sizes differ, because their profiles do."""
        lines = max(map(read_scan_lines, sorted(self.scan_directory.iterdir())[-5:]), key=len)
        return measure_median(9, lambda: measure_new_run([*self.skep, "ingest"], lines, self.directory)).seconds


def measure_exposed_fleet(
    skep: Path, scratch_directory: Path, machine_count: int, repeat_count: int
) -> dict[str, float]:
    """Measures a fleet in which every machine has a package in one scan, but not in the next two."""
    fleet = DemoFleet(skep, scratch_directory, machine_count=1, day_count=1, package_count=5)
    *records, summary = map(json.loads, read_scan_lines(min(fleet.scan_directory.iterdir())))
    packages = [record for record in records if record["record_type"] == "package"]
    list_path = fleet.directory / "list.txt"
    list_path.write_text("{normalized_name}@{version}".format(**packages[0]))
    other_packages = [package for package in packages if package["normalized_name"] != packages[0]["normalized_name"]]
    # A scan proves a package absent from a location only if it finds another package there.
    other_packages.append(packages[0] | {"package_name": "kept", "normalized_name": "kept"})
    for hour, run_packages in enumerate([[packages[0], *other_packages], other_packages, other_packages]):
        timestamp = (datetime.now(UTC) - timedelta(hours=3 - hour)).isoformat()
        lines = [*run_packages, summary | {"end_time": timestamp, "package_records_emitted": len(run_packages)}]
        with (fleet.directory / f"{hour}.ndjson").open("w") as file:
            for machine_index, line in product(range(machine_count), lines):
                endpoint = line["endpoint"] | {"device_id": f"M-{machine_index}", "hostname": f"host-{machine_index}"}
                run_fields = {
                    "record_id": "",
                    "run_id": f"{machine_index}-{hour}",
                    "scan_time": timestamp,
                    "endpoint": endpoint,
                }
                print(json.dumps(line | run_fields), file=file)
    store: Command = [skep, "--data", fleet.directory / "exposed"]
    ingest = measure_command([*store, "ingest", *fleet.directory.glob("*.ndjson")])
    return {
        "ingest, of three small runs each": ingest.seconds,
        "endpoints": measure_median(
            repeat_count, lambda: measure_command([*store, "endpoints"], QUERY_EXIT_CODES)
        ).seconds,
        "exposure": measure_median(
            repeat_count, lambda: measure_command([*store, "exposure", list_path], QUERY_EXIT_CODES)
        ).seconds,
        "resolve": measure_command([*store, "resolve", list_path, "--why", "timed"]).seconds,
    }


def print_comparison(label: str, small: float, large: float) -> None:
    print(f"{label:44}{small:10.3f}{large:10.3f}{large / small:7.1f}x", flush=True)


def run_benchmark(skep: Path, scratch_directory: Path, repeat_count: int) -> None:
    print(f"{'seconds, for a week, by machine count':44}{10:10}{100:10}")
    small, large = (
        DemoFleet(skep, scratch_directory, machine_count, 7, 5000).measure_all(repeat_count)
        for machine_count in (10, 100)
    )
    for label in small:
        print_comparison(label, small[label], large[label])

    short_history, long_history = (DemoFleet(skep, scratch_directory, 1, day_count, 5000) for day_count in (20, 600))
    print_comparison(
        "one more run, after 100 and 3,000 runs",
        short_history.measure_additional_run(),
        long_history.measure_additional_run(),
    )

    print(f"{'all exposed, by machine count':44}{2000:10}{20_000:10}")
    small, large = (
        measure_exposed_fleet(skep, scratch_directory, machine_count, repeat_count) for machine_count in (2000, 20_000)
    )
    for label in small:
        print_comparison(label, small[label], large[label])
