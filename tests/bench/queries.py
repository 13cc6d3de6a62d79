"""Times every command and console page that reads a populated store."""

import http.client
import re
import statistics
import subprocess
import time
from collections import Counter
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from measure import Command, measure_command, measure_median, read_json_output

LIST_ENTRY_COUNT = 5000
# The exit codes for clear, exposed and not known.
QUERY_EXIT_CODES = (0, 1, 4)


class QueryBenchmark:
    def __init__(self, skep: Command, scratch_directory: Path) -> None:
        self.skep = skep
        self.list_path = scratch_directory / "list.txt"
        self.endpoint_id = next(read_json_output([*skep, "endpoints", "--format", "ndjson"]))["endpoint_id"]
        runs_command: Command = [*skep, "runs", "--endpoint", self.endpoint_id, "--format", "ndjson"]
        self.run_id = next(read_json_output(runs_command))["run_id"]
        rows = list(read_json_output([*skep, "current", "--endpoint", self.endpoint_id, "--format", "ndjson"]))
        location_counts = Counter((row["ecosystem"], row["normalized_name"], row["version"]) for row in rows)
        self.ecosystem, self.package_name, _ = location_counts.most_common(1)[0][0]
        # As in a real incident, some names are in the fleet at other versions, and a few packages match.
        fleet_entries = [
            f"{name}@{version if index < 10 else '0.0.99'}" for index, (_, name, version) in enumerate(location_counts)
        ][:500]
        filler_entries = [f"listed-{index}@1.0.0" for index in range(LIST_ENTRY_COUNT - len(fleet_entries))]
        self.list_path.write_text("\n".join(fleet_entries + filler_entries))

    def measure_commands(self, repeat_count: int) -> dict[str, float]:
        """Returns the median seconds of each command, by label."""
        endpoint_filter: list[str | Path] = ["--endpoint", self.endpoint_id]
        commands: dict[str, list[str | Path]] = {
            "who, a common package": ["who", self.package_name],
            "who, with no match": ["who", "no-such-package"],
            f"exposure, {LIST_ENTRY_COUNT:,} packages": ["exposure", self.list_path],
            "history of one package": ["history", "--name", self.package_name],
            "exposure --during": ["exposure", self.list_path, "--during", "3 days ago..2 days ago"],
            "raw, one machine": ["raw", *endpoint_filter],
            "packages": ["packages"],
            "packages, rare ones with scripts": ["packages", "--rare", "--scripts"],
        }
        for listing in ["endpoints", "runs", "findings", "changes", "current", "history"]:
            commands |= {f"{listing}, one machine": [listing, *endpoint_filter], f"{listing}, all": [listing]}
        commands = {label: [*arguments, "--format", "ndjson"] for label, arguments in commands.items()}
        commands |= {
            "sbom": ["sbom", self.endpoint_id],
            f"report, {LIST_ENTRY_COUNT:,} packages": ["report", self.list_path],
        }
        return {
            label: measure_median(
                repeat_count, partial(measure_command, [*self.skep, *arguments], QUERY_EXIT_CODES)
            ).seconds
            for label, arguments in commands.items()
        }

    def measure_pages(self) -> dict[str, float]:
        """Returns the median seconds to load each console page, by label."""
        machine_query = {"id": self.endpoint_id}
        paths = {
            "check": "/",
            "check a package": "/?" + urlencode({"q": self.package_name}),
            "machine": "/machine?" + urlencode(machine_query),
            "machine's packages": "/machine?" + urlencode(machine_query | {"tab": "packages"}),
            "run": "/run?" + urlencode(machine_query | {"run": self.run_id}),
            "package": "/package?" + urlencode({"ecosystem": self.ecosystem, "name": self.package_name}),
            "inventory": "/inventory",
            "coverage": "/coverage",
            "findings": "/findings",
        }
        with subprocess.Popen([*self.skep, "serve", "--listen", "127.0.0.1:0"], stderr=subprocess.PIPE) as server:
            try:
                matches = (re.search(rb"127\.0\.0\.1:(\d+)(/sign-in\S+)", line) for line in server.stderr or ())
                port, sign_in_path = next(match for match in matches if match).groups()
                connection = http.client.HTTPConnection("127.0.0.1", int(port))
                connection.request("GET", sign_in_path.decode())
                response = connection.getresponse()
                response.read()
                cookie = response.headers["Set-Cookie"].split(";")[0]
                return {
                    f"screen: {label}": statistics.median(measure_page_load(connection, path, cookie) for _ in range(5))
                    for label, path in paths.items()
                }
            finally:
                server.terminate()


def measure_page_load(connection: http.client.HTTPConnection, path: str, cookie: str) -> float:
    start_time = time.perf_counter()
    connection.request("GET", path, headers={"Cookie": cookie})
    response = connection.getresponse()
    if not response.read() or response.status != 200:
        raise RuntimeError(f"{path} returned status {response.status}")
    return time.perf_counter() - start_time
