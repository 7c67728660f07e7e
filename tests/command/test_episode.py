"""What a capture says of its trigger and of memory. Real memory pressure is tested in a guest, under tests/vm."""
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from conftest import Cgroups
from harness import let_run, needs_root, prof, report
from test_flight import Recorder

MB = 1 << 20
GROWER = """
import sys
open("/proc/self/comm", "w").write(sys.argv[1])
held = []
for line in sys.stdin:
    held.append(b"x" * (int(line) << 20))
    print(flush=True)
"""


def grow(process, megabytes):
    print(megabytes, file=process.stdin, flush=True)
    process.stdout.readline()


def grower(spawn, name, megabytes):
    process = spawn(sys.executable, "-c", GROWER, name, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    grow(process, megabytes)
    return process


def test_a_capture_says_who_grew_and_who_went(spawn):
    hog, victim = grower(spawn, "hog\x1b[2J) x", 16), grower(spawn, "victim", 96)
    started_ns = time.time_ns()
    recorder = Recorder(spawn, "-p", hog.pid, "--before", 600, "--after", 0.1)
    grow(hog, 96)
    newborn = grower(spawn, "newborn", 64)
    victim.kill()
    victim.wait()
    path = recorder.capture()

    result = report("-i", path)
    assert result["trigger"]["name"] == "signal" and started_ns < result["trigger"]["unix_ns"] < time.time_ns()
    memory = result["memory"]
    processes = {process["pid"]: process for process in memory["processes"]}
    assert processes[hog.pid]["comm"] == "hog\x1b[2J) x" and not processes[hog.pid]["new"]
    assert processes[hog.pid]["growth"] == pytest.approx(96 * MB, rel=0.05)
    assert 112 * MB < processes[hog.pid]["anon"] < 128 * MB
    assert processes[newborn.pid]["new"] and processes[newborn.pid]["growth"] > 64 * MB
    assert processes[victim.pid]["gone"] and processes[victim.pid]["resident"] > 96 * MB
    assert memory["meminfo"]["MemTotal"] == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    assert memory["vmstat_change"]["pgfault"] > 0
    assert [zone["zone"] for zone in memory["buddyinfo"]] == re.findall(
        r"zone +(\S+)", Path("/proc/buddyinfo").read_text())

    text = prof("report", "-i", path).stdout
    assert text.startswith("# Trigger: signal") and text.index("# Stalled:") < text.index("# Quality:")
    assert "Trigger" not in prof("report", "-q", "-i", path).stdout
    header = prof("report", "--header-only", "-i", path).stdout
    assert f"hog\\x1b[2J) x (pid {hog.pid}) +9" in header and "\x1b" not in text + header
    assert all(f"# {part} " in header for part in ["meminfo", "vmstat", "buddyinfo"])


@pytest.fixture
def memory_cgroup():
    """Its name and directory. In cgroup v1 it is a new one below the tests' own, which cgroup2 does not allow."""
    own = re.search(r"^\d+:memory:(.*)|^0::(.*)", Path("/proc/self/cgroup").read_text(), re.M)
    path = own[1] or own[2]
    directory = Path(f"/sys/fs/cgroup{'/memory' if own[1] else ''}{path}")
    if own[1] and os.access(directory, os.W_OK):
        made = Cgroups(directory)
        yield os.path.join(path, made.top.name), made.top
        made.remove()
    elif path != "/" and (directory / "memory.current").exists():
        yield path, directory
    else:
        pytest.skip("needs a memory cgroup")


@needs_root
def test_the_memory_cgroup_that_grew_is_listed(memory_cgroup, spawn):
    path, directory = memory_cgroup
    hog = grower(spawn, "hog", 1)
    (directory / "cgroup.procs").write_text(str(hog.pid))
    recorder = Recorder(spawn, "-p", hog.pid, "--before", 600, "--after", 0.1)
    grow(hog, 100)
    cgroups = {cgroup["path"]: cgroup for cgroup in report("-i", recorder.capture())["memory"]["cgroups"]}
    assert cgroups[path]["usage"] >= cgroups[path]["anon"] > 96 * MB


def test_before_and_after_divide_the_samples_at_the_trigger(build, spawn):
    busy = spawn(build("split.c"), 60)
    recorder = Recorder(spawn, "-p", busy.pid, "-F", 999, "--after", 0.5)
    let_run(busy, 0.2)
    path = recorder.capture()

    def times(*flags):
        lines = prof("script", "-i", path, "-G", "--ns", "-F", "time", *flags).stdout.split()
        return [int(line.rstrip(":").replace(".", "")) for line in lines]

    before, after = times("--time", "before"), times("--time", "after")
    assert before + after == times()
    assert max(before) < report("-i", path)["trigger"]["time_ns"] <= min(after)
    for side, samples in [("before", before), ("after", after)]:
        assert report("-i", path, "--time", side)["events"][0]["samples"] == len(samples)


def test_an_ordinary_recording_has_no_sides():
    prof("record", "-e", "cpu-clock", "true")
    assert not {"trigger", "memory"} & set(report())
    for command in ["report", "script"]:
        result = prof(command, "--time", "before", status=None)
        assert result.returncode != 0 and "perf.data has no trigger" in result.stderr and not result.stdout
