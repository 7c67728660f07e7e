"""prof export, on sampled recordings. test_pt_script.py has the timelines of traces."""
import os
import shutil
from pathlib import Path

import pytest

from harness import needs_perf, perf, prof
from perfetto_trace import read_timeline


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
    ([], 2, "the formats are: perf, trace"),
    (["--format", "svg"], 2, "no format 'svg'"),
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
