"""Estimates a machine's AWS cost by metering the real functions on a directory of scanner output, one file per run."""

import json
import math
import random
import sys
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from lambda_runtime import TEMPLATE
from measure import measure_command
from scan_file import read_scan_lines
from stack import MeteredStack

# Dollars per unit in us-east-1. The DynamoDB prices are for the Standard-IA table class.
UNIT_PRICES = {
    "write units": 0.78e-6,
    "read units": 0.155e-6,
    "S3 puts and lists": 0.005e-3,
    "S3 gets": 0.0004e-3,
    "MB-milliseconds": 0.0000133334 / 1024 / 1000,
    "invocations": 0.20e-6,
    "SQS requests": 0.40e-6,
    "log bytes": 0.50 / 2**30,
    "table bytes": 0.10 / 2**30,
    "index bytes": 0.10 / 2**30,
    "raw bytes": 0.023 / 2**30,
    "ledger bytes": 0.023 / 2**30,
    "cold raw bytes": 0.004 / 2**30,
    "moves to cold": 0.02e-3,
}
# The template's lifecycle rule for Glacier Instant Retrieval.
COLD_MIN_BYTES = 131_072
COLD_TRANSITION_DAYS = 14
# With the parameter TableRecovery, this applies to tables but not to their indexes.
RECOVERY_PRICE_PER_BYTE = 0.20 / 2**30
# An agent polls every 15 minutes.
RESCAN_POLLS_PER_DAY = 96
# Upkeep reads every stream status twice in each invocation.
STATUS_READS_PER_DAY = 2 * 288
ALARM_PRICE = 0.10
METRIC_PRICE = 0.30
SECRET_PRICE = 0.40
DAYS_PER_MONTH = 30.4
# Lambda keeps five long polls of 20 seconds on each of the two queues, even when they are idle.
IDLE_POLLS_PER_MONTH = 2 * 5 * DAYS_PER_MONTH * 24 * 3600 / 20
# The amount of history in the middle of the twelfth month.
RETAINED_DAYS = 11.5 * DAYS_PER_MONTH


def measure_storage(stack: MeteredStack) -> Counter[str]:
    sizes = stack.meter.compute_storage_bytes()
    for key, size in stack.meter.object_sizes.items():
        if not key.startswith("raw/"):
            sizes["ledger bytes"] += size
        elif size > COLD_MIN_BYTES:
            sizes.update({"cold raw bytes": size, "moves to cold": 1})
        else:
            sizes["raw bytes"] += size
    return sizes


def simulate_timeout(lines: list[bytes]) -> list[bytes]:
    """Returns the run in `lines` as if it had timed out after 25% to 75% of its records."""
    emitted_lines = lines[: round(len(lines) * random.uniform(0.25, 0.75))]
    summary = json.loads(lines[-1])
    summary |= {"status": "partial", "timed_out": True, "package_records_emitted": len(emitted_lines)}
    return [*emitted_lines, json.dumps(summary).encode() + b"\n"]


def compute_total_price(usage: Mapping[str, float]) -> float:
    return sum(usage[resource] * unit_price for resource, unit_price in UNIT_PRICES.items())


def print_monthly_cost(stack: MeteredStack, files: list[Path], route: str, has_timeouts: bool) -> None:
    """Prices the first day separately, and extrapolates the other days' usage and growth to the twelfth month."""
    upload = stack.upload_over_https if route == "HTTPS" else stack.upload_to_bucket
    device_ids = set()
    device_id_prefix = f"{route}-{has_timeouts}-".encode()
    initial_storage = measure_storage(stack)
    scan_times = {file: datetime.fromisoformat(json.loads(read_scan_lines(file)[0])["scan_time"]) for file in files}
    days = sorted({scan_time.date() for scan_time in scan_times.values()})
    for day in days:
        for file in sorted((file for file in files if scan_times[file].date() == day), key=scan_times.__getitem__):
            lines = [
                line.replace(b'"device_id":"', b'"device_id":"' + device_id_prefix) for line in read_scan_lines(file)
            ]
            device_ids.add(json.loads(lines[0])["endpoint"]["device_id"])
            upload(simulate_timeout(lines) if has_timeouts and day != days[0] and random.random() < 0.25 else lines)
            if has_timeouts and day == days[0]:
                # A stream's first timeout rewrites every row that it observes. That cost occurs once, not weekly.
                run_id = json.loads(lines[0])["run_id"].encode()
                upload([line.replace(run_id, run_id[::-1]) for line in simulate_timeout(lines)])
        if route == "HTTPS":
            for device_id in device_ids:
                for _ in range(RESCAN_POLLS_PER_DAY):
                    stack.poll_rescan(device_id)
        if day == days[0]:
            first_day_usage = stack.take_usage()
            first_day_storage = measure_storage(stack)

    machine_days = len(device_ids) * (len(days) - 1)
    monthly_usage = {resource: count / machine_days * DAYS_PER_MONTH for resource, count in stack.take_usage().items()}
    final_storage = measure_storage(stack)
    daily_growth = {
        resource: max(0, final_storage[resource] - first_day_storage[resource]) / machine_days
        for resource in UNIT_PRICES
    }
    for resource in ["table bytes", "index bytes", "raw bytes", "ledger bytes", "cold raw bytes"]:
        first_day_bytes = (first_day_storage[resource] - initial_storage[resource]) / len(device_ids)
        monthly_usage[resource] = first_day_bytes + daily_growth[resource] * RETAINED_DAYS
    # DynamoDB charges half a read unit per 4 KB.
    status_bytes = sum(
        item.size
        for (table, partition_key, _), item in stack.meter.items.items()
        if "endpoints" in table and partition_key in device_ids
    )
    monthly_usage["read units"] += status_bytes / len(device_ids) / 8192 * STATUS_READS_PER_DAY * DAYS_PER_MONTH
    # The audit for unprojected raw lists each machine's chunks once a day.
    chunk_count = sum(
        key.startswith("raw/") and device_id_prefix.decode().lower() in key.lower() for key in stack.meter.object_sizes
    )
    monthly_usage["S3 puts and lists"] += (
        math.ceil(chunk_count / len(device_ids) / len(days) * RETAINED_DAYS / 1000) * DAYS_PER_MONTH
    )
    monthly_usage["moves to cold"] = daily_growth["moves to cold"] * DAYS_PER_MONTH
    monthly_usage["raw bytes"] += daily_growth["cold raw bytes"] * COLD_TRANSITION_DAYS
    monthly_usage["cold raw bytes"] -= daily_growth["cold raw bytes"] * COLD_TRANSITION_DAYS
    print(f"\nby {route}{', with a quarter of scans timed out' if has_timeouts else ''}: a machine's twelfth month")
    for resource, unit_price in UNIT_PRICES.items():
        print(f"  {resource:20}{monthly_usage[resource]:16,.0f}{monthly_usage[resource] * unit_price:10.4f}")
    print(f"  {'total':36}{compute_total_price(monthly_usage):10.4f}")
    print(f"  {'TableRecovery would add':36}{monthly_usage['table bytes'] * RECOVERY_PRICE_PER_BYTE:10.4f}")
    print(f"  {'its first day':20}{first_day_usage['write units'] / len(device_ids):10,.0f} units", end="")
    print(f"{compute_total_price(first_day_usage) / len(device_ids):10.4f}", flush=True)


def main(binary_directory: str, directory: str) -> None:
    random.seed(1)
    # A stack with agents has decisions. Only a stack with none pays to list the decisions prefix.
    measure_command([Path(binary_directory, "skep"), "--stack", "skep", "enroll", "any-machine"])
    stack = MeteredStack(Path(binary_directory), is_throttled=False)
    files = list(Path(directory).rglob("*.ndjson*"))
    try:
        for route, has_timeouts in [("bucket", False), ("HTTPS", False), ("HTTPS", True)]:
            print_monthly_cost(stack, files, route, has_timeouts)
        fixed_cost = TEMPLATE.count("CloudWatch::Alarm") * ALARM_PRICE + 2 * METRIC_PRICE + 4 * SECRET_PRICE
        print(f"\nfixed, a month: {fixed_cost + IDLE_POLLS_PER_MONTH * UNIT_PRICES['SQS requests']:.2f}")
    finally:
        stack.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
