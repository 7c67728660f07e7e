"""Inlined frames, source lines and stripped code, on workloads whose answers are known."""
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import WORKLOADS, needs_perf, perf, prof, report, run, samples_by

SOURCE = WORKLOADS / "inlined.cpp"


def place(mark):
    lines = SOURCE.read_text().splitlines()
    return next(f"{SOURCE}:{number}" for number, line in enumerate(lines, 1) if line.endswith(f"// {mark}"))


def need(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")


def record(program):
    prof("record", "-F", "2000", "--", Path(program).resolve(), "0.15")


def hot_rows(*arguments):
    """The rows that have most of the samples."""
    event, = report(*arguments)["events"]
    return [row for row in event["rows"] if row.get("children_samples", row["samples"]) > 0.6 * event["samples"]]


def check_frames():
    rows = hot_rows("--children", "--sort", "sym,srcline")
    found = {(row["sym"].split("(")[0], row["srcline"], row.get("inlined", False), row["samples"] > 0) for row in rows}
    assert ("work::mix", place("HOT"), True, True) in found
    assert {frame[:3] for frame in found} >= {("work::Mixer::round", place("INNER"), True),
                                              ("burn", place("OUTER"), False)}


@pytest.mark.parametrize("compiler, flags", [
    ("g++", "-gdwarf-5"), ("g++", "-gdwarf-4 -gz"), ("g++", "-flto"),
    ("clang++", "-gdwarf-5"), ("clang++", "-gdwarf-4")])
def test_inlined_frames_and_their_lines(build, compiler, flags):
    need(compiler)
    record(build("inlined.cpp", *flags.split(), compiler=compiler))
    check_frames()


@pytest.mark.parametrize("dwz", [False, True])
def test_a_separate_compressed_debug_file(build, dwz):
    for name in ("app", "sibling"):
        shutil.copy(build("inlined.cpp"), name)
    if dwz:
        need("dwz")
        run("dwz", "-m", Path("common.debug").resolve(), "app", "sibling")
        assert ".gnu_debugaltlink" in run("readelf", "-SW", "app").stdout
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", "app", "app.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", "app")
    record("app")
    check_frames()


def test_what_each_view_shows(build):
    record(build("inlined.cpp"))
    assert [row["sym"] for row in hot_rows()] == ["burn"]
    assert [row["srcline"] for row in hot_rows("--sort", "srcline")] == [place("HOT")]
    assert [row["srcfile"] for row in hot_rows("--sort", "srcfile")] == [str(SOURCE)]
    assert [row["sym"] for row in hot_rows("--symbols", "work::mix")] == ["burn"]
    assert f"  {os.path.basename(place('HOT'))}" in prof("report", "--sort", "srcline").stdout
    assert re.search(r"work::mix \(inlined\)\n.*work::Mixer::round.* \(inlined\)\n.*burn\n", prof("report").stdout)

    assert "(inlined)" not in prof("report", "--no-inline", "--children").stdout
    assert "(inlined)" in prof("report", "--no-inline", "--inline").stdout
    row, = hot_rows("--no-inline", "--sort", "sym,srcline")
    assert (row["sym"], row["srcline"]) == ("burn", place("HOT"))


@needs_perf
def test_lines_agree_with_perf_on_its_recording(build):
    need("addr2line")
    perf("record", "-o", "perf.data", "-e", "cpu-clock:u", "-F", "500", "--", build("inlined.cpp", "-gdwarf-4"), "0.2")
    hot = os.path.basename(place("HOT"))
    text = perf("report", "--stdio", "-n", "--sort", "srcline").stdout
    assert samples_by("srcline")[place("HOT")] == sum(map(int, re.findall(rf"(\d+) +{hot}\b", text))) > 0


def test_a_function_without_lines(build):
    record(build("inlined.cpp", "-g0"))
    assert [row["srcline"] for row in hot_rows("--sort", "srcline")] == ["burn:?"]


def test_a_stripped_library_is_grouped_by_function(build):
    library = build("split.c", "-shared", "-fPIC")
    start = next(int(line.split()[0], 16) for line in run("nm", library).stdout.splitlines() if line.endswith(" burn"))
    run("strip", library, "-o", "libsplit.so")
    run("gcc", Path("libsplit.so").resolve(), "-o", "app")
    record("app")
    assert [(row["dso"], row["sym"]) for row in hot_rows()] == [("libsplit.so", f"libsplit.so+{start:#x}")]
