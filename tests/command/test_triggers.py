"""The flight recorder's triggers, on harmless sources. Memory pressure is tested in a guest, under tests/vm."""
import ctypes
import errno
import os
import re
import sys
from datetime import datetime
from pathlib import Path

import pytest

from harness import PROF, needs_root, prof, run, wait_until

CALL = "syscalls:sys_enter_getpriority"
WHO = 5_000_000 + os.getpid()  # above every pid, and this run's own
RECORD = [PROF, "record", "-a", "-e", "cpu-clock", "--after", 0]


def call(who):
    with pytest.raises(ProcessLookupError):
        os.getpriority(os.PRIO_PROCESS, who)


def caller(loop="if 1"):
    return [sys.executable, "-Sc", f"import os\n{loop}:\n try: os.getpriority(0, {WHO})\n except OSError: pass"]


def said(pattern, log="log"):
    wait_until(lambda: re.search(pattern, Path(log).read_text()))
    return re.search(pattern, Path(log).read_text())


@pytest.fixture
def recorder(spawn):
    def start(*flags, log="log", prefix=()):
        with open(log, "w") as file:
            process = spawn(*prefix, *RECORD, "-o", f"{log}-capture", *flags, stderr=file)
        said("armed", log)
        return process
    return start


@needs_root
@pytest.mark.parametrize("flags", [
    [f"{CALL} if who == {WHO}"],
    [f"syscalls:sys_enter_?etpriority/who >= {WHO}/", "--trigger-filter", f"who <= {WHO}"],
    [CALL, "--filter", f"who == {WHO}"]], ids=["if", "glob", "filter"])
def test_only_a_hit_that_passes_the_filter_fires(recorder, flags):
    process = recorder("--max-captures", 1, "--trigger", *flags)
    run(sys.executable, "-Sc", f"import os; os.getpriority(0, {WHO + 10_000_000})", status=1)
    call(WHO)
    assert process.wait(30) == 0
    comm = Path("/proc/self/comm").read_text().strip()
    said(rf"fired: {CALL} in {re.escape(comm)} \(pid {os.getpid()}\) on CPU \d")


@needs_root
def test_a_storm_gives_one_capture_per_cooldown(recorder, spawn):
    process = recorder("--trigger", f"{CALL} if who == {WHO}", "--cooldown", 0.7, "--max-captures", 3)
    spawn(*caller("while 1"))
    assert process.wait(60) == 0
    times = [datetime.strptime(path.name, "log-capture.%Y%m%dT%H%M%S.%fZ") for path in sorted(Path().glob("log-c*"))]
    assert len(times) == 3 and all((b - a).total_seconds() > 0.69 for a, b in zip(times, times[1:]))


def descriptors(process, target):
    return [int(path.name) for path in Path(f"/proc/{process.pid}/fd").iterdir() if target in os.path.realpath(path)]


def event_counts(process):
    """The kernel's count of each of its perf events."""
    pidfd_getfd = 438
    counts = []
    with open(os.pidfd_open(process.pid)) as pidfd:
        for number in descriptors(process, "[perf_event]"):
            copy = ctypes.CDLL(None, use_errno=True).syscall(pidfd_getfd, pidfd.fileno(), number, 0)
            if copy < 0 and ctypes.get_errno() in (errno.ENOSYS, errno.EPERM):
                pytest.skip("needs pidfd_getfd")
            counts.append(int.from_bytes(os.read(copy, 256)[:8], sys.byteorder))
            os.close(copy)
    return counts


@needs_root
def test_the_sources_are_off_during_the_cooldown(recorder, cgroups):
    name = cpu_pressure(cgroups, cgroups.make("mine"))
    process = recorder("-G", name, "--trigger", f"{CALL} if who == {WHO}", "--trigger", "psi:io:100%/10s")
    assert len(descriptors(process, "io.pressure")) == 1
    run(*cgroups.inside(name, *caller()))
    said("wrote")
    run(*cgroups.inside(name, *caller("for _ in range(50)")))
    # The large counts are cpu-clock's nanoseconds.
    assert sum(count for count in event_counts(process) if count < 1000) == 1
    assert descriptors(process, "io.pressure") == []


@needs_root
def test_a_tracepoint_is_confined_to_the_cgroup(recorder, cgroups, spawn):
    mine = cgroups.make("mine")
    recorder("-G", mine, "--trigger", f"{CALL} if who == {WHO}")
    call(WHO)
    inside = spawn(*cgroups.inside(mine, *caller()))
    assert re.search(rf"pid {inside.pid}\b", said("fired.*\n")[0])


@needs_root
def test_a_tracepoint_follows_a_cgroup_that_is_made_again(recorder, cgroups, spawn):
    mine, other = cgroups.make("mine"), cgroups.make("other")
    recorder("--for-each-cgroup", f"{mine},{other}", "--trigger", f"{CALL} if who == {WHO}")
    for name in [mine, other]:
        (cgroups.root / name).rmdir()
        said(f"trigger .*{name}' was removed")
    (cgroups.root / mine).mkdir()
    said("trigger .*mine' was made again")
    call(WHO)
    inside = spawn(*cgroups.inside(mine, *caller()))
    assert re.search(rf"pid {inside.pid}\b", said("fired.*\n")[0])


def cpu_pressure(cgroups, name):
    if not (cgroups.root / name / "cpu.pressure").exists():
        pytest.skip("needs perf events and PSI in cgroup2")
    return name


@needs_root
def test_pressure_fires_its_own_cgroup_and_follows_one_that_is_made_again(recorder, cgroups, spawn):
    busy, quiet = (cpu_pressure(cgroups, cgroups.make(name)) for name in ["busy", "quiet"])
    fired = recorder("-G", busy, "--trigger", "psi:cpu:5%", "--max-captures", 1)
    idle = recorder("-G", quiet, "--trigger", "psi:cpu:5%", "--max-captures", 1, log="quiet")

    def crowd_until_it_ends(name, process):
        loop = ["taskset", "-c", min(os.sched_getaffinity(0)), "sh", "-c", "while :; do :; done"]
        spinners = [spawn(*cgroups.inside(name, *loop)) for _ in range(2)]
        assert process.wait(60) == 0
        for spinner in spinners:
            spinner.kill()

    crowd_until_it_ends(busy, fired)
    said("busy/cpu.pressure with some tasks stalled for at least 100 ms in 2 s")
    (cgroups.root / quiet).rmdir()
    said("quiet has been removed", "quiet")
    (cgroups.root / quiet).mkdir()
    said("quiet has been made again, and its triggers", "quiet")
    assert "fired" not in Path("quiet").read_text()
    crowd_until_it_ends(quiet, idle)
    said("fired: .*quiet/cpu.pressure", "quiet")


@needs_root
def test_a_missing_source_is_named_and_the_rest_go_on(recorder):
    hide = ["unshare", "-m", "sh", "-c",
            'mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing && '
            'mount -t tmpfs none /sys/kernel/tracing/events/compaction && mount -t tmpfs none /proc/pressure && '
            'exec "$@"', "sh"]
    recorder("--trigger", "kmem_activity", "--trigger", "psi:io", prefix=hide)
    said("trigger kmem_activity: this kernel has no compaction:mm_compaction_begin")
    said("trigger psi:io: cannot watch /proc/pressure/io")
    errors = run(*hide, *RECORD, "--trigger", "psi:io", "--trigger", "sched:sched_swich", status=1).stderr
    assert all(part in errors for part in ["no trigger can fire", "CONFIG_PSI", "did you mean 'sched:sched_switch'"])


@needs_root
def test_a_filter_that_the_kernel_refuses_is_an_error():
    errors = run(*RECORD, "--trigger", "signal", "--trigger", f"{CALL} if nothing == 1", status=2).stderr
    assert "refuses the filter 'nothing == 1'" in errors


def test_a_filter_needs_a_tracepoint():
    assert "takes no filter" in prof("record", "--trigger", "oom", "--filter", "pid == 1", status=2).stderr
