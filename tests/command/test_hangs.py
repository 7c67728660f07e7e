"""prof record --wall -p, on programs that hung before it started."""
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import PROF, WORKLOADS, folded_counts, is_blocked_in_a_call, needs_root, prof, report, run, wait_until

KERNEL = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
pytestmark = [needs_root, pytest.mark.skipif(KERNEL < (5, 15) or not os.path.exists("/sys/kernel/btf/vmlinux"),
                                             reason="needs Linux 5.15 with BTF")]
THREAD = r"\w*clone\w*;\w+;"
STACKS = {
    "forwards": THREAD + r"forwards;take_both;\w*pthread_mutex_lock",
    "backwards": THREAD + r"backwards;take_both;\w*pthread_mutex_lock",
    "deep": THREAD + "deep;(descend;){300}name_and_pause;",
    "handling": THREAD + "handling;.*;on_signal;name_and_pause;",
    "main": "_start;.*;main;name_and_pause;",
}


def tasks_of(process):
    return list(Path(f"/proc/{process.pid}/task").iterdir())


def switches(process):
    return [re.findall(r"ctxt_switches:\s+(\d+)", (task / "status").read_text()) for task in tasks_of(process)]


def stacks():
    return list(folded_counts("--no-inline"))


@pytest.fixture
def hang(build, spawn):
    def start(*flags):
        process = spawn(build("hang.c", *flags), stdout=subprocess.PIPE)
        assert process.stdout.readline() == b"ready\n"
        wait_until(lambda: {(task / "comm").read_text().strip() for task in tasks_of(process)} == set(STACKS)
                   and all(map(is_blocked_in_a_call, tasks_of(process))))
        return process
    return start


@pytest.mark.parametrize("flags", [("-O0",), ("-O2", "-fomit-frame-pointer")])
def test_a_deadlock_and_its_bystanders_have_whole_stacks_and_are_not_woken(hang, flags):
    process = hang(*flags)
    before = switches(process)
    prof("record", "--wall", "-p", process.pid, "--duration", "0.05")
    assert switches(process) == before
    found = dict(stack.split(";", 1) for stack in stacks())
    assert set(found) == set(STACKS)
    for name, pattern in STACKS.items():
        assert re.match(pattern, found[name]), name
    assert report()["quality"]["whole_stacks"] == 1


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64, where a leaf has a frame record")
def test_frame_pointers_lead_from_an_alternate_stack_to_the_code_that_crashed(build, spawn):
    process = spawn(build("crash_handler.c", "-O0"))
    wait_until(lambda: is_blocked_in_a_call(Path(f"/proc/{process.pid}")))
    prof("record", "--wall", "-p", process.pid, "--duration", "0.05")
    [stack] = stacks()
    assert re.search(r";main;serve;crash;.*;on_crash;", stack)


def test_without_bpf_the_cut_is_explained(hang):
    run("setpriv", "--bounding-set", "-bpf,-sys_admin", PROF, "record", "--wall", "-p",
        hang("-O2", "-fomit-frame-pointer").pid, "--duration", "0.05")
    assert "waiting_at_start" in [shortfall.get("cause") for shortfall in report()["quality"]["shortfalls"]]


@pytest.mark.skipif(not shutil.which("go") or platform.machine() != "x86_64", reason="needs Go on x86-64")
def test_a_goroutine_that_waits_in_c_has_its_callers(spawn):
    run("go", "build", "-buildvcs=false", "-o", Path.cwd() / "hang", "./hang", cwd=WORKLOADS / "go",
        env={"GOCACHE": f"{Path.cwd()}/cache", **os.environ, "CGO_ENABLED": "1"})
    process = spawn("./hang")
    pause = "34 "  # its number on x86-64
    wait_until(lambda: sum((task / "syscall").read_text().startswith(pause) for task in tasks_of(process)) == 2)
    prof("record", "--wall", "-p", process.pid, "--duration", "0.05")
    assert any(re.search(r"goexit;runtime.main;main.main;main._Cfunc_hang;runtime.cgocall;.*;hang;", stack)
               for stack in stacks())
    assert any(re.search(r"goexit;.*main._Cfunc_call_back;.*calledBack;main._Cfunc_hang;.*;hang;", stack)
               for stack in stacks())
