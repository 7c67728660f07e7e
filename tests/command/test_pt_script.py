"""prof script and prof export on Intel PT traces, beside stock perf."""
import os
import re
from collections import Counter
from pathlib import Path

import pytest

from harness import CORPUS, needs_corpus, needs_perf, perf, prof
from perfetto_trace import read_timeline
from simulated_pmu import Scenario, Simulator, intel_pt, needs_simulator, stepped

pytestmark = needs_perf
REAL = CORPUS / "intel-pt-4.14.data"


def packets(text):
    return re.findall(r"^(?:\.  [0-9a-f]{8}: |\. \.\.\. Intel |  [A-Z][\w :.-]{18} ).*", text, re.M)


@needs_corpus
def test_dump_of_a_real_trace():
    ours = packets(prof("script", "-D", "-i", REAL).stdout)
    assert ours == packets(perf("script", "-D", "-i", REAL).stdout) and len(ours) > 80_000


@needs_corpus
def test_dump_of_rare_and_broken_packets():
    psb = "0282" * 8
    rare = bytes.fromhex(
        f"{psb} 0223 9900 9902 9905 9921 9922 02a3ff00ff000100 0283 02f3 02c8123456789a 02c3880102030405060708 0262"
        "02e2 02c22100000001000000 02228021 02220821 02a22102000000 021278563412 02b20102030405060708 0b ff02 01 0d 1d"
        "8d010203040506 cd0102030405060708 6d0102030405f6 0243013400000000 0273ffff00ff01 59ff 05 06 02 ff04 ad 06")
    data = bytearray(REAL.read_bytes())
    start = data.index(bytes.fromhex(psb))
    data[start:start + len(rare)] = rare
    Path("perf.data").write_bytes(data)
    ours = packets(prof("script", "-D").stdout)
    assert ours == packets(perf("script", "-D").stdout) and sum("Bad packet" in line for line in ours) >= 3


def record(directory, play, terms="ptw,fup_on_ptw", scope=()):
    os.chdir(directory)
    scenario = Scenario(stepped())
    play(scenario)
    machine = Simulator(scenario, intel_pt())
    machine.prof("record", "-e", f"intel_pt/{terms}/u", *scope, "--snapshot", "--", *machine.command)
    return machine


@pytest.fixture(scope="module")
def migrating(tmp_path_factory):
    directory = tmp_path_factory.mktemp("migrating")
    return record(directory, Scenario.migrate).tids, directory / "perf.data"


@pytest.fixture(scope="module")
def staying(tmp_path_factory):
    """One thread on one CPU, up to its first longjmp. perf forgets a thread's depth at either."""
    steps = stepped().threads[0]
    libc = next(each for each in stepped().mappings if "libc.so" in each.path)
    last = next(index for index, step in enumerate(steps) if libc.start <= step.target < libc.end)
    directory = tmp_path_factory.mktemp("staying")
    return record(directory, lambda scenario: scenario.run(last=last)).tids, directory / "perf.data"


def comparable(text):
    """Each thread's lines without their times, and those times."""
    text = re.sub(r"(?m)^.* (psb offs|cbr): .*\n", "", text)
    # perf prefers other aliases of libc's functions, and takes the head of the PLT for the end of _init.
    text = re.sub(r" \S+(?= \(\S*/(libc\.so|ld-linux))", "", text)
    text = re.sub(r"(\.plt|_init)(\+0x\w+)? ", "", text)
    lines = sorted(text.splitlines(), key=lambda line: re.search(r"\d+|$", line)[0])
    time = re.compile(r"\b\d+\.\d+(?=:)")
    return ([time.sub(lambda found: "t" * len(found[0]), line) for line in lines],
            [float(found) for line in lines for found in time.findall(line)])


def check_beside_perf(*flags):
    lines, times = comparable(prof("script", *flags).stdout)
    their_lines, their_times = comparable(perf("script", *flags).stdout)
    assert lines and lines == their_lines
    # Between timing packets, perf adds an estimate to the time at which tracing starts again.
    assert max((abs(ours - theirs) for ours, theirs in zip(times, their_times)), default=0) <= 3e-6


@needs_simulator
@pytest.mark.unsanitized
@pytest.mark.parametrize("flags", [
    "",
    "--itrace=b",
    "--itrace=c",
    "--itrace=r",
    "--itrace=w",
    "--itrace=i1i",
    "--itrace=b -F +flags",
    "--itrace=b -F +pid,+misc",
    "--itrace=b -F pid,tid,cpu,time,ip,addr,flags --ns",
    "--itrace=b -S fibonacci",
    "--itrace=b --dsos libstepped.so",
    "--itrace=b -C 1",
])
def test_text_is_perfs(migrating, flags):
    check_beside_perf("-i", migrating[1], *flags.split())


@needs_simulator
@pytest.mark.parametrize("flags", [
    "--call-trace",
    "--call-ret-trace",
    "--itrace=b -F +callindent,+addr",
    "--itrace=i1ig8 -F tid,ip,sym,dso",
])
def test_depths_and_stacks_are_perfs(staying, flags):
    check_beside_perf("-i", staying[1], *flags.split())


@needs_simulator
def test_a_trace_without_times(work):
    tid = record(work, lambda scenario: scenario.run(last=100), "tsc=0", ["--per-thread"]).tids[0]
    check_beside_perf()
    assert "no timestamps" in prof("export", "--format", "trace", "-o", "out").stderr
    assert read_timeline("out")[tid].slices[0].end == sum(step.count for step in stepped().threads[0][:100])


@needs_simulator
def test_lines_go_among_the_records_by_time(migrating):
    text = prof("script", "-i", migrating[1], "--itrace=b", "--show-switch-events", "-F", "time,ip", "--ns").stdout
    times = [int(line.split(":")[0].replace(".", "")) for line in text.splitlines()]
    assert times == sorted(times) and 10 < text.count("PERF_RECORD_SWITCH") < len(times) / 2


@needs_corpus
def test_a_real_trace_goes_among_its_samples():
    alone = prof("script", "-i", REAL, "--no-itrace", "-F", "time,event,ip", "--ns").stdout.split()
    text = prof("script", "-i", REAL, "--itrace=be", "-F", "time,event,ip", "--ns").stdout
    assert " ".join(line for line in text.splitlines() if "cycles:" in line).split() == alone
    times = re.findall(r"641\.\d{9}", text)
    assert times == sorted(times) and "branches:" in text and "code 5: Failed to get instruction" in text


@needs_simulator
def test_the_timeline_has_each_call(migrating):
    tids, path = migrating
    prof("export", "--format", "trace", "-i", path, "-o", "out")
    tracks = read_timeline("out")
    assert sorted(tracks) == sorted(tids)
    for tid in tids:
        text = perf("script", "-i", path, "--tid", tid, "--itrace=b", "-F", "flags,addr,sym,dso").stdout
        calls = Counter(re.findall(r"call +=> +\w+ (\w+) \(.*/(?:program|libstepped.so)\)", text))
        drawn = Counter(each.stack[-1] for each in tracks[tid].slices)
        assert drawn["fibonacci"] == calls["fibonacci"] > 10 and not calls - drawn
    prof("export", "--format", "trace", "-i", path, "-o", "out", "--tid", tids[1])
    assert {tid: track.slices for tid, track in read_timeline("out").items()} == {tids[1]: tracks[tids[1]].slices}


@needs_simulator
def test_an_overflow_is_marked_and_no_slice_spans_it(work):
    def play(scenario):
        scenario.run(last=200)
        scenario.overflow()
        scenario.run(first=300)

    tid = record(work, play).tids[0]
    assert re.search(rf"tid {tid} ip \w+ code 7: Overflow packet", prof("script", "--itrace=e").stdout)
    assert "overflow" in prof("export", "--format", "trace", "-o", "out").stderr
    track = read_timeline("out")[tid]
    ((name, time),) = track.marks
    assert "overflow" in name
    assert any(each.start < time for each in track.slices) and any(each.end > time for each in track.slices)
    assert not any(each.start < time < each.end for each in track.slices)
