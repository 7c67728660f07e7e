"""Python frames for a user who cannot load BPF. How many samples get them depends on the machine's load; that none
gets wrong ones does not."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import PROF, prof, prof_as_user, while_running
from python_recording import PAUSE, record_in_step

PYTHON = "/usr/bin/python3"
AS_USER = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}

# The functions are so small that a stack which is read microseconds late has the wrong caller. Each leaf spends its
# time in a function of C that the other never calls, so the native frames, which are exact, tell which was running.
PROGRAM = f"""
import sys, threading, time
def adds(): sum(range(60))
def sorts(): sorted(WORDS)
def often(): adds()
def seldom(): sorts()
def serve(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(1000): often(); often(); often(); seldom()
WORDS = [str(number * 7919 % 101) for number in range(40)]
{PAUSE}
threads = [threading.Thread(target=serve, args=[float(sys.argv[1])]) for _ in range(int(sys.argv[2]))]
for thread in threads: thread.start()
serve(float(sys.argv[1]))
for thread in threads: thread.join()
{PAUSE}
"""


@pytest.fixture(autouse=True)
def program(work):
    if not Path(PYTHON).exists():
        pytest.skip(f"{PYTHON} is not installed")
    Path("job.py").write_text(PROGRAM)


def record_as_user(*arguments):
    record_in_step("-o", "job.data", *arguments, command=[shutil.copy(PROF, "./prof")], **AS_USER)


def check_stacks(*flags):
    lines = prof("export", "--format", "folded", "-i", "job.data", *flags).stdout.splitlines()
    stacks = {stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)}

    def count(pattern):
        return sum(samples for stack, samples in stacks.items() if re.search(pattern, stack))

    assert count(r"serve.*;often.*;adds") > 0 and count(r"serve.*;seldom.*;sorts") > 0, stacks
    assert count(r"often.*;sorts|seldom.*;adds|(often|adds).*;PyList_Sort") == 0, stacks


@pytest.mark.parametrize("threads", [0, 2])
def test_a_launched_program_has_no_wrong_callers(threads):
    record_as_user("--", PYTHON, "job.py", 1.2 / (1 + threads), threads)
    check_stacks()


def test_workers_that_are_gone_before_prof_hears_of_them_have_frames():
    """Each works for 0.4 ms, which is usually less than prof takes to follow a fork."""
    Path("forks.py").write_text(f"""
import os, time
def in_worker():
    end = time.thread_time() + 0.0004
    while time.thread_time() < end: sum(range(200))
    os._exit(0)
{PAUSE}
for _ in range(400):
    os.fork() or in_worker()
    os.wait()
{PAUSE}
""")
    record_as_user("-F", 5000, "--", PYTHON, "-S", "forks.py")
    assert re.search(r"<module>[^;]*;in_worker", prof("export", "--format", "folded", "-i", "job.data").stdout)


def test_the_users_own_process_can_be_attached_to(spawn):
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and int(scope.read_text()) > 0:
        pytest.skip("kernel.yama.ptrace_scope keeps a user from reading a process that prof did not start")
    job = spawn(PYTHON, "job.py", 600, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, **AS_USER)
    job.stdin.write(b"\n")
    job.stdout.readline()
    prof_as_user("record", "-o", "job.data", "-p", job.pid, "--", *while_running(job, 1))
    check_stacks()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_without_bpf_gets_the_frames_of_waits():
    Path("naps.py").write_text(
        f"import time\ndef nap(): time.sleep(0.02)\n{PAUSE}\nfor _ in range(30): nap()\n{PAUSE}\n")
    record_in_step("--wall", "-o", "job.data", "--", PYTHON, "naps.py",
                   command=("setpriv", "--bounding-set", "-bpf,-sys_admin", PROF))
    assert re.search(r";nap\b.*nanosleep", prof("export", "--format", "folded", "-i", "job.data").stdout)
