"""Compares skep with DuckDB on a directory of scanner output, and checks that their rows are equal."""

import argparse
import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import feed
import growth
import http_sink
from measure import (
    Command,
    Measurement,
    measure_command,
    measure_disk_megabytes,
    measure_median,
    measure_new_run,
    read_json_output,
)
from queries import QueryBenchmark
from scan_file import read_scan_lines

WAREHOUSE_COMMAND: Command = [sys.executable, Path(__file__).with_name("warehouse.py")]
LOCATION_COLUMNS = ["endpoint_id", "profile", "ecosystem", "normalized_name", "version", "source_file"]
COMPARED_COLUMNS = {
    "current": [*LOCATION_COLUMNS, "record_id"],
    "history": [*LOCATION_COLUMNS, "first_seen", "last_seen"],
}


def print_comparison(label: str, skep_result: float, duckdb_result: float | None = None, unit: str = "s") -> None:
    comparison = f"{duckdb_result:10.3f} {unit:2} {duckdb_result / skep_result:6.1f}x" if duckdb_result else ""
    print(f"{label:44}{skep_result:10.3f} {unit:2}{comparison}", flush=True)


class Benchmark:
    def __init__(self, skep: Path, directory: Path, scratch_directory: Path, repeat_count: int) -> None:
        self.binary = skep
        self.scratch_directory = scratch_directory
        self.repeat_count = repeat_count
        self.files = sorted(path for path in directory.rglob("*") if path.name.endswith((".ndjson", ".ndjson.gz")))
        self.store = scratch_directory / "store"
        self.database = scratch_directory / "warehouse.db"
        self.skep: Command = [skep, "--data", self.store]

    def read_rows(self, *arguments: str) -> Iterator[Any]:
        return read_json_output([*self.skep, *arguments, "--format", "ndjson"])

    def measure_ingest(self) -> None:
        def measure_skep() -> Measurement:
            if self.store.exists():
                # The store is moved, not deleted, because a file system is slow to reuse recently freed blocks.
                self.store.rename(tempfile.mkdtemp(dir=self.scratch_directory))
            os.sync()
            return measure_command([*self.skep, "ingest", *self.files])

        def measure_duckdb() -> Measurement:
            self.database.unlink(missing_ok=True)
            os.sync()
            return measure_command([*WAREHOUSE_COMMAND, "load", self.database, *self.files])

        skep = measure_median(self.repeat_count, measure_skep)
        duckdb = measure_median(self.repeat_count, measure_duckdb)
        print_comparison("ingest", skep.seconds, duckdb.seconds)
        print_comparison("  peak memory", skep.peak_megabytes, duckdb.peak_megabytes, "MB")
        print_comparison("  disk", measure_disk_megabytes(self.store), measure_disk_megabytes(self.database), "MB")

    def check_rows(self) -> None:
        for table, columns in COMPARED_COLUMNS.items():
            skep_result = Counter(hash(tuple(row[column] for column in columns)) for row in self.read_rows(table))
            if skep_result != Counter(
                hash(tuple(row)) for row in read_json_output([*WAREHOUSE_COMMAND, "rows", self.database, table])
            ):
                sys.exit(f"the rows of {table} differ")
            print(f"  {skep_result.total():,} rows of {table} agree")

    def measure_lookups(self) -> None:
        endpoint = next(self.read_rows("endpoints"))["endpoint_id"]
        name_counts = Counter(row["normalized_name"] for row in self.read_rows("current", "--endpoint", endpoint))
        name = name_counts.most_common(1)[0][0]
        for label, package in [(f"who {name}", name), ("who, with no match", "no-such-package")]:
            skep_result = measure_median(9, partial(measure_command, [*self.skep, "who", package]))
            duckdb_result = measure_median(
                9, partial(measure_command, [*WAREHOUSE_COMMAND, "who", self.database, package])
            )
            print_comparison(label, skep_result.seconds, duckdb_result.seconds)

    def measure_queries(self) -> None:
        queries = QueryBenchmark(self.skep, self.scratch_directory)
        for label, seconds in (queries.measure_commands(self.repeat_count) | queries.measure_pages()).items():
            print_comparison(label, seconds)
        for repair_command in ["verify", "rebuild"]:
            print_comparison(repair_command, measure_command([*self.skep, repair_command]).seconds)
        for derived_path in [*self.store.glob("tables.sqlite*"), self.store / "ledgers"]:
            derived_path.rename(Path(tempfile.mkdtemp(dir=self.scratch_directory)) / derived_path.name)
        print_comparison("rebuild, from raw alone", measure_command([*self.skep, "rebuild"]).seconds)

    def measure_additional_run(self) -> None:
        """Ingests the last file again, with a new run id."""
        lines = read_scan_lines(self.files[-1])
        skep_result = measure_median(
            self.repeat_count, lambda: measure_new_run([*self.skep, "ingest"], lines, self.scratch_directory)
        )
        duckdb_result = measure_median(
            self.repeat_count,
            lambda: measure_new_run([*WAREHOUSE_COMMAND, "load", self.database], lines, self.scratch_directory),
        )
        print_comparison(f"one more run, of {len(lines):,} records", skep_result.seconds, duckdb_result.seconds)

    def measure_http_sink(self, run_count: int) -> None:
        seconds = http_sink.measure_ingest_seconds(
            self.binary, self.scratch_directory / "served", self.files, run_count
        )
        print_comparison("everything through the HTTP sink", seconds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("skep", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("directory", type=Path, nargs="?", help="*.ndjson or *.ndjson.gz; if omitted, measure scaling")
    parser.add_argument("--times", type=int, default=3, help="how many times to repeat each measurement")
    parser.add_argument("--no-sink", action="store_true", help="skip the HTTP sink")
    parser.add_argument("--feed", action="store_true", help="time a feed of 250,000 advisories, and nothing else")
    arguments = parser.parse_args()

    scratch_directory = Path(tempfile.mkdtemp(dir=arguments.skep.parent))
    try:
        if arguments.feed:
            return feed.run_benchmark(arguments.skep, scratch_directory, arguments.times)
        if not arguments.directory:
            return growth.run_benchmark(arguments.skep, scratch_directory, arguments.times)
        benchmark = Benchmark(arguments.skep, arguments.directory, scratch_directory, arguments.times)
        print(f"{'':44}{'skep':>10}   {'DuckDB':>10}")
        benchmark.measure_ingest()
        benchmark.check_rows()
        run_count = sum(1 for _ in benchmark.read_rows("runs"))
        benchmark.measure_lookups()
        benchmark.measure_additional_run()
        benchmark.measure_queries()
        if not arguments.no_sink:
            benchmark.measure_http_sink(run_count)
    finally:
        shutil.rmtree(scratch_directory)


if __name__ == "__main__":
    main()
