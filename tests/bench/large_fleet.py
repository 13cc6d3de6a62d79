"""Times the real command on a stack of 100,000 machines, which a proxy replicates from one machine in the emulator."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measure import Command, measure_command, measure_median
from meter import Item, MeteringProxy, compute_item_size
from queries import QUERY_EXIT_CODES
from scan_file import read_scan_lines
from stack import MeteredStack

MACHINE_COUNT = 100_000
MATCHING_MACHINE_COUNT = 1000
PACKAGES_PER_MACHINE = 6000
REQUEST_DELAY_SECONDS = 0.010
PAGE_BYTES = 2**20
ENDPOINT_ID_PLACEHOLDER = "@made-up-machine@"


class ReplicatingProxy(MeteringProxy):
    """Serves every machine's stream statuses, and one package on some machines, as copies of one machine's items."""

    def __init__(self, status_items: list[Item], package: Item) -> None:
        super().__init__(is_throttled=False, delay_seconds=REQUEST_DELAY_SECONDS)
        self.status_items = status_items
        self.package_items = [package]
        self.request_counts: Counter[str] = Counter()
        self.page_cache: dict[tuple[int, int, int], bytes] = {}

    def build_fleet_page(self, items: list[Item], machine_indexes: range, request: Item) -> bytes:
        start = int(request.get("ExclusiveStartKey", {}).get("at", {}).get("S", 0))
        end = start + PAGE_BYTES // sum(map(compute_item_size, items))
        if (cache_key := (id(items), hash(machine_indexes), start)) not in self.page_cache:
            template_json = ",".join(
                json.dumps(item | {"endpoint_id": {"S": ENDPOINT_ID_PLACEHOLDER}}, separators=(",", ":"))
                for item in items
            )
            copies = ",".join(
                template_json.replace(ENDPOINT_ID_PLACEHOLDER, f"M-{machine}") for machine in machine_indexes[start:end]
            )
            continuation = f',"LastEvaluatedKey":{{"at":{{"S":"{end}"}}}}' if end < len(machine_indexes) else ""
            self.page_cache[cache_key] = f'{{"Items":[{copies}]{continuation}}}'.encode()
        return self.page_cache[cache_key]

    def build_machine_packages_page(self, machine: str, request: Item) -> bytes:
        """Returns a page of `machine`'s packages: the queried package, then a realistic number of others."""
        start = int(request.get("ExclusiveStartKey", {}).get("at", {}).get("S", 0))
        end = min(PACKAGES_PER_MACHINE, start + PAGE_BYTES // compute_item_size(self.package_items[0]))
        if (cache_key := (0, hash(machine), start)) not in self.page_cache:
            machine_item = self.package_items[0] | {"endpoint_id": {"S": machine}}
            items = [
                machine_item | ({"normalized_name": {"S": f"other-{index}"}} if index else {})
                for index in range(start, end)
            ]
            continuation = {"LastEvaluatedKey": {"at": {"S": str(end)}}} if end < PACKAGES_PER_MACHINE else {}
            self.page_cache[cache_key] = json.dumps({"Items": items} | continuation).encode()
        return self.page_cache[cache_key]

    def handle_json_request(
        self, action: str, request: Item, forward: Callable[[bytes], tuple[int, bytes]]
    ) -> tuple[int, bytes]:
        table = request.get("TableName", "").split("-")[-1]
        partition_key = request.get("ExpressionAttributeValues", {}).get(":partition", {}).get("S", "")
        self.request_counts[" ".join([action, table, request.get("IndexName", "")]).strip()] += 1
        if action == "Scan":
            return 200, self.build_fleet_page(
                self.status_items, range(request["Segment"], MACHINE_COUNT, request["TotalSegments"]), request
            )
        if table not in ("inventory_endpoints", "inventory_packages"):
            return forward(json.dumps(request).encode())
        if table == "inventory_endpoints":
            items, count = self.status_items, MACHINE_COUNT
        else:
            items, count = self.package_items, MATCHING_MACHINE_COUNT
        if partition_key.startswith("M-") and items is self.package_items:
            return 200, self.build_machine_packages_page(partition_key, request)
        if partition_key.startswith("M-"):
            machine_index = int(partition_key.removeprefix("M-"))
            return 200, self.build_fleet_page(items, range(machine_index, machine_index + 1), request)
        is_found = (
            partition_key in ("all", self.package_items[0]["normalized_name"]["S"])
            and request["IndexName"] != "by_scope"
        )
        return 200, self.build_fleet_page(items, range(count if is_found else 0), request)


def create_template_items(binary_directory: Path) -> tuple[list[Item], Item]:
    """Returns the stream status items and one package item that the real functions write for a machine's week."""
    stack = MeteredStack(binary_directory, is_throttled=False)
    with tempfile.TemporaryDirectory() as scratch_directory:
        size_options = ["--machines=1", "--days=7", "--packages=20"]
        measure_command([binary_directory / "skep", "demo", *size_options, "--write", scratch_directory])
        for file in sorted(Path(scratch_directory).iterdir()):
            stack.upload_to_bucket(read_scan_lines(file))
    stack.stop()
    # A query would wait for these queues to drain, and they have no consumer.
    for queue in ["SKEP_LAND_QUEUE", "SKEP_PROMOTE_QUEUE"]:
        subprocess.check_call(["aws", "sqs", "purge-queue", "--queue-url", os.environ[queue]])
    scan = subprocess.check_output(["aws", "dynamodb", "scan", "--table-name", "skep-inventory_endpoints"])
    package = stack.meter.last_written["skep-inventory_packages"]
    return [item for item in json.loads(scan)["Items"] if item["endpoint_id"] == package["endpoint_id"]], package


def main(binary_directory: str) -> None:
    skep: Command = [Path(binary_directory, "skep"), "--stack", "skep"]
    status_items, package = create_template_items(Path(binary_directory))
    status_bytes = sum(map(compute_item_size, status_items))
    print(f"a machine has {len(status_items)} stream statuses, of {status_bytes:,} bytes in total")
    proxy = ReplicatingProxy(status_items, package)
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{proxy.server.server_port}"

    with tempfile.NamedTemporaryFile("w") as list_file:
        print("{}@{}".format(package["normalized_name"]["S"], package["version"]["S"]), file=list_file, flush=True)
        commands: dict[str, Command] = {
            f"who, with {MATCHING_MACHINE_COUNT:,} matching": ["who", package["normalized_name"]["S"]],
            "exposure of them": ["exposure", list_file.name],
            "exposure --endpoint": ["exposure", list_file.name, "--endpoint", "M-7"],
        }
        for label, arguments in commands.items():
            measure = partial(measure_command, [*skep, *arguments], QUERY_EXIT_CODES)
            proxy.request_counts.clear()
            measure()
            request_counts = dict(proxy.request_counts)
            measurement = measure_median(3, measure)
            print(f"{label:30}{measurement.seconds:8.2f} s  {request_counts}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
