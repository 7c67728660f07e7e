"""prof export, on sampled recordings. test_pt_script.py has the timelines of traces."""
import json
import os
import re
import shutil
import socket
import struct
from collections import Counter
from pathlib import Path

import pytest

from harness import CORPUS, REPOSITORY, WORKLOADS, needs_corpus, needs_perf, perf, prof, report, run, samples_by
from perfetto_trace import read_timeline
from test_foreign import attr, sample as sample_at, write_pipe

SCHEMA = REPOSITORY / "build" / "speedscope-schema.json"
needs_pprof = pytest.mark.skipif(not shutil.which("go"), reason="needs Go's pprof")


def folded(*arguments, **options):
    lines = prof("export", "--format", "folded", *arguments, **options).stdout.splitlines()
    stacks = {tuple(line.rsplit(" ", 1)[0].split(";")): int(line.rsplit(" ", 1)[1]) for line in lines}
    assert len(stacks) == len(lines)
    return Counter(stacks)


def pprof(*arguments):
    return run("go", "tool", "pprof", "-symbolize=none", "-nodefraction=0", *arguments, "out.pb.gz").stdout


def pprof_top(*arguments):
    """The total, and each function's own and cumulative value."""
    text = pprof("-top", *arguments)
    rows = re.findall(r"^ *(\d+)\S* +\S+% +\S+% +(\d+)\S* +\S+%  (.*?)(?: \((?:partial-)?inline\))?$", text, re.M)
    return int(re.search(r"of (\d+)\S* total", text)[1]), {name: (int(own), int(under)) for own, under, name in rows}


@needs_perf
def test_folded_stacks_are_those_that_perf_prints(build):
    prof("record", "-e", "cpu-clock:u", "--", build("split.c"), "0.2")
    theirs = Counter()
    for sample in perf("script", "-F", "comm,ip,sym", "--no-inline").stdout.strip().split("\n\n"):
        comm, *frames = sample.strip().splitlines()
        stack = [frame.split()[1] for frame in reversed(frames)]
        if stack[-1:] == ["burn"]:
            theirs[(comm.strip(), *stack[stack.index("main"):])] += 1
    ours = folded("--no-inline", "-S", "burn")
    assert {(stack[0], *stack[stack.index("main"):]): count for stack, count in ours.items()} == theirs
    assert len(theirs) > 1 and folded().total() == report("--stats")["samples"]
    assert folded("-S", "burn", "--max-stack", "1", "--no-inline") == {("split", "[cut]", "burn"): theirs.total()}
    assert folded("--children", "-S", "heavy") == {stack: n for stack, n in folded().items() if "heavy" in stack} != {}


def test_folded_says_how_far_its_counts_are_from_periods():
    """A quarter of the samples have three quarters of the period."""
    write_pipe(attr(0x100), sample_at(0x10, 9), *[sample_at(0x20000, 1)] * 3)
    assert "up to 50.0 points from report's" in prof("export", "--format", "folded").stderr
    assert {stack[-1]: count for stack, count in folded("--period").items()} == {"[absent]": 9, "[unknown]": 3}


@needs_pprof
def test_pprof_calls_code_without_a_name_what_folded_does():
    write_pipe(attr(0), sample_at(0x10), sample_at(0x20000))
    prof("export", "--format", "pprof", "-o", "out.pb.gz")
    assert set(pprof_top()[1]) == {stack[-1] for stack in folded()} == {"[absent]", "[unknown]"}


def test_a_clock_without_periods_is_not_given_in_nanoseconds():
    by_frequency = 1 << 10
    write_pipe(attr(0, flags=by_frequency), sample_at(0x10))
    (profile,) = json.loads(prof("export", "--format", "speedscope").stdout)["profiles"]
    assert (profile["unit"], profile["weights"]) == ("none", [1])


@needs_pprof
def test_pprof_shows_what_report_does(build, cgroups):
    group = cgroups.make("web")
    program = build("inlined.cpp", "-Wl,--build-id=0x0123456789abcdef")
    prof("record", "-e", "cpu-clock:u", "--all-cgroups", "--", *cgroups.inside(group, program, "0.2"))
    prof("export", "--format", "pprof", "-o", "out.pb.gz", "--no-inline", "--full-names")
    (event,) = report("--sort", "sym", "--no-inline")["events"]
    for key, flags in ("samples", ["-sample_index=samples"]), ("period", ["-unit=ns"]):
        total, functions = pprof_top(*flags)
        assert total == event[key]
        named = {row["sym"]: row[key] for row in event["rows"] if not row["sym"].startswith("0x")}
        assert {name: own for name, (own, _) in functions.items() if own and not name.startswith("[")} == named

    prof("export", "--format", "pprof", "-o", "out.pb.gz", "-S", "burn")
    (row,) = report("--sort", "tid", "-S", "burn")["events"][0]["rows"]
    labels = [f"-tagfocus=tid={row['tid']}", "-sample_index=samples"]
    total, lines = pprof_top("-lines", *labels)
    assert total == row["samples"] == sum(own for own, _ in lines.values())
    source = (WORKLOADS / "inlined.cpp").read_text().splitlines()
    for function, mark in ("mix", "// HOT"), ("round", "// INNER"), ("burn", "// OUTER"):
        number = next(index for index, line in enumerate(source, 1) if line.endswith(mark))
        (under,) = [under for name, (_, under) in lines.items() if re.search(f"{function} .*cpp:{number}$", name)]
        assert under > 0.8 * total
    raw = pprof("-raw")
    assert f"cgroup:[/{group}] host:[{socket.gethostname()}] thread:[inlined]" in raw
    assert re.search(rf"Mappings\n1: \S+ {program} 0123456789abcdef \[FN\]\[FL\]\[LN\]\[IN\]", raw)


@needs_pprof
def test_events_are_kept_apart(build):
    prof("record", "-e", "cpu-clock:u,page-faults/period=1/u", "--", build("split.c"), "0.1")
    clock, faults = report()["events"]
    assert f"this is cpu-clock:u without {faults['name']}" in prof("export", "--format", "folded").stderr
    assert folded().total() == folded("-e", "cpu-clock").total() == clock["samples"]
    assert folded("-e", faults["name"]).total() == faults["samples"]
    prof("export", "--format", "pprof", "-o", "out.pb.gz")
    assert pprof_top("-unit=ns")[0] == clock["period"]
    assert pprof_top(f"-sample_index={faults['name']}")[0] == faults["period"]
    profiles = json.loads(prof("export", "--format", "speedscope").stdout)["profiles"]
    assert [(each["name"], each["unit"], sum(each["weights"])) for each in profiles] == [
        (clock["name"], "nanoseconds", clock["period"]), (faults["name"], "none", faults["period"])]


@pytest.fixture
def speedscope(build):
    """The export of a program with a hostile name."""
    name = os.fsdecode(b'./a;"\n\x1b\xff')
    shutil.copy(build("split.c"), name)
    prof("record", "-e", "cpu-clock:u", "-c", "1000000", "--", name, "0.1")
    return json.loads(prof("export", "--format", "speedscope").stdout)


@pytest.mark.skipif(not SCHEMA.exists(), reason="needs speedscope's schema: scripts/fetch-speedscope-schema")
def test_speedscopes_schema_accepts_the_export(speedscope):
    pytest.importorskip("jsonschema").validate(speedscope, json.loads(SCHEMA.read_text()))


def test_speedscope_has_the_folded_stacks(speedscope):
    names = [frame["name"].replace(";", r"\x3b") for frame in speedscope["shared"]["frames"]]
    (profile,) = speedscope["profiles"]
    stacks = {tuple(names[index] for index in stack): weight / 1e6
              for stack, weight in zip(profile["samples"], profile["weights"], strict=True)}
    assert stacks == folded()
    assert {stack[0] for stack in stacks} == {r'a\x3b"\x0a\x1b\xff'}


@needs_corpus
@pytest.mark.parametrize("form", ["folded", "pprof", "speedscope"])
def test_the_bytes_do_not_depend_on_the_number_of_cpus(form):
    command = ["export", "--format", form, "-i", CORPUS / "hybrid-callchain-6.18.data"]
    one = {min(os.sched_getaffinity(0))}
    alone = prof(*command, text=False, preexec_fn=lambda: os.sched_setaffinity(0, one)).stdout
    assert prof(*command, text=False).stdout == alone and len(alone) > 1000


@needs_perf
def test_each_sample_is_inside_the_slices_of_its_stack(build):
    shutil.copy(build("split.c"), os.fsdecode(b"a\x1b\xffb"))
    prof("record", "-F", "500", "-e", "cpu-clock:u", "--", os.fsdecode(b"./a\x1b\xffb"), "0.2")
    prof("export", "--format", "trace", "-o", "out")
    assert os.stat("out").st_mode & 0o777 == 0o600
    assert prof("export", "--format", "trace", text=False).stdout == Path("out").read_bytes()
    (track,) = read_timeline("out").values()
    assert track.name == track.process == r"a\x1b\xffb"
    compared = 0
    for sample in perf("script", "-F", "time,ip,sym", "--ns").stdout.strip().split("\n\n"):
        heading, *frames = sample.strip().splitlines()
        time, stack = int(heading.strip(" :").replace(".", "")), [frame.split()[1] for frame in reversed(frames)]
        drawn = max((each.stack for each in track.slices if each.start <= time < each.end), key=len)
        if stack[-1] == "burn":
            assert drawn[drawn.index("main"):] == tuple(stack[stack.index("main"):])
            compared += 1
    assert compared > 20


def test_a_sleep_is_not_drawn_as_work(build):
    prof("record", "-e", "cpu-clock:u", "-c", "1000000", "--", "sh", "-c",
         "burn() { i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; }; burn; sleep 0.2; burn")
    prof("export", "--format", "trace", "-c", "sh", "-o", "out")
    track = max(read_timeline("out").values(), key=lambda each: len(each.slices))
    outermost = [each for each in track.slices if len(each.stack) == 1]
    assert max(after.start - before.end for before, after in zip(outermost, outermost[1:])) > 190e6


@pytest.mark.parametrize("flags, status, words", [
    ([], 2, "the formats are: folded, pprof, speedscope, perf, trace"),
    (["--format", "svg"], 2, "no format 'svg'"),
    (["--format", "pprof", "-e", "cycles", "-o", "out"], 2, "its events are: page-faults:u"),
    (["--format", "perf", "-e", "page-faults", "-o", "out"], 2, "takes no filters"),
    (["--format", "pprof", "--period", "-o", "out"], 2, "is for the format folded"),
    (["--format", "trace", "-S", "main"], 2, "takes no --dsos, --symbols"),
    (["--format", "trace", "-o", "./perf.data"], 2, "is the recording itself"),
    (["--format", "trace", "-o", "out"], 1, "record with -F"),
])
def test_refusals_leave_files_alone(flags, status, words):
    prof("record", "-e", "page-faults:u", "-c", "1", "--", "true")
    before = Path("perf.data").read_bytes()
    assert words in prof("export", *flags, status=status).stderr
    assert Path("perf.data").read_bytes() == before and not Path("out").exists()


@needs_perf
def test_the_plain_copy_has_the_same_samples(build):
    prof("record", "-e", "cpu-clock", "--", build("split.c"), "0.2")
    prof("export", "--format", "perf", "-o", "plain.data")
    assert "COMPRESSED" in perf("report", "--stats").stdout
    assert "COMPRESSED" not in perf("report", "--stats", "-i", "plain.data").stdout
    assert perf("script", "-i", "plain.data").stdout == perf("script").stdout != ""
    assert prof("report", "--json", "-i", "plain.data").stdout == prof("report", "--json").stdout


@needs_perf
@needs_corpus
@pytest.mark.parametrize("name", [
    "group-lost-samples-4.4", "intel-pt-4.14", "pipe-tracepoint-4.9", "pipe-zstd2-dwarf-6.16", "lbr-4.14",
    "aarch64-dwarf-simpleperf"])
def test_copies_of_other_writers_files_in_both_layouts(name):
    def summary(path):
        stats = report("--stats", "-i", path)
        return stats["samples"], stats["lost"], stats["aux_bytes"], report("-i", path)["events"]

    original = summary(CORPUS / f"{name}.data")
    prof("export", "--format", "perf", "-i", CORPUS / f"{name}.data", "-o", "file")
    Path("pipe").write_bytes(prof("export", "--format", "perf", "-i", "file", text=False).stdout)
    assert summary("file") == summary("pipe") == original
    for path in "file", "-":
        # With --no-itrace, perf would not step over a trace in a pipe.
        printed = perf("script", "-i", path, "-G", "-F", "tid", "--itrace=e", text=False,
                       input=Path("pipe").read_bytes()).stdout
        assert sum(line.strip().isdigit() for line in printed.splitlines()) == original[0]


def test_a_copy_keeps_the_losses_that_another_recorder_gave_its_dummy_event():
    """perf's dummy shares a ring with its samples."""
    def record(kind, body):
        return struct.pack("<IHH", kind, 0, 8 + len(body)) + body

    attr = struct.pack("<IIQQQQQ", 1, 128, 9, 1, 1 << 16, 0, 1 << 18).ljust(128, b"\0")
    Path("perf.data").write_bytes(b"PERFILE2" + struct.pack("<Q", 16) + record(64, attr + struct.pack("<Q", 5)) +
                                  record(2, struct.pack("<QQQ", 5, 1234, 5)))
    assert "1,234 samples lost" in prof("export", "--format", "perf", "-o", "copy").stderr
    assert report("--stats", "-i", "copy")["lost"] == report("--stats")["lost"] == 1234
    assert "1,234 samples lost" in prof("export", "--format", "folded").stderr


@needs_perf
def test_a_copy_does_not_make_a_rebuilt_binary_look_old_enough(build):
    shutil.copy(build("split.c", "-Wl,--build-id=none"), "app")
    perf("record", "-o", "perf.data", "-e", "cpu-clock:u", "--", "./app", "0.1")
    prof("export", "--format", "perf", "-o", "before")
    assert "burn" in samples_by("sym", "-i", "before")
    rebuilt_ns = os.stat("perf.data").st_mtime_ns + 1_000_000
    Path("app").write_bytes(Path("app").read_bytes().replace(b"burn", b"fake"))
    os.utime("app", ns=(rebuilt_ns, rebuilt_ns))
    prof("export", "--format", "perf", "-o", "after")
    for copy in "before", "after":
        assert samples_by("sym", "-i", copy) == samples_by("sym")
    assert "fake" not in samples_by("sym")
