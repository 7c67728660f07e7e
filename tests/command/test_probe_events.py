"""Functions and static probes as events of stat and record. The workload's counts are known: see hooked.cpp."""
import json
import os
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import (DEVICES, PROF, needs_perf, needs_root, perf, prof, prof_as_user, report, run, samples_by,
                     wait_until)

pytestmark = [needs_root, pytest.mark.skipif(not (DEVICES / "uprobe").exists(), reason="needs uprobes"),
              pytest.mark.skipif(not Path("/sys/kernel/btf/vmlinux").exists(), reason="needs the kernel's BTF")]

TICK = "uprobe:tick"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}


@pytest.fixture
def hooked(build):
    """A copy, which no other test's process maps."""
    return Path(shutil.copy(build("hooked.cpp"), ".")).resolve()


def rows(path="counts"):
    return [json.loads(line) for line in Path(path).read_text().splitlines() if '"event"' in line]


def counts():
    return [float(row["counter-value"]) for row in rows()]


def stat(*arguments):
    return prof("stat", "--max-overhead", 100, "-j", "-o", "counts", *arguments)


def step(process):
    """Lets the workload go on to its next `state`, and gives that."""
    process.stdin.write("\n")
    return process.stdout.readline()


@pytest.fixture
def start(spawn, hooked):
    """Starts the workload, which waits before it does as `words` say. Gives it and its state without probes."""
    def start_waiting(*words, prefix=()):
        process = spawn(*prefix, hooked, "state", "wait", *words, **PIPES)
        return process, process.stdout.readline()
    return start_waiting


@pytest.fixture
def attach(spawn):
    """Starts prof with a command that says when the events are on. Closing its input ends the run."""
    def start_prof(command, *arguments):
        process = spawn(PROF, command, "--max-overhead", 100, *arguments, "--", "sh", "-c", "echo; exec cat",
                        stderr=subprocess.PIPE, **PIPES)
        assert process.stdout.readline() == "\n", process.stderr.read()
        return process
    return start_prof


def finish(process):
    notices = process.communicate()[1]
    assert process.returncode == 0, notices
    return notices


def test_counts_follow_threads_forks_and_execs(hooked):
    events = f"{TICK},uprobe:shop::add(int, long),task-clock,usdt:sale,sdt_shop:sale,usdt:shop:sale@{hooked}"
    result = stat("-e", events, "--", hooked, "work", "thread", "fork", "vfork", "exec", "work",
                  "exec-in-thread", "work", "first-thread-exits", "work")
    assert counts()[:2] + counts()[3:] == [700, 1400, 2100, 2100, 2100]
    assert rows()[1]["event"] == "uprobe:shop::add(int, long)"
    assert result.stderr == ""


def test_a_glob_gives_an_event_for_each_function_in_each_run(hooked):
    prof("stat", "-x;", "-o", "counts", "-r2", "-e", "{uprobe:t?ck,cs}", "--", hooked, "work", "fork")
    cells = [line.split(";") for line in Path("counts").read_text().splitlines() if "uprobe" in line]
    assert {cell[2]: cell[0] for cell in cells} == {TICK: "200", "uprobe:tock": "2"}


def test_no_inherit_counts_the_first_thread(hooked):
    stat("-i", "-e", TICK, "--", hooked, "work", "thread", "fork", "work")
    assert counts() == [200]


def test_in_a_pid_namespace_with_a_reused_pid(hooked):
    """The command goes on with builtins alone, as a process of its own could take the pid first."""
    script = f"""
        mkfifo go done
        "$0" stat -j -o counts -e {TICK}@$1 -- sh -c '$0 work; unshare -pf $0 thread fork
                                                     sh -c "echo \\$\\$" >used
                                                     read pid <used; echo $pid >go
                                                     read pids <done; echo $pids' $1 &
        read pid <go
        echo $((pid - 1)) >/proc/sys/kernel/ns_last_pid
        $1 work &
        wait $!
        echo $pid $! >done
        wait"""
    used, reused = run("unshare", "-pf", "--mount-proc", "sh", "-c", script, PROF, hooked).stdout.split()
    assert used == reused
    assert counts() == [300]


def test_intervals_of_an_attached_process_add_up(start, attach):
    target, clean = start("work", "thread", "fork", "state", "wait", "state")
    counting = attach("stat", "-j", "-o", "counts", "-I", "10", "-e", TICK, "-p", target.pid)
    assert step(target) != clean
    wait_until(lambda: len(rows()) > 2)
    assert finish(counting) == ""
    assert sum(float(row["counter-value"]) for row in rows() if row["counter-value"] != "<not counted>") == 300
    assert step(target) == clean


def test_a_new_thread_counts_towards_its_creator(start, attach):
    first, second = start("work", "state", "wait")[0], start("thread", "fork", "state", "wait")[0]
    counting = attach("stat", "-j", "-o", "counts", "--per-thread", "-e", TICK, "-t", f"{first.pid},{second.pid}")
    step(first), step(second)
    finish(counting)
    assert {row["thread"]: float(row["counter-value"]) for row in rows()} == {
        f"hooked-{first.pid}": 100, f"hooked-{second.pid}": 200}


def test_a_bystander_is_never_trapped_and_a_late_child_is_told_of(start, attach):
    bystander, clean = start("work", "state")
    target, _ = start("work", "thread", "state", "wait", "fork", "state", "wait")
    counting = attach("stat", "-j", "-o", "counts", "-e", f"{TICK},usdt:sale", "-p", target.pid)
    assert step(target) != clean
    assert step(bystander) == clean
    step(target)
    assert "1 process ran for a while without the probes" in finish(counting)
    assert 200 <= counts()[0] <= 300 and 600 <= counts()[1] <= 900


def test_an_idle_helper_of_a_server_does_not_make_its_new_workers_late(start, attach):
    server, _ = start("helper", "state", "wait", "fork", "fork", "state", "wait")
    step(server)
    counting = attach("stat", "-j", "-o", "counts", "-e", TICK, "-p", server.pid)
    step(server)
    assert "for a while" not in finish(counting)
    assert counts() == [200]


def test_a_bystander_that_turns_up_is_freed_and_no_hit_is_lost_or_doubled(start, attach):
    target, clean = start("spin", "wait", "wait")
    counting = attach("stat", "-j", "-o", "counts", "-e", TICK, "-p", target.pid)
    target.stdin.write("\n")
    bystander, trapped = start("work", *["state", "wait"] * 6000)
    assert trapped != clean
    wait_until(lambda: step(bystander) == clean)
    calls = int(step(target))
    assert finish(counting) == ""
    assert counts() == [calls]


def test_a_process_whose_first_thread_has_exited_is_probed_alone(start, attach):
    bystander, clean = start("state")
    target, _ = start("first-thread-exits", "state", "wait", "work", "thread", "vfork", "state", "wait")
    step(target)
    wait_until(lambda: ") Z " in Path(f"/proc/{target.pid}/stat").read_text())
    counting = attach("stat", "-j", "-o", "counts", "-e", TICK, "-p", target.pid)
    step(target)
    assert step(bystander) == clean
    finish(counting)
    assert 200 <= counts()[0] <= 300


def test_nothing_stays_in_the_target_when_prof_is_killed(start, attach):
    target, clean = start("state", "wait", "work", "fork", "thread", "state")
    counting = attach("stat", "-e", f"{TICK},usdt:sale", "-p", target.pid)
    instruction, semaphore = step(target).split()
    assert instruction != clean.split()[0] and semaphore == "1"
    counting.send_signal(signal.SIGKILL)
    counting.wait()
    assert step(target) == clean
    assert target.wait() == 0


def test_cgroups_with_their_descendants_and_the_machine(start, attach, cgroups, hooked):
    web, db = cgroups.make("web"), cgroups.make("db")
    processes = [start("work", "fork", "state", prefix=cgroups.inside(cgroups.make("web/inner")))[0],
                 start("thread", "state", prefix=cgroups.inside(db))[0], start("work", "state")[0]]
    counting = attach("stat", "-j", "-o", "counts", "-a", "-e", f"{TICK}@{hooked}", "-G", f"{web},{db},")
    for process in processes:
        step(process)
    finish(counting)
    assert counts() == [200, 100, 400]


def test_the_containers_of_one_image_share_a_probe_and_spare_the_third(spawn, attach, hooked):
    for name in "image", "empty", "root":
        Path(name).mkdir()
    hooked.rename("image/hooked")
    mount = "mount -t overlay -o lowerdir=image:empty none root"
    if run("unshare", "-m", "sh", "-c", mount, status=None).returncode != 0:
        pytest.skip("needs overlayfs")
    containers = [spawn("unshare", "-m", "sh", "-c", f"{mount} && exec root/hooked state wait work state wait", **PIPES)
                  for _ in range(3)]
    [clean] = {container.stdout.readline() for container in containers}
    counting = attach("stat", "-j", "-o", "counts", "-e", TICK, "-p", f"{containers[0].pid},{containers[1].pid}")
    assert [step(container) == clean for container in containers] == [False, False, True]
    finish(counting)
    assert counts() == [200]


def test_only_the_chosen_cpus_count(hooked):
    first, *others = sorted(os.sched_getaffinity(0))
    if not others:
        pytest.skip("needs two CPUs")
    prof("record", "-C", first, "-e", f"{TICK}@{hooked}", "--",
         "sh", "-c", f"taskset -c {first} $0 work; taskset -c {others[0]} $0 work work", hooked)
    assert samples_by("sym") == {"tick": 100}


def test_record_takes_the_stack_of_each_hit(hooked):
    prof("record", "-e", f"{TICK},usdt:sale,cpu-clock", "--", hooked, "work", "thread", "fork")
    assert [(event["name"], event["samples"]) for event in report()["events"][:2]] == [(TICK, 300), ("usdt:sale", 900)]
    samples = prof("script", "-F", "event,ip,sym").stdout.strip().split("\n\n")
    stacks = [[line.split()[1] for line in sample.splitlines()[1:]] for sample in samples if TICK in sample]
    assert Counter(tuple(stack[:2]) for stack in stacks) == {("tick", "work"): 300}
    assert sum("main" in stack for stack in stacks) == 200


@needs_perf
def test_perf_reads_every_nth_hit(hooked):
    cpu = min(os.sched_getaffinity(0))
    run("taskset", "-c", cpu, PROF, "record", "-c", "10", "-o", "out", "-e", TICK, "--", hooked, "work", "thread")
    lines = perf("script", "-i", "out", "-G", "-F", "period,event,ip,sym").stdout.splitlines()
    assert Counter((line.split()[0], line.split()[1], line.split()[-1]) for line in lines) == {
        ("10", f"{TICK}:", "tick"): 20}


def test_record_in_a_cgroup(start, attach, cgroups):
    web = cgroups.make("web")
    inside, outside = start("work", "thread", "state", prefix=cgroups.inside(web))[0], start("work", "state")[0]
    recording = attach("record", "-a", "-e", TICK, "-G", web)
    step(inside), step(outside)
    finish(recording)
    assert samples_by("sym") == {"tick": 200}


@pytest.mark.parametrize("work, flag", [("spin", "--inherit"), ("spin-in-thread", "--no-inherit")],
                         ids=["in the target", "in a thread beside it"])
def test_probes_that_cost_too_much_are_removed(start, attach, work, flag):
    target, clean = start(work, "wait", "state")
    counting = attach("stat", "-j", "-o", "counts", "--max-overhead", "0.01", flag, "-e", TICK, "-p", target.pid)
    target.stdin.write("\n")
    assert "the probes were removed after" in counting.stderr.readline()
    step(target)
    assert target.stdout.readline() == clean
    finish(counting)
    assert rows()[0]["counter-value"] == "<not counted>"


def test_refusals(hooked):
    assert "run prof with sudo" in prof_as_user("stat", "-e", TICK, "--", hooked, status=1).stderr
    assert "tick" in prof("stat", "-e", "uprobe:tikc", "--", hooked, "state", status=None).stderr
    assert "in a group" in prof("record", "-e", f"{{cs,{TICK}}}", "--", hooked, status=2).stderr
    assert "user space" in prof("stat", "-e", f"{{cs,{TICK}}}:k", "--", hooked, status=2).stderr
