"""prof record with each kind of target and event, against workloads with known counts and stock perf."""
import os
import platform
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from harness import (PROF, needs_breakpoints, needs_paranoid_2, needs_perf, needs_root, perf, prof, prof_as_user,
                     report, run, wait_until)

# Without copies of the stack, a ring holds a whole burst, however late prof comes to read it.
NO_LOSS = ["--call-graph", "fp", "-m", "512K"]


@pytest.fixture
def counted(build):
    return build("counted.c", "-no-pie")


def totals(event, key, field="samples"):
    """Of a report's event, by the value of one sort key."""
    sums = {}
    for row in event["rows"]:
        sums[row[key]] = sums.get(row[key], 0) + row[field]
    return sums


def only_event(*arguments):
    profile = report(*arguments)
    assert profile["complete"] and profile["lost"] == 0
    (event,) = profile["events"]
    return event


@needs_root
def test_a_filtered_tracepoint_is_sampled_once_a_period(counted):
    cpu = min(os.sched_getaffinity(0))
    prof("record", "-e", "syscalls:sys_enter_getppid", "--filter", 'comm == "counted"', "-c", 7, *NO_LOSS, "--",
         "taskset", "-c", cpu, "sh", "-c", f"{counted} syscalls 7000; true")
    # The kernel may swap a child's counter with its parent's, which leaves part of a period in each.
    assert totals(only_event(), "comm") in ({"counted": 999}, {"counted": 1000})


@needs_breakpoints
def test_a_breakpoint_is_sampled_on_every_write(counted):
    address = re.search(r"(\w+) B watched", run("nm", counted).stdout)[1]
    prof("record", "-e", f"mem:0x{address}/8:w:u", *NO_LOSS, counted, "writes", 1000)
    assert totals(only_event(), "sym") == {"main": 1000}


def test_attaching_covers_old_threads_and_new(build, spawn):
    target = spawn(build("faulting_threads.c"), 20, 50, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    target.stdout.readline()
    recorder = spawn(PROF, "record", "-e", "page-faults", "-c", 1, *NO_LOSS, "-p", target.pid)
    wait_until(Path("perf.data").exists)
    target.communicate(b"\n")
    assert recorder.wait() == 0
    by_thread = totals(only_event("--symbols", "fault", "--sort", "tid"), "tid")
    assert len(by_thread) == 21 and all(50 <= faults <= 52 for faults in by_thread.values())


@needs_root
@pytest.mark.parametrize("flag", ["-G", "--for-each-cgroup", "--all-cgroups"])
def test_samples_fall_in_their_cgroups(counted, cgroups, flag):
    web, db = cgroups.make("web"), cgroups.make("db")
    script = "; ".join(shlex.join(map(str, cgroups.inside(name, counted, "faults", pages)))
                       for name, pages in [(web, 700), (db, 300)])
    chosen = [flag] if flag == "--all-cgroups" else [flag, f"{web},{db}"]
    prof("record", "-a", "-e", "page-faults", "-c", 1, "--call-graph", "fp", "-m", "16M", *chosen, "sh", "-c", script)
    events = report("--sort", "cgroup", "--symbols", "touch_pages")["events"]
    found = {row["cgroup"]: row["samples"] for event in events for row in event["rows"]}
    assert (found["/" + web], found["/" + db]) == (700, 300)


@needs_root
@needs_perf
def test_a_leaders_samples_weigh_its_members_as_in_perf(counted):
    prof("record", "--per-thread", "-e", "{cpu-clock,page-faults}:S", counted, "faults", 30000)
    expected = {}
    for period, name in re.findall(r"(\d+) +(\S+):", perf("script", "-G", "-F", "period,event").stdout):
        expected[name] = expected.get(name, 0) + int(period)
    assert {event["name"]: event["period"] for event in report()["events"]} == expected
    assert 20000 < expected["page-faults:S"] < 30500


@needs_root
def test_inherited_counts_are_weighed_thread_by_thread(counted):
    if [int(number) for number in re.findall(r"\d+", platform.release())[:2]] < [6, 12]:
        pytest.skip("needs Linux 6.12")
    script = f"{counted} faults 5000 & {counted} faults 5000; wait"
    prof("record", "-e", "{page-faults/period=10/,minor-faults}:S", *NO_LOSS, "sh", "-c", script)
    for event in report()["events"]:
        assert totals(event, "sym", "period")["touch_pages"] == pytest.approx(10000, rel=0.02)


def test_a_clock_is_not_sampled_faster_than_its_timer_runs():
    said = prof("record", "-e", "cpu-clock", "-c", 1000, "sh", "-c", "i=0; while [ $i -lt 5000 ]; do i=$((i+1)); done")
    assert "every 10,000 ns" in said.stderr
    (event,) = report()["events"]
    assert event["period"] == event["samples"] * 10000 > 0


@needs_root
def test_tasks_outside_the_pid_namespace_are_neither_idle_nor_misnamed(counted, spawn):
    namespace = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if run(*namespace, "true", status=None).returncode != 0:
        pytest.skip("needs a PID namespace")
    recorder = spawn(*namespace, PROF, "record", "-a", "-e", "page-faults", "-c", 1, *NO_LOSS, "--", "cat",
                     stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    wait_until(Path("perf.data").exists)
    run(counted, "faults", 500)
    said = recorder.communicate()[1]
    assert "PID namespace" in said
    (event,) = report("--pid", 0)["events"]
    assert set(totals(event, "comm")) == {"[outside-or-idle]"}
    assert set(totals(event, "dso")) <= {"[unknown]", "[kernel.kallsyms]"}
    assert totals(event, "dso")["[unknown]"] >= 500


@needs_paranoid_2
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
@pytest.mark.parametrize("runner", [prof, prof_as_user])
def test_a_32_bit_vdso_has_its_own_names(build, runner):
    program = build("vdso32.c", "-m32", "-nostdlib", "-static", "-fno-pie", "-fno-stack-protector")
    if run("env", program, status=None).returncode != 0:
        pytest.skip("needs a kernel that runs 32-bit programs")
    runner("record", "-e", "cpu-clock:u", program)
    rows = [row for row in only_event()["rows"] if "vdso" in row["dso"] and row["dso"] != program.name]
    assert rows and all(row["dso"] == "[vdso32]" and row["sym"] == "__kernel_vsyscall" for row in rows)


@pytest.mark.parametrize("arguments, reason", [(["-D", "-1"], "nothing would ever start"),
                                               (["-e", "duration_time"], "prof stat")])
def test_a_run_that_could_have_no_samples_is_refused(arguments, reason):
    assert reason in prof("record", *arguments, "true", status=2).stderr
    assert not Path("perf.data").exists()


def test_attaching_names_the_children_that_it_leaves_out(spawn):
    parent = spawn("sh", "-c", "setpriv --pdeathsig KILL sleep 1000 & echo $!; wait", stdout=subprocess.PIPE)
    if not os.path.exists(f"/proc/{parent.pid}/task/{parent.pid}/children"):
        pytest.skip("the kernel does not list a task's children")
    both = f"{int(parent.stdout.readline())},{parent.pid}"
    for command in ("record", "stat"):
        assert f"-p {both} takes them in" in prof(command, "-p", parent.pid, "--duration", "10ms").stderr
    for flags in (["-p", both], ["-p", parent.pid, "--no-inherit"]):
        assert "children" not in prof("stat", *flags, "--duration", "10ms").stderr
