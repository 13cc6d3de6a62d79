"""Reads files of scanner output."""

import gzip
from pathlib import Path


def read_scan_lines(path: Path) -> list[bytes]:
    """Returns the lines of a plain or gzipped file, with their line endings."""
    content = path.read_bytes()
    return (gzip.decompress(content) if path.suffix == ".gz" else content).splitlines(keepends=True)
