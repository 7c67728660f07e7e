"""Debug data that is not in the binary: split DWARF, dwz files, and debug files whose binary is absent."""
import shutil
from pathlib import Path

import pytest

from harness import needs_perf, needs_root, perf, prof, run
from test_debug_data import SOURCE, check_frames, hot_rows, need, record

MISSING = "inlined functions are missing in"


def said(*reader):
    result = prof(*reader)
    return result.stdout + result.stderr


def compile_split(compiler="g++", version=5):
    """The unit of interest comes second, so that none of its tables starts at 0."""
    need(compiler)
    Path("first.cpp").write_text("static int twice(int x) { return 2 * x; }\nint first(int x) { return twice(x); }\n")
    run(compiler, "-O2", "-g", f"-gdwarf-{version}", "-gsplit-dwarf", "-ffunction-sections", "-c", "first.cpp", SOURCE)
    run(compiler, "first.o", "inlined.o", "-o", "app")


@pytest.mark.parametrize("compiler, version, packer", [
    ("g++", 4, None), ("g++", 5, None), ("clang++", 5, None), ("g++", 4, "dwp"), ("clang++", 5, "llvm-dwp")])
def test_split_dwarf(compiler, version, packer):
    compile_split(compiler, version)
    if packer:
        need(packer)
        run(packer, "first.dwo", "inlined.dwo", "-o", "app.dwp")
        Path("inlined.dwo").unlink()
    record("app")
    check_frames()
    assert MISSING not in said("report", "--stdio")


def test_a_dwo_of_another_build_is_told_of_until_the_right_one_is_back():
    compile_split()
    Path("inlined.dwo").rename("right")
    shutil.copy("first.dwo", "inlined.dwo")
    record("app")
    for reader in (["report", "--stdio"], ["script", "--inline"], ["export", "--format", "folded"]):
        text = said(*reader)
        assert f"{MISSING} {Path.cwd()}/app: a .dwo file" in text, reader
        assert "burn" in text and "work::mix" not in text
    assert MISSING not in said("report", "--stdio", "--no-inline")

    inside = Path(f"tree{Path.cwd()}")
    inside.mkdir(parents=True)
    shutil.copy("app", inside)
    shutil.copy("right", inside / "inlined.dwo")
    result = prof("export", "--format", "folded", "--symfs", "tree")
    assert "work::mix" in result.stdout and MISSING not in result.stderr


def test_a_missing_dwz_file_is_told_of(build):
    need("dwz")
    for name in ("app", "sibling"):
        shutil.copy(build("inlined.cpp"), name)
    run("dwz", "-m", Path("common.debug").resolve(), "app", "sibling")
    Path("common.debug").unlink()
    record("app")
    assert f"{MISSING} {Path.cwd()}/app: the dwz file" in said("report", "--stdio")


@pytest.mark.parametrize("recorder, flag", [
    (prof, "-pie"), (prof, "-fuse-ld=lld"), pytest.param(perf, "-no-pie", marks=needs_perf)])
def test_a_debug_file_alone_under_symfs(build, recorder, flag):
    shutil.copy(build("inlined.cpp", flag, "-Wl,--build-id"), "app")
    build_id = run("readelf", "-n", "app").stdout.split("Build ID: ")[1].split()[0]
    places = {"by-path": f"{Path.cwd()}/app", "by-id": f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"}
    for tree, place in places.items():
        Path(tree + place).parent.mkdir(parents=True)
        run("objcopy", "--only-keep-debug", "app", tree + place)
    run("strip", "app")
    recorder("record", "-F", "2000", "-o", "p.data", "--", Path("app").resolve(), "0.15")
    shutil.rmtree(".debug", ignore_errors=True)
    for tree in places:
        rows = hot_rows("-i", "p.data", "--symfs", tree, "--sort", "sym,srcfile", "--no-inline")
        assert [(row["sym"], row["srcfile"]) for row in rows] == [("burn", str(SOURCE))]


@needs_root
def test_a_dwo_inside_a_container_that_has_gone():
    compile_split()
    Path("image").mkdir()
    Path("inside").mkdir()
    for name in ("app", "inlined.dwo"):
        shutil.move(name, "image")
    prof("record", "-F", "2000", "unshare", "-m", "sh", "-c", "mount --bind image inside && exec inside/app 0.15")
    shutil.rmtree("image")
    assert "work::mix" in prof("export", "--format", "folded").stdout
