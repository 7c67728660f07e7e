"""prof export --format trace on wall time, against prof report."""
from collections import Counter

import pytest

from harness import needs_root, prof, report
from perfetto_trace import read_timeline

pytestmark = needs_root


@pytest.fixture(scope="module")
def mix(build, tmp_path_factory):
    directory = tmp_path_factory.mktemp("timeline")
    prof("record", "--wall", "--", build("waits.c", "-fomit-frame-pointer"), "mix", 200, cwd=directory)
    return directory / "perf.data"


def timeline(*arguments):
    prof("export", "--format", "trace", "-o", "out", *arguments)
    return read_timeline("out")


def total(slices):
    return sum(each.end - each.start for each in slices)


@pytest.mark.parametrize("flags", [[], ["--state", "lock,runnable"], ["--state", "running"], ["--hide-idle"],
                                   ["--time", "10%-30%,60%-70%"], ["-C", "0"]])
def test_each_thread_has_the_time_of_the_report(mix, flags):
    expected = {row["tid"]: row["period"] for row in report("-i", mix, "-s", "tid", *flags)["events"][0]["rows"]}
    if not expected:
        assert flags[0] == "-C"
        return
    tracks = timeline("-i", mix, *flags)
    outermost = {tid: [each for each in track.slices if len(each.stack) == 1] for tid, track in tracks.items()}
    assert {tid: total(slices) for tid, slices in outermost.items()} == expected


def test_each_wait_has_its_state_under_its_stack(mix):
    marks = {"[lock]": "lock", "[sleep]": "sleep", "[waiting for a CPU]": "runnable"}
    tracks = timeline("-i", mix)
    waits = [(tid, each) for tid, track in tracks.items() for each in track.slices if each.stack[-1] in marks]
    drawn = Counter()
    for tid, each in waits:
        drawn[tid, marks[each.stack[-1]]] += each.end - each.start
    rows = report("-i", mix, "-s", "tid,state", "--state", ",".join(marks.values()))["events"][0]["rows"]
    assert drawn == {(row["tid"], row["state"]): row["period"] for row in rows}
    assert any(each.stack[-1] == "[lock]" and "take_lock" in each.stack for _, each in waits)


def test_a_function_chooses_its_waits_and_samples_name_running_time(mix):
    flags = ("-i", mix, "--children", "-S", "take_lock", "--state", "lock")
    slices = [each for track in timeline(*flags).values() for each in track.slices]
    assert total(each for each in slices if each.stack[-1] == "take_lock") == report(*flags)["events"][0]["period"] > 0
    hottest = next(row["sym"] for row in report("-i", mix, "-s", "sym", "--state", "running")["events"][0]["rows"]
                   if not row["sym"].startswith("["))
    assert any(each.stack[-1] == hottest for track in timeline("-i", mix).values() for each in track.slices)
