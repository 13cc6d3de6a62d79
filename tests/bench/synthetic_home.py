"""Writes a synthetic home directory of 500,000 files, with 40 projects and 20,000 entries in npm's cache."""

import base64
import hashlib
import json
import random
from collections.abc import Sequence
from pathlib import Path

FILE_COUNT = 500_000
CACHE_ENTRY_COUNT = 20_000
NODE_PROJECT_COUNT = 32
PYTHON_PROJECT_COUNT = 8
REGISTRY = "https://registry.example"

Package = tuple[str, str]


def write_file(path: Path, text: str = "") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_filler_files(directory: Path, file_count: int, files_per_directory: int) -> None:
    for index in range(file_count):
        write_file(directory / f"part{index // files_per_directory}" / f"file{index}.js")


def format_integrity(package: Package) -> str:
    return "sha512-" + base64.b64encode(hashlib.sha512(repr(package).encode()).digest()).decode()


def format_tarball_url(package: Package) -> str:
    name, version = package
    return f"{REGISTRY}/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"


def write_installed_package(directory: Path, package: Package) -> None:
    name, version = package
    dependencies = {f"dependency-{index}": "^1.0.0" for index in range(25)}
    manifest = {"name": name, "version": version, "scripts": {"test": "node test"}, "devDependencies": dependencies}
    write_file(directory / "package.json", json.dumps(manifest, indent=2))
    write_filler_files(directory, 11, 6)


def write_npm_project(directory: Path, packages: Sequence[Package]) -> None:
    entries = {
        f"node_modules/{package[0]}": {
            "version": package[1],
            "resolved": format_tarball_url(package),
            "integrity": format_integrity(package),
            "dependencies": {name: f"^{version}" for name, version in packages[:3]},
        }
        for package in packages
    }
    for lock_file in ["package-lock.json", "node_modules/.package-lock.json"]:
        write_file(directory / lock_file, json.dumps({"lockfileVersion": 3, "packages": entries}, indent=2))
    for package in packages:
        write_installed_package(directory / "node_modules" / package[0], package)


def write_pnpm_project(directory: Path, packages: Sequence[Package]) -> None:
    keys = [f"  '{name}@{version}':\n" for name, version in packages]
    resolutions = [f"    resolution: {{integrity: {format_integrity(package)}}}\n\n" for package in packages]
    dependencies = "    dependencies:\n" + "".join(f"      '{name}': {version}\n" for name, version in packages[:3])
    text = "lockfileVersion: '9.0'\n\npackages:\n\n" + "".join(map(str.__add__, keys, resolutions))
    write_file(directory / "pnpm-lock.yaml", text + "snapshots:\n\n" + "".join(key + dependencies for key in keys))
    for name, version in packages:
        store_entry = f"{name.replace('/', '+')}@{version}"
        write_installed_package(directory / "node_modules/.pnpm" / store_entry / "node_modules" / name, (name, version))


def write_python_project(directory: Path, packages: Sequence[Package]) -> None:
    lock_text = "version = 1\n"
    for name, version in packages:
        lock_text += f'\n[[package]]\nname = "{name}"\nversion = "{version}"\nsource = {{ registry = "{REGISTRY}" }}\n'
        wheel = f'{{ url = "{REGISTRY}/{name}.whl", hash = "{format_integrity((name, version))}" }}'
        lock_text += "wheels = [\n" + f"    {wheel},\n" * 12 + "]\n"
        site_packages = directory / ".venv/lib/python3.13/site-packages"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n\n" + "A description.\n" * 300
        write_file(site_packages / f"{name}-{version}.dist-info/METADATA", metadata)
        write_filler_files(site_packages / name, 60, 12)
    write_file(directory / "uv.lock", lock_text)


def write_cache_entry(home: Path, package: Package, download_milliseconds: int) -> None:
    url = format_tarball_url(package)
    key = f"make-fetch-happen:request-cache:{url}"
    metadata = {"url": url, "reqHeaders": {}, "resHeaders": {"content-type": "application/octet-stream"}}
    entry = {"key": key, "integrity": format_integrity(package), "time": download_milliseconds, "metadata": metadata}
    line = json.dumps(entry, separators=(",", ":"))
    line = f"\n{hashlib.sha1(line.encode()).hexdigest()}\t{line}"
    for section, hash_input, text in [("index-v5", key, line), ("content-v2/sha512", url, "")]:
        digest = hashlib.sha256(hash_input.encode()).hexdigest()
        write_file(home / ".npm/_cacache" / section / digest[:2] / digest[2:4] / digest[4:], text)


def write_home(home: Path, seed: int) -> None:
    generator = random.Random(seed)

    def generate_version() -> str:
        return ".".join(str(generator.randrange(20)) for _ in range(3))

    names = [f"@scope{index % 40}/fern-{index}" if index % 4 == 0 else f"fern-{index}" for index in range(5000)]
    for index in range(NODE_PROJECT_COUNT):
        packages = [(name, generate_version()) for name in generator.sample(names, 800)]
        write_project = write_pnpm_project if index % 3 == 0 else write_npm_project
        write_project(home / f"code/web{index}", packages)
        write_filler_files(home / f"code/web{index}/src", 1500, 10)
    for index in range(PYTHON_PROJECT_COUNT):
        write_python_project(home / f"work/tool{index}", [(f"moss{n}", generate_version()) for n in range(150)])
        write_filler_files(home / f"work/tool{index}/src", 500, 10)
    for index in range(CACHE_ENTRY_COUNT):
        write_cache_entry(home, (names[index % len(names)], f"{index}.0.0"), 1_780_000_000_000 + index * 60_000)
    write_installed_package(home / ".npm/_npx/1/node_modules/fern-1", ("fern-1", "1.0.0"))
    file_count = sum(path.is_file() for path in home.rglob("*"))
    write_filler_files(home / "Documents", FILE_COUNT - file_count, 20)
