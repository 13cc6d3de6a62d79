"""Times `skep exposure` on each shape of list, at one size and at ten times that size."""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from measure import measure_command

CAPTURE = Path(__file__).parents[1] / "captures/01-upgrade-and-return/run1.ndjson"
NAME = "example-colors"


def list_versions(count: int) -> list[str]:
    return [f"{index // 100 + 5}.{index % 100}.1" for index in range(count)]


def list_specs(count: int) -> list[str]:
    return [f"name-{index}@1.0.{index % 100}" for index in range(count)]


SHAPES: dict[str, Callable[[int], str]] = {
    "an entry on each line": lambda count: "\n".join(list_specs(count)),
    "entries on one line": lambda count: ", ".join(list_specs(count)),
    "entries in one sentence": lambda count: "It took " + " and ".join(list_specs(count)),
    "a fortieth of the entries in one word": lambda count: "/".join(list_specs(count // 40)),
    "lone names on one line": lambda count: ", ".join(f"name-{index}" for index in range(count)),
    "one JSON map": lambda count: json.dumps(dict(spec.split("@") for spec in list_specs(count))),
    "versions of one name on one line": lambda count: f"{NAME} " + ", ".join(list_versions(count)),
    "versions of one name in a sentence": lambda count: f"It took {NAME} " + " and ".join(list_versions(count)),
    "versions of one name in rows": lambda count: (
        "name,version\n" + "".join(f"{NAME},{version}\n" for version in list_versions(count))
    ),
    "versions of one name in one row": lambda count: f"name,version\n{NAME},v" + ",v".join(list_versions(count)),
    "ranges of one name in one cell": lambda count: (
        f"name,version\n{NAME}," + " || ".join(f">={version} <={version}0" for version in list_versions(count))
    ),
}


def main(binary: str, count: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        skep = [binary, "--data", f"{directory}/data"]
        path = Path(directory) / "list.txt"
        measure_command([*skep, "ingest", CAPTURE])
        for shape, format_list in SHAPES.items():
            seconds = []
            for size in (count, 10 * count):
                path.write_text(format_list(size) + "\n")
                seconds.append(measure_command([*skep, "exposure", path], expected_exit_codes=(0, 1, 2, 4)).seconds)
            print(f"{shape}: {seconds[0]:.2f} s, {seconds[1]:.2f} s", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
