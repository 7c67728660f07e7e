"""What `prof agent` records: its intervals, their names and losses, and captures beside them."""
import os
import re
import resource
import shutil
import signal
import struct
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from format_reader import Recording, records
from harness import (PROF, cpu_seconds, freeze, let_run, needs_perf, needs_root, perf_samples_by, prof, report,
                     samples_by, wait_until)

EVERY_NS = 500_000_000


class Interval(Recording):
    def __init__(self, path):
        self.path = path
        super().__init__(path.read_bytes())
        self.lost = sum(struct.unpack_from("<QQ", body)[1] for block in self.blocks
                        for kind, _, body in records(block.records) if kind == 2)

    def attach(self, kind, fields, data):
        super().attach(kind, fields, data)
        if kind != 1:
            return
        features = dict(fields.items(lambda: (fields.number(), fields.text())))
        self.wall_ns = struct.unpack_from("<Q", features[29], 8)[0]
        fields.number(), fields.number()
        warnings = fields.items(lambda: (fields.text(), fields.text()))
        for _ in range(6):
            fields.number()
        for _ in warnings:
            fields.number(), fields.items(lambda: (fields.number(), fields.text()))
        assert fields.number() == 1
        self.first_ns, self.last_ns = fields.number(), fields.number()

    def times(self):
        lines = prof("script", "-i", self.path, "-G", "--ns", "-F", "time").stdout.split() if self.samples else []
        return [int(line.rstrip(":").replace(".", "")) for line in lines]


def paths():
    return sorted(Path("history").glob("prof-*.data"), key=lambda path: int(path.stem.rsplit("-", 1)[1]))


def intervals():
    return [Interval(path) for path in paths()]


def wait_for_more_files(count):
    wanted = len(paths()) + count
    wait_until(lambda: len(paths()) >= wanted)


class Agent:
    def __init__(self, spawn, *flags, every="500ms", **options):
        os.mkdir("history", 0o700)
        self.process = spawn(PROF, "agent", "--dir", "history", "--every", every, "--min-free", 0, *flags,
                             stderr=subprocess.PIPE, text=True, **options)
        wait_until(lambda: paths() or self.process.poll() is not None)

    def wait_for(self, pattern):
        for line in self.process.stderr:
            if match := re.search(pattern, line):
                return match
        raise AssertionError(f"it exited {self.process.wait()} without saying {pattern}")

    def stop(self, status=0):
        self.process.terminate()
        said = self.process.stderr.read()
        assert self.process.wait() == status, said
        return said


def on_one_cpu(process):
    os.sched_setaffinity(process.pid, [min(os.sched_getaffinity(0))])
    return process


def assert_abutting(found):
    assert all(interval.complete for interval in found)
    assert [later.first_ns for later in found[1:]] == [earlier.last_ns + 1 for earlier in found[:-1]]


@needs_perf
def test_intervals_abut_and_each_has_its_own_samples_and_names(build):
    shutil.copy(build("split.c"), "early")
    shutil.copy(build("split.c"), "late")
    os.mkdir("history", 0o700)
    prof("agent", "--dir", "history", "--every", "500ms", "--min-free", 0, "-F", 499, "--",
         "sh", "-c", "./early 0.6; rm early; ./late 1.1; rm late")
    found = intervals()
    assert len(found) >= 4
    assert_abutting(found)
    assert all(interval.wall_ns % EVERY_NS == 0 for interval in found[1:])
    assert all(interval.last_ns + 1 - interval.first_ns == EVERY_NS for interval in found[1:-1])

    comms = Counter()
    sampled = [interval for interval in found if interval.samples]
    for interval in sampled:
        assert all(interval.first_ns <= time <= interval.last_ns for time in interval.times())
        comms += samples_by("comm", "-i", interval.path)
    assert comms["early"] == pytest.approx(0.6 * 499, rel=0.25) and comms["late"] == pytest.approx(1.1 * 499, rel=0.25)

    last = [interval for interval in sampled if interval.rows()["cpu-clock", "burn"]][-1]
    assert "main;" in prof("report", "-i", last.path, "-g", "folded,0,caller").stdout
    assert perf_samples_by("comm", "-i", last.path) == samples_by("comm", "-i", last.path)
    files = [path for *_, path in last.maps] + [path for _, path in last.names]
    assert not any(path.endswith(b"/early") for path in files)


def test_a_killed_agent_leaves_samples_with_their_names(build, spawn):
    shutil.copy(build("split.c"), "departed")
    workload = spawn("./departed", 60)
    agent = Agent(spawn, "-p", workload.pid, "-F", 199, every="1h")
    wait_until(lambda: any(len(interval.samples) > 20 for interval in intervals()))
    agent.process.kill()
    agent.process.wait()
    workload.kill()
    os.remove("departed")
    fullest = max(intervals(), key=lambda interval: len(interval.samples))
    assert samples_by("sym", "-i", fullest.path, status=None).most_common(1)[0][0] == "burn"


def test_a_process_whose_main_thread_sleeps_has_its_name(spawn):
    program = """import threading
def work():
    open("/proc/thread-self/comm", "w").write("worker")
    open("started", "w").close()
    while True: pass
open("/proc/self/comm", "w").write("service")
threading.Thread(target=work).start()
"""
    workload = spawn("/usr/bin/python3", "-c", program)
    wait_until(Path("started").exists)
    agent = Agent(spawn, "-p", workload.pid, "-F", 199)
    wait_until(lambda: any(interval.samples for interval in intervals()))
    agent.stop()
    last = [interval for interval in intervals() if interval.samples][-1]
    assert f"service:{workload.pid}/{workload.pid}" in prof("script", "-i", last.path, "--show-task-events").stdout


@pytest.mark.unsanitized
def test_a_step_of_the_clock_starts_an_interval(build, spawn):
    library = build("shifted_clock.c", "-shared", "-fPIC")
    Agent(spawn, "-p", spawn("sleep", 60).pid, every="1h", env={**os.environ, "LD_PRELOAD": str(library)})
    Path("shifted").touch()

    def wall_ahead():
        return [interval.wall_ns - interval.first_ns for interval in intervals()]

    wait_until(lambda: len(set(wall_ahead())) == 2)
    assert (wall_ahead()[0] - wall_ahead()[-1]) / 1e9 == pytest.approx(3600, abs=0.01)
    *_, before, after = intervals()
    assert before.complete and after.first_ns == before.last_ns + 1


def test_failed_writes_cost_only_their_intervals(build, spawn):
    agent = Agent(spawn, "-p", spawn(build("split.c"), 60).pid, "-F", 199)
    usual = resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (100, usual[1]))
    agent.wait_for("cannot write history/prof-.*too large")
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, usual)
    agent.wait_for(r"writing again, after losing \d+ interval")
    wait_for_more_files(1)
    agent.stop(status=1)
    assert_abutting(intervals()[-2:])
    assert not Path("history/.interval.new").exists()


def test_a_loss_is_in_the_intervals_where_it_happened(build, spawn):
    workload = on_one_cpu(spawn(build("split.c"), 60))
    agent = Agent(spawn, "-p", workload.pid, "-F", 199, "-m", 64, every="200ms")
    wait_until(lambda: any(interval.samples for interval in intervals()))
    freeze(agent.process)
    let_run(workload, 0.8)
    agent.process.send_signal(signal.SIGCONT)
    let_run(workload, 0.2)
    agent.stop()
    found = intervals()
    assert_abutting(found)
    assert sum(interval.lost > 0 for interval in found) >= 3


@needs_root
def test_idle_cpus_leave_no_samples():
    os.mkdir("history", 0o700)
    prof("agent", "--dir", "history", "--min-free", 0, "-F", 199, "--call-graph", "fp", "--duration", 0.3)
    for interval in intervals():
        if interval.samples:
            stacks = prof("export", "-i", interval.path, "--format", "folded", "-o", "-").stdout.splitlines()
            assert [stack for stack in stacks if "do_idle" in stack and not re.search("softirq|irq_event", stack)] == []


def test_a_capture_is_detailed_while_the_intervals_keep_their_rate(build, spawn):
    workload = on_one_cpu(spawn(build("split.c"), 60))
    agent = Agent(spawn, "-p", workload.pid, "--trigger", "signal", "--before", 60, "--after", 0, "--max-captures", 1,
                  every="1h")
    agent.wait_for("armed")
    began = cpu_seconds(workload.pid)
    let_run(workload, 1)
    freeze(workload)
    seconds = cpu_seconds(workload.pid) - began
    agent.process.send_signal(signal.SIGUSR2)
    capture = agent.wait_for(r"wrote (history/captures/\S+):")[1]
    agent.process.send_signal(signal.SIGUSR2)
    agent.wait_for("no more captures")
    agent.stop()

    detailed, = report("-i", capture)["events"]
    kept = [report("-i", interval.path)["events"][0] for interval in intervals() if interval.samples]
    assert detailed["samples"] > 0.6 * 99 * seconds
    assert sum(event["samples"] for event in kept) == pytest.approx(detailed["samples"] * 19 / 99, abs=1.5)
    assert all(event["period"] / event["samples"] == pytest.approx(1e9 / 19, rel=1e-4) for event in kept)
