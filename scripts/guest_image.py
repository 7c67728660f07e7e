#!/usr/bin/python3
"""What a QEMU guest boots: Debian's cloud kernel, and an initramfs of busybox, programs and modules.

As a command, `guest_image.py DIRECTORY [ARCHITECTURE]` fetches the kernel ahead of the tests.
"""
import fcntl
import gzip
import lzma
import re
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

DEBIAN_ARCHITECTURES = {"x86-64": "amd64", "arm64": "arm64"}


class ImageError(Exception):
    pass


def output_of(*command: str | Path, cwd: Path | None = None) -> bytes:
    result = subprocess.run(command, cwd=cwd, capture_output=True)
    if result.returncode != 0:
        raise ImageError(f"{' '.join(map(str, command))} failed:\n{result.stderr.decode(errors='replace')}")
    return result.stdout


class Apt:
    """apt with package lists of its own, so that it needs no root and serves any architecture."""

    def __init__(self, state: Path, architecture: str) -> None:
        if not shutil.which("apt-get"):
            raise ImageError("the guests boot Debian's kernel, and fetching it needs apt-get\n"
                             "  run the guest tests on Debian, or in a Debian container")
        self.state = state.resolve()
        self.architecture = DEBIAN_ARCHITECTURES[architecture]
        for directory in ("lists/partial", "cache", "downloads"):
            (self.state / directory).mkdir(parents=True, exist_ok=True)
        self.options = [f"-oAPT::Architecture={self.architecture}", f"-oAPT::Architectures={self.architecture}",
                        f"-oDir::State::Lists={self.state}/lists", f"-oDir::Cache={self.state}/cache",
                        "-oDir::State::status=/dev/null", "-oAcquire::Languages=none"]
        output_of("apt-get", *self.options, "-qq", "--error-on=any", "update")

    def kernel_package(self) -> str:
        name = f"linux-image-cloud-{self.architecture}"
        depends = subprocess.run(["apt-cache", *self.options, "depends", name], capture_output=True, text=True).stdout
        found = re.search(r"Depends: (linux-image-\S+)", depends)
        if not found:
            raise ImageError(f"apt offers no {name}, which is a Debian package\n"
                             "  run the guest tests on Debian, or in a Debian container")
        return found[1]

    def unpack(self, packages: Iterable[str], destination: Path) -> None:
        output_of("apt-get", *self.options, "-qq", "download", *packages, cwd=self.state / "downloads")
        for archive in (self.state / "downloads").glob("*.deb"):
            output_of("dpkg", "-x", archive, destination)
            archive.unlink()


class System:
    """A kernel and a static busybox, downloaded and unpacked under `directory` on first use."""

    def __init__(self, directory: Path, architecture: str) -> None:
        self.root = directory / architecture
        directory.mkdir(parents=True, exist_ok=True)
        with open(directory / f"{architecture}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.root.exists():
                with tempfile.TemporaryDirectory(dir=directory) as scratch:
                    apt = Apt(Path(scratch, "apt"), architecture)
                    apt.unpack([apt.kernel_package(), "busybox-static"], Path(scratch, "root"))
                    Path(scratch, "root").rename(self.root)
        self.kernel = next(self.root.glob("boot/vmlinuz-*"))
        self.release = self.kernel.name.removeprefix("vmlinuz-")
        self.busybox = next(self.root.glob("**/bin/busybox"))
        self.module_tree = next(self.root.glob(f"**/lib/modules/{self.release}"))

    def modules(self, names: Iterable[str]) -> dict[str, bytes]:
        """Uncompressed modules, each after those it depends on. Any that are built in are left out."""
        def module_name(path: Path) -> str:
            return path.name.split(".")[0].replace("-", "_")

        files = {module_name(path): path for path in self.module_tree.rglob("*.ko*")}
        built_in = {module_name(Path(line)) for line in (self.module_tree / "modules.builtin").read_text().split()}
        ordered: dict[str, bytes] = {}

        def add(name: str) -> None:
            if name in ordered or name in built_in:
                return
            if name not in files:
                raise ImageError(f"Linux {self.release} has no module named {name}")
            image = uncompressed(files[name])
            depends = re.search(rb"\0depends=([^\0]+)", image)
            for other in depends[1].decode().split(",") if depends else []:
                add(other.replace("-", "_"))
            ordered[name] = image

        for name in names:
            add(name)
        return ordered


def uncompressed(path: Path) -> bytes:
    if path.suffix == ".xz":
        return lzma.decompress(path.read_bytes())
    if path.suffix == ".gz":
        return gzip.decompress(path.read_bytes())
    return output_of("zstd", "-dc", path) if path.suffix == ".zst" else path.read_bytes()


def libraries(programs: Iterable[Path], directories: Sequence[Path]) -> dict[str, bytes]:
    """The loader and shared libraries that programs of any architecture need, by their paths in the guest."""
    found: dict[str, bytes] = {}
    pending = list(programs)
    while pending:
        program = pending.pop()
        if not program.read_bytes().startswith(b"\x7fELF"):
            continue
        headers = output_of("env", "LC_ALL=C", "readelf", "-ldW", program).decode()
        needed = [f"/lib/{name}" for name in re.findall(r"Shared library: \[(.*)\]", headers)]
        for path in re.findall(r"program interpreter: (.*)\]", headers) + needed:
            if path not in found:
                name = Path(path).name
                source = next((place / name for place in directories if (place / name).exists()), None)
                if source is None:
                    raise ImageError(f"{program} needs {name}, which is not in {', '.join(map(str, directories))}")
                found[path] = source.read_bytes()
                pending.append(source)
    return found


def write_initramfs(path: Path, files: Mapping[str, bytes]) -> None:
    """A newc cpio archive of executable files owned by root, and of the directories above them."""
    directories = sorted({str(parent) for name in files for parent in Path(name).parents} - {"/"})
    entries: list[tuple[str, int, bytes]] = [(name, stat.S_IFDIR, b"") for name in directories]
    entries += [(name, stat.S_IFREG, content) for name, content in files.items()]
    with open(path, "wb") as archive:
        for inode, (name, kind, content) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
            encoded = name.lstrip("/").encode() + b"\0"
            fields = (inode, kind | 0o755, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(encoded), 0)
            for part in (b"070701" + b"".join(b"%08x" % field for field in fields) + encoded, content):
                archive.write(part)
                archive.write(bytes(-len(part) % 4))


if __name__ == "__main__":
    try:
        system = System(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "x86-64")
    except ImageError as error:
        sys.exit(f"guest_image: {error}")
    print(f"Guest kernel: {system.kernel}")
