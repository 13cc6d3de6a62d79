"""Runs a real function's binary against a minimal implementation of the Lambda runtime API."""

import json
import os
import queue
import re
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

TEMPLATE = (Path(__file__).parents[2] / "infra/template.yaml").read_text()


class LambdaFunction:
    def __init__(self, binary_directory: Path, name: str, aws_endpoint_url: str) -> None:
        self.name = name
        self.binary = binary_directory / f"skep-{name}"
        settings = re.findall(rf"functions/{name}\n.*\n +MemorySize: (\d+)\n +Timeout: (\d+)", TEMPLATE)[0]
        self.memory_megabytes, self.timeout = map(int, settings)
        self.event_queue: queue.Queue[bytes] = queue.Queue()
        self.response_queue: queue.Queue[bytes] = queue.Queue()
        self.is_ready = threading.Event()
        self.log_descriptor = os.memfd_create(name)
        self.max_invocation_seconds = 0.0

        server = ThreadingHTTPServer(("127.0.0.1", 0), self.create_handler_class())
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {
            "AWS_ENDPOINT_URL": aws_endpoint_url,
            "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{server.server_port}",
            "AWS_LAMBDA_FUNCTION_NAME": name,
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(self.memory_megabytes),
            "AWS_LAMBDA_FUNCTION_VERSION": "1",
        }
        start_time = time.perf_counter()
        self.process = subprocess.Popen([self.binary], env=os.environ | env, stdout=self.log_descriptor)
        if not self.is_ready.wait(30):
            raise RuntimeError(f"{name} did not start")
        self.startup_seconds = time.perf_counter() - start_time

    def invoke(self, event: object) -> tuple[dict[str, Any], float]:
        """Returns the function's response, and the invocation's duration in seconds."""
        start_time = time.perf_counter()
        self.event_queue.put(json.dumps(event).encode())
        response = json.loads(self.response_queue.get(timeout=self.timeout))
        seconds = time.perf_counter() - start_time
        self.max_invocation_seconds = max(self.max_invocation_seconds, seconds)
        return response, seconds

    def read_cpu_seconds(self) -> float:
        stat_fields = Path(f"/proc/{self.process.pid}/stat").read_text().split()
        user_ticks, system_ticks = map(int, stat_fields[13:15])
        return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")

    def read_log_size(self) -> int:
        return os.fstat(self.log_descriptor).st_size

    def stop(self) -> str:
        """Kills the function, prints its log lines other than INFO, and returns a summary of its resource usage."""
        peak_megabytes = (
            int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0]) / 1024
        )
        self.process.kill()
        self.process.wait()
        for line in os.pread(self.log_descriptor, self.read_log_size(), 0).decode().splitlines():
            if '"level":"INFO"' not in line:
                print(line)
        return (
            f"{self.name:8} binary {self.binary.stat().st_size / 1e6:.0f} MB, "
            f"start {self.startup_seconds * 1000:.0f} ms, "
            f"peak {peak_megabytes:.0f} of {self.memory_megabytes} MB, "
            f"longest {self.max_invocation_seconds:.1f} of {self.timeout} s"
        )

    def create_handler_class(self) -> type[BaseHTTPRequestHandler]:
        function = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self) -> None:
                function.is_ready.set()
                event = function.event_queue.get()
                self.send_response_only(200)
                self.send_header("Lambda-Runtime-Aws-Request-Id", os.urandom(18).hex())
                self.send_header("Lambda-Runtime-Deadline-Ms", str(int((time.time() + function.timeout) * 1000)))
                self.send_header("Content-Length", str(len(event)))
                self.end_headers()
                self.wfile.write(event)

            def do_POST(self) -> None:
                function.response_queue.put(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response_only(202)
                self.send_header("Content-Length", "0")
                self.end_headers()

        return Handler
