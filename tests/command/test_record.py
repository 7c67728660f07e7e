"""What prof record stores: the samples, their loss, and a file that survives."""
import json
import os
import pty
import re
import resource
import signal
import stat
import subprocess
import termios
from pathlib import Path

import pytest

from harness import (PROF, cpu_seconds, freeze, needs_breakpoints, needs_paranoid_2, needs_perf, needs_root, perf,
                     perf_samples_by, prof, prof_as_user, report, run, samples_by, wait_until)

FORMS = pytest.mark.parametrize("form", [[], ["--no-compress"]], ids=["compressed", "plain"])


def stats(*arguments, **options):
    return json.loads(prof("report", "--stats", "--json", *arguments, **options).stdout)


def samples_so_far():
    result = prof("report", "--stats", "--json", status=None)
    return json.loads(result.stdout)["samples"] if result.returncode == 3 else 0


def test_the_default_is_999_hz_with_call_chains_in_a_private_compressed_file(build):
    summary = prof("record", "-e", "cpu-clock", build("split.c"), 0.5).stderr
    event, = report()["events"]
    assert event["period"] / event["samples"] == pytest.approx(1e9 / 999, rel=1e-3)
    assert event["samples"] == pytest.approx(500, rel=0.2)
    assert re.search(rf"^prof: wrote perf.data: {event['samples']} samples in [\d.]+ s, [\d.]+ KB$", summary, re.M)
    assert "--heavy" in prof("report").stdout
    assert stat.S_IMODE(os.stat("perf.data").st_mode) == 0o600

    prof("record", "-e", "cpu-clock", "--no-compress", "-o", "plain.data", build("split.c"), 0.5)
    assert os.path.getsize("perf.data") < os.path.getsize("plain.data") / 2

    prof("record", "--call-graph", "none", "-g", build("split.c"), 0.1)
    assert "heavy\n" not in prof("report", "--symbols", "burn").stdout


@needs_perf
@FORMS
def test_stock_perf_finds_the_same_samples(form):
    prof("record", "-e", "cpu-clock", *form, "--", "perf", "bench", "sched", "messaging", "-g", 2, "-l", 100)
    assert report()["complete"]
    assert perf_samples_by("comm") == samples_by("comm")
    ours, theirs = samples_by("sym"), perf_samples_by("sym")
    assert ours.total() == theirs.total() > 20
    # The two choose differently among a function's aliases, and label code without a name in their own ways.
    named = sum(count for name, count in ours.items() if "0x" not in name)
    assert (ours & theirs).total() >= 0.85 * named > 0.5 * ours.total()


@needs_root
@needs_perf
def test_a_tracepoint_recording_opens_in_stock_perf(build):
    prof("record", "-e", "syscalls:sys_enter_getppid", build("counted.c"), "syscalls", 300)
    assert perf("script", "-G", "-F", "event").stdout.split() == ["syscalls:sys_enter_getppid:"] * 300


def watch_writes(program):
    address = re.search(r"^(\w+) B watched$", run("nm", program).stdout, re.M)[1]
    return f"mem:0x{address}:w:u"


@needs_breakpoints
def test_a_period_samples_every_nth_event(build):
    program = build("counted.c", "-no-pie")
    cpu = min(os.sched_getaffinity(0))
    prof("record", "-e", watch_writes(program), "-c", 100, "taskset", "-c", cpu, program, "writes", 5000)
    event, = report()["events"]
    assert (event["samples"], event["period"]) == (50, 5000)


@needs_breakpoints
@pytest.mark.parametrize("ending", ["at the very end", "in the middle"])
def test_kept_and_lost_add_up_to_what_the_kernel_produced(build, spawn, ending):
    program = build("counted.c", "-no-pie")
    burst = f"taskset -c {min(os.sched_getaffinity(0))} {program} writes 4000"
    after = burst if ending == "in the middle" else "true"
    recorder = spawn(PROF, "record", "-e", watch_writes(program), "--call-graph", "fp", "-m", 4, "sh", "-c",
                     f"echo ready; read x; {burst}; echo done; read x; {after}",
                     stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, bufsize=1)
    assert recorder.stdout.readline() == "ready\n"
    freeze(recorder)
    recorder.stdin.write("\n")
    assert recorder.stdout.readline() == "done\n"
    recorder.send_signal(signal.SIGCONT)
    messages = recorder.communicate("\n", timeout=60)[1]

    result = report()
    assert result["lost"] > 3000
    assert result["events"][0]["samples"] + result["lost"] == (8000 if after == burst else 4000)
    assert f"{result['lost']:,} samples lost" in messages
    assert f"{result['lost']:,} samples lost" in prof("report").stdout


@needs_root
def test_tasks_too_short_to_sample_are_told_of(build):
    warning = "of the CPU time has no samples"
    short_tasks = ["-e", "cpu-clock", "-F", 199, "sh", "-c", "seq 600 | xargs -n1 true"]
    assert warning not in prof("record", *short_tasks).stderr
    assert warning in prof("record", "--per-task", *short_tasks).stderr
    assert warning in prof("report").stdout
    assert warning not in prof("record", "--per-task", "-e", "cpu-clock", build("split.c"), 0.3).stderr


@FORMS
def test_a_killed_recording_keeps_all_but_the_last_second(build, spawn, form):
    workload = spawn(build("split.c"), 60)
    recorder = spawn(PROF, "record", "-e", "cpu-clock", "-p", workload.pid, *form, stderr=subprocess.DEVNULL)
    wait_until(samples_so_far)
    assert "still being recorded" in prof("report", status=3).stderr
    first_samples, first_cpu = samples_so_far(), cpu_seconds(workload.pid)
    wait_until(lambda: cpu_seconds(workload.pid) > first_cpu + 1.3)
    recorder.kill()
    recorder.wait()

    assert "killed" in prof("report", status=3).stderr
    assert not report(status=3)["complete"]
    functions = samples_by("sym", status=3)
    assert functions.total() > first_samples + 300
    assert functions["burn"] > 0.9 * functions.total()


@needs_perf
@FORMS
def test_stock_perf_reads_a_killed_recording(build, spawn, form):
    recorder = spawn(PROF, "record", "-p", spawn(build("split.c"), 60).pid, *form, stderr=subprocess.DEVNULL)
    wait_until(samples_so_far)
    recorder.kill()
    recorder.wait()
    assert perf_samples_by("comm") == samples_by("comm", status=3)


@needs_root
@needs_perf
def test_a_full_disk_is_a_failure_and_keeps_what_was_written(build):
    os.mkdir("small")
    script = 'mount -t tmpfs -o size=256k none small && "$@"; status=$?; cp small/perf.data .; exit $status'
    result = run("unshare", "-m", "sh", "-c", script, "sh", PROF, "record", "--no-compress", "-o", "small/perf.data",
                 "-F", 4000, build("split.c"), 1.5, status=1)
    assert "cannot write small/perf.data: no space left on device" in result.stderr.lower()
    kept = samples_by("comm", status=3)
    assert kept["split"] > 500
    assert perf_samples_by("comm") == kept


def test_a_file_size_limit_is_a_failure(build):
    result = prof("record", "--no-compress", "-F", 4000, build("split.c"), 0.5, status=1,
                  preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40000, 40000)))
    assert "cannot write perf.data" in result.stderr


def test_only_a_run_that_starts_replaces_the_last_recording():
    prof("record", "true")
    first = Path("perf.data").read_bytes()
    Path("no-interpreter").write_text("#!/no/such/program\n")
    os.chmod("no-interpreter", 0o755)
    for arguments, status in [(["./missing"], 127), (["./no-interpreter"], 127), (["-e", "cycels", "true"], 2),
                              (["-p", 4194303], 1), (["-F", 0, "true"], 2)]:
        prof("record", *arguments, status=status)
        assert sorted(os.listdir()) == ["no-interpreter", "perf.data"]
    assert Path("perf.data").read_bytes() == first

    prof("record", "sh", "-c", "exit 7", status=7)
    assert Path("perf.data.old").read_bytes() == first
    assert report()["complete"]


def test_a_recording_in_progress_is_not_replaced(spawn):
    spawn(PROF, "record", "-p", os.getpid(), stderr=subprocess.DEVNULL)
    wait_until(Path("perf.data").exists)
    assert "another prof is recording" in prof("record", "true", status=1).stderr


def test_a_device_is_written_in_place():
    prof("record", "-o", "/dev/null", "true")
    assert stat.S_ISCHR(os.stat("/dev/null").st_mode)
    assert "no space" in prof("record", "-o", "/dev/full", "true", status=1).stderr.lower()


@needs_paranoid_2
def test_an_ordinary_user_gets_user_call_chains_and_is_told_what_is_missing(build):
    assert "kernel" in prof_as_user("record", build("split.c"), 0.3).stderr
    text = prof_as_user("report").stdout
    assert "--heavy" in text and "[k]" not in text
    assert re.search(r"^#.*kernel", text, re.M)


@needs_perf
def test_data_addresses_and_the_clock(build):
    before = int(Path("/proc/uptime").read_text().split(".")[0])
    prof("record", "-e", "page-faults:u", "-c", 1, "-d", "-k", "boottime", build("counted.c"), "faults", 500)
    rows = [line.split() for line in perf("script", "-G", "-F", "time,addr").stdout.splitlines()]
    assert len({int(address, 16) >> 12 for _, address in rows}) >= 500
    assert before <= float(rows[0][0].rstrip(":")) <= float(Path("/proc/uptime").read_text().split()[0]) + 1


def test_a_terminal_gets_a_status_line_and_quiet_gets_nothing(build, spawn):
    ours, theirs = pty.openpty()
    recorder = spawn(PROF, "record", "-p", os.getpid(), stderr=theirs, env={**os.environ, "TERM": "xterm"})
    shown = b""
    while not re.search(rb"\rprof: recording: [\d,]+ samples? in", shown):
        shown += os.read(ours, 4096)
    recorder.terminate()
    recorder.wait(timeout=60)
    assert stats()["records"]["COMM"] >= 1
    quiet = prof("record", "-q", "echo", "mine")
    assert (quiet.stdout, quiet.stderr) == ("mine\n", "")


def test_the_status_line_keeps_out_of_a_commands_way(spawn):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    recorder = spawn(PROF, "record", "sleep", 1000, stderr=theirs, env={**os.environ, "TERM": "xterm"})
    shown = b""
    while not re.search(rb"\x1b7\x1b\[1;23r\x1b\[24H\rprof: recording: [^\x1b]*\x1b\[K\x1b8", shown):
        shown += os.read(ours, 4096)
    recorder.terminate()
    while b"wrote" not in shown:
        shown += os.read(ours, 4096)
    assert b"\x1b[r\x1b[24H\x1b[K" in shown[shown.rindex(b"recording:"):]
