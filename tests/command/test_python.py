"""Python programs have their own frames, with no flag. PROF_TEST_PYTHON names another interpreter than Debian's."""
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from harness import (PROF, WORKLOADS, needs_perf, needs_root, perf_samples_by, prof, run, samples_by, wait_until,
                     while_running)
from python_recording import PAUSE, record_in_step

PYTHON = os.environ.get("PROF_TEST_PYTHON", "/usr/bin/python3")
HAS_GIL = "t" not in run(PYTHON, "-c", "import sys; print(sys.abiflags)").stdout
PROGRAM = WORKLOADS / "python" / "cases.py"
GAP = "[Python frames missing]"
GIL = "[waiting for the GIL]"

MAIN = r"(\w+;)*<module>;"
THREAD = r"(\w+;)*Thread._bootstrap;Thread._bootstrap_inner;Thread.run;"
NATIVE = "([^;]+;)*"
# For each case: the samples that it is about, and the only stacks that they may have.
CASES = {
    "names": [("𠀀;burn", MAIN + "names;repeat;open_shop;Shop.__init__;logged.<locals>.wrapper;Shop.rows;Shop.größe;"
               "Shop.数据;Shop.数据.<locals>.𠀀;burn")],
    "generator": [("numbers;burn", MAIN + "generator;repeat;add_up;numbers;burn")],
    "coroutine": [("fetch;repeat;burn", MAIN + f"coroutine;run;{NATIVE}Handle._run;{NATIVE}handle;fetch;repeat;burn")],
    "callback": [("compare;burn", MAIN + f"callback;repeat;sort;{NATIVE}\\w*qsort\\w*;{NATIVE}compare;burn")],
    "deep": [("descend;repeat;burn", f"{MAIN}deep;(descend;){{300}}repeat;burn")],
    "threads": [("in_first;repeat;burn", THREAD + "in_first;repeat;burn"),
                ("clear;.*memset", THREAD + f"in_second;repeat;clear;{NATIVE}ffi_call;")],
    "forked": [("in_child;repeat;burn", MAIN + "forked;in_child;repeat;burn")],
    "successors": [("made_even;burn", ".*;make_even;run_made;made_even;burn"),
                   ("made_odd_;burn", ".*;make_odd_;run_made;made_odd_;burn")],
    "subinterpreter": [("in_subinterpreter", rf"(?!\[cut\]){NATIVE}<module>;in_subinterpreter")],
}


def read_stacks(*flags):
    """Without the thread's name, and with functions by their names alone."""
    stacks = Counter()
    for line in prof("export", "--format", "folded", *flags).stdout.splitlines():
        stack, count = line.rsplit(" ", 1)
        stacks[re.sub(r" \[[^;]*\](?=;|$)", "", stack.partition(";")[2])] += int(count)
    return stacks


def count(stacks, pattern):
    return sum(samples for stack, samples in stacks.items() if re.search(pattern, stack))


def record(*cases, seconds=0.15, call_graph="dwarf,16384", python_flags=()):
    """The copy has a fixed size, as one that has shrunk grows again only when prof gets round to it."""
    record_in_step("-e", "cpu-clock:u", "-F", 2000, "--call-graph", call_graph, "--", PYTHON, *python_flags, PROGRAM,
                   seconds, *cases)
    return read_stacks()


def check_cases(stacks, cases):
    for case in cases:
        for about, whole in CASES[case]:
            found = {stack: samples for stack, samples in stacks.items() if re.search(about, stack)}
            wrong = {stack: samples for stack, samples in found.items() if not re.match(whole, stack)}
            assert sum(found.values()) >= 20, (case, stacks.most_common(20))
            assert sum(wrong.values()) <= sum(found.values()) // 50, (case, wrong)


def check_callers(stacks):
    first, second = count(stacks, "often;leaf_a"), count(stacks, "seldom;leaf_b")
    assert first + second > 300, stacks.most_common(10)
    assert 0.55 < first / (first + second) < 0.9
    assert count(stacks, "often;leaf_b|seldom;leaf_a") == 0


@needs_root
def test_stacks_are_whole_and_in_order():
    stacks = record(*CASES, "calls", "calls", "calls", "calls", seconds=0.08)
    check_cases(stacks, CASES)
    check_callers(stacks)
    assert count(stacks, "^_start;.*often;leaf_a") > count(stacks, "often;leaf_a") / 2
    assert count(stacks, "<module>;.*_PyEval_EvalFrameDefault") == 0
    assert count(stacks, "make_even;.*made_odd_|make_odd_;.*made_even") == 0


@needs_root
def test_time_in_the_interpreter_goes_to_its_line():
    record("generator", seconds=0.3)
    line = PROGRAM.read_text().splitlines().index("def burn():") + 2
    lines = samples_by("srcline")
    assert lines.most_common(1)[0][0].endswith(f"cases.py:{line}")


@needs_root
def test_an_untouched_buffer_cuts_only_the_first_stacks(build):
    shutil.copy(build("python/sparse.c", "-shared", "-fPIC", "-fomit-frame-pointer", "-fno-stack-clash-protection"),
                "sparse.so")
    assert count(record("untouched", call_graph="dwarf,32768"), f"Thread.run;{NATIVE}ffi_call;{NATIVE}sparse$")


@needs_root
def test_the_kernels_walk_gets_frames():
    stacks = record("calls", "names", seconds=0.3, call_graph="fp")
    check_callers(stacks)
    assert count(stacks, "<module>;names;repeat;open_shop;Shop.__init__;.*;burn") > 100


@needs_root
def test_trampolines_add_no_rows():
    """An interpreter from before 3.12 has none, and passes over the option."""
    cases = ("names", "generator", "callback")
    stacks = record(*cases, seconds=0.05, python_flags=("-X", "perf"))
    check_cases(stacks, cases)
    assert count(stacks, "py::.*burn") == 0


@needs_root
def test_a_looping_chain_costs_only_its_own_stacks():
    stacks = record("looping", "generator")
    check_cases(stacks, ["generator"])
    assert count(stacks, "looping;looping") == 0
    assert count(stacks, f"^_start;.*{re.escape(GAP)};_PyEval_EvalFrameDefault") > 100


@needs_root
def test_threads_that_wait_have_frames(spawn):
    service = spawn(PYTHON, PROGRAM, 0, "service", stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    service.stdin.write(b"\n")
    assert [service.stdout.readline() for _ in range(2)] == [b"paused\n", b"ready\n"]
    waits = [task / "wchan" for task in Path(f"/proc/{service.pid}/task").iterdir()]

    def contenders():
        return [wait.parent.name for wait in waits if not re.search("nanosleep|select|poll", wait.read_text())]

    wait_until(lambda: len(contenders()) == 2)
    prof("record", "--wall", "-p", service.pid, "--", *while_running(SimpleNamespace(pid=contenders()[0]), 0.2))
    stacks = read_stacks()
    assert count(stacks, "<module>;service;nap;")
    assert count(stacks, "Thread.run;nap;")
    assert not count(stacks, r"\[cut\].*;nap;")
    assert bool(count(stacks, f"Thread.run;contend;(burn;)?{re.escape(GIL)};")) == HAS_GIL
    assert not count(stacks, f"service;nap;{re.escape(GIL)}")


@needs_root
def test_a_short_script_is_named_after_it_has_gone():
    script = f"def brief():\n for _ in range(3000000): pass\n{PAUSE}\nbrief()\n{PAUSE}"
    record_in_step("-F", 2000, "--", PYTHON, "-S", "-c", script)
    assert count(read_stacks(), "<module>;brief") >= 10


@needs_root
def test_the_probe_is_loaded_before_a_script_that_names_python_starts():
    """The script looks among the descriptors of prof, its parent, for the probe's ring. It never runs Python."""
    for name, loaded in ("python3", True), ("make", False):
        Path("job.sh").write_text(f"#!/bin/sh\ncat /proc/$PPID/fdinfo/* 2>&1\nexit 0\nexec {name}\n")
        Path("job.sh").chmod(0o755)
        for command in ["./job.sh"], ["sh", "job.sh"]:
            descriptors = prof("record", "--", *command).stdout
            assert bool(re.search(r"^map_type:\s+27$", descriptors, re.M)) == loaded, (name, command)


@needs_root
def test_a_refusal_of_bpf_is_reported():
    hide_types = 'mount -t tmpfs none /sys/kernel/btf && exec "$@"'
    said = record_in_step("--", PYTHON, PROGRAM, 0.3, "calls",
                          command=("unshare", "--mount", "sh", "-c", hide_types, "-", PROF))
    assert said.count("frames are read without BPF") == 1
    assert "cannot read the kernel's BTF" in said
    assert count(read_stacks(), "often;leaf_a")


@needs_root
@needs_perf
def test_stock_perf_reads_the_same_samples():
    record("calls")
    assert perf_samples_by("comm", "-i", "perf.data") == samples_by("comm")
