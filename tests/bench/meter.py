"""A proxy in front of the emulator that counts billable usage, and can throttle writes to a partition's rate."""

import http.client
import json
import math
import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

PARTITION_WRITE_UNITS_PER_SECOND = 1000
# For each table, the attributes that put an item in an index: a partition key, and a sort key that can change.
INDEX_KEYS = {
    "inventory_endpoints": [("fleet", "last_whole_at")],
    "inventory_runs": [("day", "time")],
    "inventory_packages": [("normalized_name", "endpoint_id"), ("scope", "endpoint_id")],
    "exposure_findings": [("catalog_id", "endpoint_id")],
}
Item = dict[str, Any]


class StoredItem(NamedTuple):
    size: int
    # For each index that contains the item, its partition attribute and the item's sort key in that index.
    index_sort_keys: dict[str, Any]


def compute_value_size(value: Item) -> int:
    ((type_tag, content),) = value.items()
    match type_tag:
        case "S":
            return len(content.encode())
        case "N":
            return len(content) // 2 + 2
        case "M":
            return 3 + len(content) + compute_item_size(content)
        case "L":
            return 3 + sum(1 + compute_value_size(element) for element in content)
    return 1


def compute_item_size(item: Item) -> int:
    return sum(len(name) + compute_value_size(value) for name, value in item.items())


def get_partition_key(key: Item) -> str:
    return str(key["name_shard" if "name_shard" in key else "endpoint_id"]["S"])


class MeteringProxy:
    def __init__(self, is_throttled: bool, delay_seconds: float = 0) -> None:
        self.is_throttled = is_throttled
        self.delay_seconds = delay_seconds
        self.usage: Counter[str] = Counter()
        # The delay in seconds and the body of each SQS message that has not been delivered.
        self.promote_requests: list[tuple[int, str]] = []
        self.object_sizes: dict[str, int] = {}
        # Keyed by table, partition key and sort key.
        self.items: dict[tuple[str, str, str], StoredItem] = {}
        self.last_written: dict[str, Item] = {}
        # Keyed by table, partition key and second.
        self.consumed_write_units: Counter[tuple[str, str, int]] = Counter()
        self.lock = threading.Lock()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), self.create_handler_class())
        self.server.socket.listen(256)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def compute_storage_bytes(self) -> Counter[str]:
        """DynamoDB adds 100 bytes to each item, and to each copy in an index."""
        sizes: Counter[str] = Counter()
        for size, index_sort_keys in self.items.values():
            sizes.update({"table bytes": size + 100, "index bytes": (size + 100) * len(index_sort_keys)})
        return sizes

    def record_write(self, table: str, key: Item, item: Item | None) -> None:
        """Counts the write units to put `item`, or to delete `key` if `item` is None."""
        item_key = (table, get_partition_key(key), key["sort_key"]["S"])
        old_size, old_index_sort_keys = self.items.pop(item_key, StoredItem(0, {}))
        size = compute_item_size(item or {})
        index_sort_keys = {}
        if item:
            index_sort_keys = {
                partition_attribute: item[sort_attribute]
                for partition_attribute, sort_attribute in INDEX_KEYS.get(table.split("-")[-1], [])
                if partition_attribute in item
            }
            self.items[item_key] = StoredItem(size, index_sort_keys)
            self.last_written[table] = item
        changed_sort_key_count = sum(
            old_index_sort_keys.get(name, value) != value for name, value in index_sort_keys.items()
        )
        self.usage["write units"] += math.ceil(max(size, old_size, 1) / 1024) * (
            1 + len(index_sort_keys | old_index_sort_keys) + changed_sort_key_count
        )

    def apply_batch_write(self, request: Item) -> Item:
        """Records the writes in `request`. Removes those that exceed a partition's rate, and returns them."""
        unprocessed: Item = {}
        for table, writes in list(request["RequestItems"].items()):
            for write in list(writes):
                item = write.get("PutRequest", {}).get("Item")
                key = item or write["DeleteRequest"]["Key"]
                rate_window = (table, get_partition_key(key), int(time.monotonic()))
                if self.is_throttled and self.consumed_write_units[rate_window] >= PARTITION_WRITE_UNITS_PER_SECOND:
                    writes.remove(write)
                    unprocessed.setdefault(table, []).append(write)
                else:
                    self.consumed_write_units[rate_window] += math.ceil(compute_item_size(key) / 1024)
                    self.record_write(table, key, item)
            if not writes:
                del request["RequestItems"][table]
        return unprocessed

    def get_name_index_items(self, request: Item) -> Item:
        """Returns the requested name index items that have been written. Each key costs half a read unit."""
        responses: Item = {}
        for table, table_request in request["RequestItems"].items():
            self.usage["read units"] += math.ceil(len(table_request["Keys"]) / 2)
            keys = [
                key
                for key in table_request["Keys"]
                if (table, get_partition_key(key), key["sort_key"]["S"]) in self.items
            ]
            pairs = [key["sort_key"]["S"].split("#", 1) for key in keys]
            responses[table] = [{"folded": {"S": folded}, "normalized_name": {"S": name}} for folded, name in pairs]
        return responses

    def handle_json_request(
        self, action: str, request: Item, forward: Callable[[bytes], tuple[int, bytes]]
    ) -> tuple[int, bytes]:
        """Meters a DynamoDB or SQS request, and returns the response's status and body."""
        if action == "BatchWriteItem":
            # The writes are counted but not forwarded, because the emulator's write throughput is below DynamoDB's.
            with self.lock:
                unprocessed = self.apply_batch_write(request)
            if not request["RequestItems"]:
                return 400, b'{"__type": "com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException"}'
            return 200, json.dumps({"UnprocessedItems": unprocessed}).encode()
        if action == "BatchGetItem":
            with self.lock:
                return 200, json.dumps({"Responses": self.get_name_index_items(request)}).encode()
        status, body = forward(json.dumps(request).encode())
        response = json.loads(body or "{}")
        with self.lock:
            match action:
                case "PutItem":
                    self.record_write(request["TableName"], request["Item"], request["Item"])
                case "UpdateItem":
                    self.record_write(request["TableName"], request["Key"], response.get("Attributes"))
                case "Query":
                    self.usage["read units"] += math.ceil(
                        max(1, sum(map(compute_item_size, response.get("Items", [])))) / 4096
                    )
                case "SendMessage":
                    self.promote_requests.append((request.get("DelaySeconds", 0), request["MessageBody"]))
        return status, body

    def create_handler_class(self) -> type[BaseHTTPRequestHandler]:
        meter = self
        emulator_address = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def proxy_request(self) -> None:
                request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                headers: list[tuple[str, str]] = []
                time.sleep(meter.delay_seconds)

                def forward(body: bytes) -> tuple[int, bytes]:
                    connection = http.client.HTTPConnection(emulator_address)
                    request_headers = {
                        name: value for name, value in self.headers.items() if name.lower() != "content-length"
                    }
                    connection.request(self.command, self.path, body, request_headers)
                    response = connection.getresponse()
                    headers.extend(response.getheaders())
                    return response.status, response.read()

                if target := self.headers.get("X-Amz-Target"):
                    status, body = meter.handle_json_request(target.split(".")[-1], json.loads(request_body), forward)
                else:
                    status, body = forward(request_body)
                    with meter.lock:
                        if self.command == "PUT" or "list-type" in self.path:
                            meter.usage["S3 puts and lists"] += 1
                        meter.usage["S3 gets"] += self.command == "GET" and "list-type" not in self.path
                        if self.command == "PUT" and status == 200:
                            meter.object_sizes[self.path.split("?")[0].split("/", 2)[2]] = len(request_body)
                self.send_response_only(status)
                for name, value in headers:
                    if name.lower() not in ("content-length", "transfer-encoding", "x-amz-crc32", "connection"):
                        self.send_header(name, value)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_PUT = do_POST = do_DELETE = proxy_request

        return Handler
