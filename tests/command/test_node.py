"""Node programs have their own frames, with no flag. PROF_TEST_NODE names another node than the one on PATH."""
import os
import re
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import WORKLOADS, needs_root, prof, prof_as_user, run, samples_by, wait_until

NODE = os.environ.get("PROF_TEST_NODE") or shutil.which("node")
pytestmark = pytest.mark.skipif(not NODE or os.uname().machine != "x86_64", reason="needs node on x86-64")
PROGRAM = WORKLOADS / "node" / "cases.js"
COMMAND = [NODE, "--expose-gc"]
RECORD = ["record", "-e", "cpu-clock:u", "-F", 1000]
GAP = "[JavaScript frames missing]"

MAIN = "_start;.*;"
# For each case: the samples that it is about, and the only stacks that they may have.
CASES = {
    "names": ("数据;burn", MAIN + "names;repeat;visit;Legacy.open;Shop;Shop.rows;Shop.größe;Till.数据;burn"),
    "callback": ("compare;burn", MAIN + "callback;repeat;order;compare;burn"),
    "deep": ("dig;burn", MAIN + "deep;(descend;){300}bottom;repeat;dig;burn"),
    "awaited": ("fetchRows;burn", MAIN + "fetchRows;burn"),
    "successors": ("made(Even|Odd);burn", MAIN + "successors;repeat;churn;(runEven;madeEven|runOdd;madeOdd);burn"),
    "worker": ("inWorker;burn", r"\w*clone\w*;.*;repeat;inWorker;burn"),
}


def read_stacks(*flags):
    """Without the thread's name, and with functions by their names alone."""
    stacks = Counter()
    for line in prof("export", "--format", "folded", *flags).stdout.splitlines():
        stack, samples = line.rsplit(" ", 1)
        stacks[re.sub(r" \[[^;]*\](?=;|$)", "", stack.partition(";")[2])] += int(samples)
    return stacks


def count(stacks, pattern):
    return sum(samples for stack, samples in stacks.items() if re.search(pattern, stack))


def make_fifos():
    for name in "go", "done":
        os.mkfifo(name)
        os.chmod(name, 0o666)


@pytest.fixture
def record(spawn):
    """Records the cases in a process that waits for prof to attach, and that outlives the recording."""
    def record_cases(*cases, seconds=0.15, node_flags=(), wrapper=(), program=PROGRAM):
        make_fifos()
        started = spawn(*wrapper, *COMMAND, *node_flags, program, seconds, "pause", *cases, "stay",
                        stdout=subprocess.PIPE)
        assert started.stdout.readline() == b"ready\n"
        pid = Path(f"/proc/{started.pid}/task/{started.pid}/children").read_text().strip() if wrapper else started.pid
        prof(*RECORD, "-p", pid, "--", "sh", "-c", "echo >go; cat ./done")
        return read_stacks()

    return record_cases


def check_cases(stacks, cases):
    for case in cases:
        about, whole = CASES[case]
        found = {stack: samples for stack, samples in stacks.items() if re.search(about, stack)}
        wrong = {stack: samples for stack, samples in found.items() if GAP not in stack and not re.match(whole, stack)}
        assert sum(samples for stack, samples in found.items() if GAP not in stack) >= 10, (case, stacks.most_common(9))
        assert sum(wrong.values()) <= 1 + sum(found.values()) // 20, (case, wrong)


def check_callers(stacks):
    first, second = count(stacks, "serve;often;leafA"), count(stacks, "serve;seldom;leafB")
    assert first + second > 100, stacks.most_common(10)
    assert 0.55 < first / (first + second) < 0.9
    assert count(stacks, "often;leafB|seldom;leafA|serve;serve|often;often") == 0


@needs_root
def test_stacks_are_whole_and_in_order(record):
    stacks = record("calls", "calls", "calls", *CASES)
    check_cases(stacks, CASES)
    check_callers(stacks)
    assert count(stacks, "runEven;madeOdd|runOdd;madeEven|Builtins_") == 0


@needs_root
@pytest.mark.parametrize("tier", [["--no-opt", "--no-sparkplug"], ["--always-sparkplug", "--no-opt"]],
                         ids=["interpreted", "baseline"])
def test_each_tier_has_the_same_names(record, tier):
    check_cases(record("names", "callback", node_flags=tier), ["names", "callback"])


@needs_root
def test_inlined_functions_are_found_without_the_top_tier(record):
    """In Node 24 the hot code is then Maglev's, which has no positions. Earlier versions stay in baseline code."""
    flag = "--no-turbofan" if run(NODE, "--no-turbofan", "--version", status=None).returncode == 0 else "--no-opt"
    stacks = record("calls", "calls", "calls", "names", "callback", node_flags=[flag])
    check_callers(stacks)
    check_cases(stacks, ["names", "callback"])
    assert count(stacks, "leaf[AB]") > 0.8 * count(stacks, "serve")


@needs_root
def test_a_call_from_code_that_was_given_up_keeps_its_callers(record):
    Path("given_up.js").write_text("""
        const fs = require('fs');
        let sink = 1;
        function spin(is_last) {
          if (!is_last) return;
          %DeoptimizeFunction(outer);
          for (let i = 0; i < 2e7; i++) sink = (sink * 31 + i) | 0;
        }
        function before(is_last) { spin(is_last); }
        function after() { spin(false); }
        function outer(is_last) { before(is_last); after(); }
        %NeverOptimizeFunction(spin);
        for (const each of [outer, before, after]) %PrepareFunctionForOptimization(each);
        for (let i = 0; i < 50; i++) outer(false);
        %OptimizeFunctionOnNextCall(outer);
        console.log('ready');
        fs.readFileSync('go');
        outer(true);
        fs.writeFileSync('done', '');
        fs.readFileSync('go');""")
    stacks = record(node_flags=["--allow-natives-syntax"], program="given_up.js")
    stacks = Counter({stack: samples for stack, samples in stacks.items() if GAP not in stack})
    assert count(stacks, "outer;before;spin") > max(10, 0.9 * count(stacks, "spin")), stacks.most_common(3)


@needs_root
def test_time_goes_to_its_line(record):
    record("callback", seconds=0.4)
    line = PROGRAM.read_text().splitlines().index("function burn(rounds) {") + 3
    assert samples_by("srcline").most_common(1)[0][0].endswith(f"cases.js:{line}")


def test_an_ordinary_user_gets_frames():
    shutil.copy(PROGRAM, "cases.js")
    make_fifos()
    # It is prof's descendant, so that Yama lets prof read it.
    script = '"$@" >/dev/null 2>&1 & cat ./done'
    node = ["/usr/bin/node", "--expose-gc", "cases.js", 0.3, "calls", "successors", "calls", "stay"]
    os.kill(int(prof_as_user(*RECORD, "--", "sh", "-c", script, "sh", *node).stdout), signal.SIGKILL)
    stacks = read_stacks()
    check_callers(stacks)
    # Without BPF, the frames are read after the sample. The manual allows one wrong frame in a thousand.
    frames = sum(samples * stack.count(";") for stack, samples in stacks.items() if re.search("run(Even|Odd)", stack))
    assert count(stacks, "runEven;madeOdd|runOdd;madeEven") <= frames / 1000


@needs_root
def test_a_thread_that_waits_has_frames(spawn):
    service = spawn(NODE, PROGRAM, 0, "service", stdout=subprocess.PIPE)
    service.stdout.readline()
    wait_until(lambda: "futex" in Path(f"/proc/{service.pid}/wchan").read_text())
    prof("record", "--wall", "-p", service.pid, "--duration", 0.3)
    assert count(read_stacks(), "main;service;nap;")


@needs_root
def test_a_container_has_frames(record):
    check_callers(record("calls", seconds=0.4, wrapper=["unshare", "--pid", "--mount-proc", "--kill-child"]))


@needs_root
def test_time_in_a_builtin_is_its_callers(record):
    """--cpu-prof gives most of it to the caller's caller."""
    stacks = record("lookups", seconds=0.3, node_flags=["--no-opt"])
    assert count(stacks, "delegate;lookUp") > max(50, 0.9 * count(stacks, "delegate")), stacks.most_common(3)
