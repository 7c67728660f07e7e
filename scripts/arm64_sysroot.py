#!/usr/bin/python3
"""`arm64_sysroot.py DIRECTORY` unpacks the arm64 builds of prof's libraries, and of Python for the guest's tests.

It installs nothing.
"""
import compileall
import re
import sys
import tempfile
from pathlib import Path
from py_compile import PycInvalidationMode

from guest_image import Apt, ImageError, output_of


def unpack_libraries(scratch: Path, root: Path) -> None:
    needed = output_of(Path(__file__).resolve().with_name("dependencies"), "list", "build").decode().split()
    libraries = [package for package in needed if package.endswith("-dev") and package != "libipt-dev"]
    apt = Apt(scratch, "arm64")
    plan = output_of("apt-get", *apt.options, "--simulate", "--no-install-recommends", "install", "libstdc++6",
                     "python3", *libraries)
    apt.unpack(re.findall(r"^Inst (\S+)", plan.decode(), re.M), root)


def main(destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent) as scratch:
        root = Path(scratch, "root")
        unpack_libraries(Path(scratch, "apt"), root)
        # An absolute link would lead to the host's files.
        for link in [path for path in root.rglob("*") if path.is_symlink() and path.readlink().is_absolute()]:
            target = "../" * len(link.parent.relative_to(root).parts) + str(link.readlink()).lstrip("/")
            link.unlink()
            link.symlink_to(target)
        # Under emulation, compiling the modules that a program imports takes longer than its test.
        compileall.compile_dir(root / f"usr/lib/python3.{sys.version_info.minor}", quiet=2, stripdir=str(root),
                               prependdir="/", invalidation_mode=PycInvalidationMode.UNCHECKED_HASH)
        root.rename(destination)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except ImageError as error:
        sys.exit(f"arm64_sysroot: {error}")
