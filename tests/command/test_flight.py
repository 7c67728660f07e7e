"""The flight recorder, fired by SIGUSR2. Memory pressure is tested in a guest, under tests/vm."""
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import (PROF, let_run, needs_perf, needs_root, perf_samples_by, prof, report, run, samples_by,
                     wait_until)


class Recorder:
    def __init__(self, spawn, *flags, prefix=()):
        self.process = spawn(*prefix, PROF, "record", "-e", "cpu-clock", "--trigger", "signal", *flags,
                             stderr=subprocess.PIPE, text=True)
        self.wait_for("armed")

    def wait_for(self, pattern):
        for line in self.process.stderr:
            if match := re.search(pattern, line):
                return match
        raise AssertionError(f"it exited {self.process.wait()} without saying {pattern}")

    def fire(self):
        self.process.send_signal(signal.SIGUSR2)
        self.wait_for("signal fired")

    def capture(self):
        self.fire()
        return self.wait_for(r"wrote (\S+):")[1]


@needs_root
@needs_perf
def test_a_capture_has_old_and_dead_processes_with_their_stacks(build, spawn):
    shutil.copy(build("split.c"), "elder")
    shutil.copy(build("split.c"), "departed")
    elder = spawn("./elder", 60)
    recorder = Recorder(spawn, "-a", "-F", 499, "--before", 60, "--after", 0.2, "-o", "stem")
    run("./departed", 0.3)
    os.remove("departed")
    let_run(elder, 1.5)
    assert os.listdir() == ["elder"]

    path = recorder.capture()
    assert re.fullmatch(r"stem\.\d{8}T\d{6}\.\d{3}Z", path) and sorted(os.listdir()) == ["elder", path]
    assert report("-i", path)["complete"]
    comms = samples_by("comm", "-i", path)
    assert comms["departed"] == pytest.approx(150, rel=0.25) and comms["elder"] > 600
    for comm in ["elder", "departed"]:
        text = prof("report", "-i", path, "--comms", comm, "-g", "folded,0,caller").stdout
        assert "main;heavy;burn" in text and "main;light;burn" in text
    assert perf_samples_by("comm", "-i", path)["departed"] == comms["departed"]
    assert "the recorder had not been running for longer" in prof("report", "-i", path).stdout


def span_of(path):
    times = [float(word.rstrip(":")) for word in prof("script", "-i", path, "-G", "-F", "time").stdout.split()]
    return min(times), max(times)


def test_a_capture_covers_before_and_after_and_no_more(build, spawn):
    workload = spawn(build("split.c"), 60)
    recorder = Recorder(spawn, "-p", workload.pid, "-F", 999, "--before", 0.6, "--after", 0.5)
    let_run(workload, 1)
    earliest = time.monotonic()
    recorder.fire()
    latest = time.monotonic()
    path = recorder.wait_for(r"wrote (\S+):")[1]
    first, last = span_of(path)
    trigger = report("-i", path)["trigger"]["time_ns"] / 1e9
    assert earliest < trigger < latest
    # The times are printed in whole microseconds.
    assert trigger - 0.600001 <= first < trigger < last <= trigger + 0.5
    assert "holds only" not in prof("report", "-i", path).stdout


def test_a_history_that_is_too_small_is_told_of(build, spawn):
    workload = spawn(build("split.c"), 60)
    recorder = Recorder(spawn, "-p", workload.pid, "-F", 4000, "--before", 600, "--after", 0, "--history", "256K")
    let_run(workload, 2.6)
    text = prof("report", "-i", recorder.capture()).stdout
    assert re.search(r"holds only [\d.]+ s of the 600 s before.*\n.*--history", text)


def test_a_history_that_overflows_after_the_trigger_keeps_its_moment(build, spawn):
    workload = spawn(build("split.c"), 60)
    recorder = Recorder(spawn, "-p", workload.pid, "-F", 4000, "--after", "1h", "--history", "256K")
    let_run(workload, 1)
    recorder.fire()
    let_run(workload, 1)
    recorder.process.terminate()
    path = recorder.wait_for(r"wrote (\S+):")[1]
    for side in ["before", "after"]:
        assert samples_by("sym", "-i", path, "--time", side)["burn"] > 50
    assert re.search(r"after its trigger\n.*--history", prof("report", "-i", path).stdout)


@needs_root
def test_a_process_whose_threads_came_and_went_keeps_its_names_after_death(spawn):
    recorder = Recorder(spawn, "-a", "-F", 499, "--before", 2, "--after", 0)
    script = ("import threading, time\nend = time.monotonic() + 6.5\nwhile time.monotonic() < end:\n"
              "    threading.Thread(target=sum, args=[range(300000)]).start(); time.sleep(0.05)")
    churner = spawn(sys.executable, "-c", script)
    churner.wait()
    time.sleep(0.9)  # two rounds of forgetting
    binaries = samples_by("dso", "-i", recorder.capture(), "--pid", churner.pid, "--runtime-frames")
    assert binaries[Path(sys.executable).resolve().name] > 5 and binaries["[unknown]"] == 0


def test_a_hit_as_the_run_ends_is_captured_and_a_stray_signal_is_harmless():
    signal_and_exit = ["sh", "-c", "kill -STOP $PPID; kill -USR2 $PPID; (sleep 0.1; kill -CONT $PPID) &"]
    assert "wrote 1 capture" in prof("record", "--trigger", "signal", "sh", "-c", 'sleep 0.3; exec "$@"', "sh",
                                     *signal_and_exit).stderr
    if os.geteuid() == 0:
        script = "kill -USR2 $PPID; until grep -q ignored said; do kill -0 $PPID || exit; sleep 0.02; done"
        with open("said", "w") as said:
            prof("record", "--trigger", "oom", "sh", "-c", script, stderr=said)
        stray = Path("said").read_text()
        assert "ignored without --trigger signal" in stray and "wrote 0 captures" in stray


def test_the_cooldown_holds_and_stopping_writes_what_has_fired(spawn):
    recorder = Recorder(spawn, "-p", os.getpid(), "--after", 0)
    recorder.capture()
    recorder.process.send_signal(signal.SIGUSR2)
    recorder.wait_for("ignored until the cooldown")
    assert len(os.listdir()) == 1

    other = Recorder(spawn, "-p", os.getpid(), "--after", "1h", "-o", "cut")
    other.fire()
    other.process.terminate()
    assert "of the 3600 s after its trigger" in prof("report", "-i", other.wait_for(r"wrote (\S+):")[1]).stdout


def test_captures_are_counted_pruned_and_handed_on(spawn):
    stem = "a b;$(touch hacked)"
    Path(f"{stem}.20200101T000000.000Z").write_text("another run's")
    recorder = Recorder(spawn, "-p", os.getpid(), "--after", 0, "--cooldown", 0, "-o", stem, "--max-captures", 3,
                        "--keep", 2, "--on-capture", "ls >>seen")
    paths = []
    for count in range(1, 4):
        recorder.fire()
        paths.append(recorder.wait_for(r"wrote (.+Z):")[1])
        wait_until(lambda: Path("seen").exists() and len(Path("seen").read_text().splitlines()) == count)
    assert recorder.process.wait(timeout=60) == 0
    assert Path("seen").read_text().splitlines() == paths
    assert sorted(os.listdir()) == [f"{stem}.20200101T000000.000Z", *paths[1:], "seen"]


def on_small_disk(spawn, *flags):
    """A recorder that writes to a disk of 512 KB, and that disk's path."""
    os.mkdir("small")
    prefix = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs -o size=512k none small && exec "$@"', "sh"]
    recorder = Recorder(spawn, "-p", os.getpid(), "--after", 0, "--cooldown", 0, "-o", "small/x", *flags, prefix=prefix)
    return recorder, Path(f"/proc/{recorder.process.pid}/cwd/small")


@needs_root
def test_a_disk_that_others_have_filled_costs_one_capture_and_the_exit_status(spawn):
    recorder, disk = on_small_disk(spawn)
    (disk / "filler").write_bytes(bytes(464 << 10))
    recorder.fire()
    recorder.wait_for("cannot write small/x.*no space")
    assert os.listdir(disk) == ["filler"]
    (disk / "filler").unlink()
    assert report("-i", disk.parent / recorder.capture())["complete"]
    recorder.process.terminate()
    assert recorder.process.wait(60) == 1


@needs_root
@pytest.mark.parametrize("keep", [[], ["--keep", 1]], ids=["piling", "pruned"])
def test_captures_stop_short_of_a_full_disk(spawn, keep):
    recorder, disk = on_small_disk(spawn, "--max-captures", 2, *keep)
    (disk / "filler").write_bytes(bytes(460 << 10))  # which leaves just over a tenth
    recorder.capture()
    if keep:
        (disk / "filler").unlink()
        recorder.capture()
    else:
        recorder.wait_for("stopped before its captures fill the disk")
    assert recorder.process.wait(60) == (0 if keep else 1)


@needs_root
def test_recorders_that_fire_together_keep_a_capture_each(spawn):
    who = 5_000_000 + os.getpid()
    flags = ["-p", os.getpid(), "--trigger", f"syscalls:sys_enter_getpriority if who == {who}", "--after", 0]
    recorders = [Recorder(spawn, *flags) for _ in range(3)]
    with pytest.raises(ProcessLookupError):
        os.getpriority(os.PRIO_PROCESS, who)
    paths = [recorder.wait_for(r"wrote (\S+):")[1] for recorder in recorders]
    assert sorted(os.listdir()) == sorted(paths)


@needs_root
def test_a_binary_is_let_go_once_its_process_has_left_the_window(build, spawn):
    recorder = Recorder(spawn, "-a", "--before", 0.1)
    shutil.copy(build("split.c"), "passing")
    zombie = spawn("./passing", 60)

    def holds_it():
        listing = run("ls", "-l", f"/proc/{recorder.process.pid}/fd", status=None).stdout
        return str(Path("passing").resolve()) in listing

    wait_until(holds_it)
    zombie.kill()
    time.sleep(4.5)  # until its exit has left the window
    zombie.wait()
    wait_until(lambda: not holds_it())


@needs_root
@pytest.mark.unsanitized
def test_its_memory_is_locked(spawn):
    status = Path(f"/proc/{Recorder(spawn, '-p', os.getpid()).process.pid}/smaps_rollup").read_text()
    sizes = {name: int(size) for name, size in re.findall(r"^(\w+): +(\d+) kB", status, re.M)}
    assert sizes["Anonymous"] <= sizes["Locked"]


@pytest.mark.parametrize("flags, status, said", [
    ("--before 5", 2, "--before needs --trigger"), ("--trigger signal -o -", 2, "standard output"),
    ("--trigger signal -o missing/x", 1, "missing/x"), ("--trigger signal --keep 0", 2, "--keep"),
    ("--trigger signal --min-free 1000000G", 1, "no space to spare"),
    ("--trigger signal --history 1K", 2, "--history")])
def test_a_mistake_is_found_at_the_start(flags, status, said):
    assert said in prof("record", *flags.split(), "touch", "ran", status=status).stderr
    assert os.listdir() == []
