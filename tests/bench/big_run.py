"""Lands and promotes one very large first run, with writes throttled to DynamoDB's rate for one partition."""

import hashlib
import json
import sys
from pathlib import Path

from stack import MeteredStack

RECORD_COUNT = 250_000


def generate_run() -> list[bytes]:
    """Returns a run that repeats a captured package record under 80,000 names, in many projects."""
    sample_lines = (Path(__file__).parents[1] / "captures/01-upgrade-and-return/run1.ndjson").read_text().splitlines()
    package = json.loads(sample_lines[0])
    summary = json.loads(sample_lines[-1])
    records = []
    for index in range(RECORD_COUNT):
        name = f"package-{index % 80_000}"
        project = f"/home/alice/code/project-{index // 2000}"
        package_fields = {"package_name": name, "normalized_name": name, "project_path": project}
        record_id = "package:" + hashlib.sha256(str(index).encode()).hexdigest()
        source_file = f"{project}/node_modules/{name}/package.json"
        records.append(package | package_fields | {"record_id": record_id, "source_file": source_file})
    records.append(summary | {"package_records_emitted": RECORD_COUNT})
    return [json.dumps(record, separators=(",", ":")).encode() + b"\n" for record in records]


def main(binary_directory: str) -> None:
    stack = MeteredStack(Path(binary_directory), is_throttled=True)
    lines = generate_run()
    try:
        stack.upload_to_bucket(lines)
        print("first run:", dict(stack.take_usage()), flush=True)
        run_id = json.loads(lines[0])["run_id"].encode()
        stack.upload_over_https([line.replace(run_id, b"f" * 32) for line in lines])
        print("the same again, by HTTPS:", dict(stack.take_usage()))
        print(f"{len(stack.meter.items):,} items")
    finally:
        stack.stop()


if __name__ == "__main__":
    main(sys.argv[1])
