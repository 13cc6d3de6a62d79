"""Runs the real receive, land and promote functions against the emulator, with simulated triggers and metering."""

import base64
import gzip
import http.client
import io
import json
import os
import time
from collections import Counter, deque
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from lambda_runtime import LambdaFunction
from meter import MeteringProxy

# The agent starts a new batch after this many compressed bytes.
MAX_BATCH_BYTES = 512 << 10
# The size of the lines that Lambda itself logs for an invocation.
PLATFORM_LOG_BYTES = 280
# The memory size at which a function has one full vCPU.
FULL_VCPU_MEGABYTES = 1769


class MeteredStack:
    def __init__(self, binary_directory: Path, is_throttled: bool) -> None:
        self.meter = MeteringProxy(is_throttled)
        self.endpoint = f"127.0.0.1:{self.meter.server.server_port}"
        names = ["receive", "land", "promote"]
        self.functions = {name: LambdaFunction(binary_directory, name, f"http://{self.endpoint}") for name in names}

    def upload_to_bucket(self, lines: list[bytes]) -> None:
        key = f"fleet/{os.urandom(8).hex()}"
        connection = http.client.HTTPConnection(self.endpoint)
        headers = {"Authorization": "AWS4-HMAC-SHA256 Credential=test/20270101/us-east-1/s3/aws4_request"}
        body = gzip.compress(b"".join(lines), 1)
        connection.request("PUT", f"/{os.environ['SKEP_UPLOADS_BUCKET']}/{key}", body, headers)
        if (response := connection.getresponse()).status != 200:
            raise RuntimeError(response.read())
        self.drain_queues()

    def upload_over_https(self, lines: list[bytes]) -> None:
        remaining_lines = deque(lines)
        while remaining_lines:
            with gzip.open(body := io.BytesIO(), "wb", 3) as batch:
                while remaining_lines and body.tell() <= MAX_BATCH_BYTES:
                    batch.write(remaining_lines.popleft())
            self.send_http_request("POST", "", body.getvalue())
        self.drain_queues()

    def poll_rescan(self, device_id: str) -> None:
        """Sends an agent's rescan poll."""
        self.send_http_request("GET", urlencode({"device": device_id, "done": 0}), b"")

    def send_http_request(self, method: str, query: str, body: bytes) -> None:
        event = {
            "version": "2.0",
            "rawPath": "/v1/ingest",
            "rawQueryString": query,
            "requestContext": {"http": {"method": method, "path": "/v1/ingest"}},
            "headers": {"authorization": "Bearer example-secret"},
            "body": base64.b64encode(body).decode(),
            "isBase64Encoded": True,
        }
        if (response := self.invoke("receive", event)).get("statusCode") not in (200, 202):
            raise RuntimeError(response)

    def drain_queues(self) -> None:
        """Lands every upload, then delivers every promote request, in order of delay."""
        for key in [key for key in self.meter.object_sizes if key.startswith("fleet/")]:
            del self.meter.object_sizes[key]
            self.deliver_message("land", json.dumps({"Records": [{"s3": {"object": {"key": key}}}]}))
        promote_requests = sorted(self.meter.promote_requests)
        self.meter.promote_requests = []
        for _, body in promote_requests:
            self.deliver_message("promote", body)

    def deliver_message(self, name: str, body: str) -> None:
        for _ in range(10):
            # One request each to send, receive and delete the message.
            self.meter.usage["SQS requests"] += 3
            event = {"Records": [{"messageId": "m", "receiptHandle": "h", "body": body}]}
            if self.invoke(name, event) == {"batchItemFailures": []}:
                return
            time.sleep(30)
        raise RuntimeError(f"{name} keeps failing")

    def invoke(self, name: str, event: object) -> dict[str, Any]:
        function = self.functions[name]
        initial_log_size = function.read_log_size()
        initial_cpu_seconds = function.read_cpu_seconds()
        response, seconds = function.invoke(event)
        # With less than a full vCPU, CPU-bound work takes longer on Lambda than it does here.
        seconds += (function.read_cpu_seconds() - initial_cpu_seconds) * max(
            0, FULL_VCPU_MEGABYTES / function.memory_megabytes - 1
        )
        self.meter.usage["invocations"] += 1
        self.meter.usage["MB-milliseconds"] += round(function.memory_megabytes * seconds * 1000)
        self.meter.usage["log bytes"] += function.read_log_size() - initial_log_size + PLATFORM_LOG_BYTES
        return response

    def take_usage(self) -> Counter[str]:
        """Returns the usage since the last call."""
        usage = self.meter.usage
        self.meter.usage = Counter()
        return usage

    def stop(self) -> None:
        for function in self.functions.values():
            print(function.stop())
