"""Go programs have names, lines and whole stacks, stripped or not. PROF_TEST_GO names another toolchain."""
import os
import platform
import re
import shutil
import struct
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from harness import PROF, needs_root, prof, report, run

GO = os.environ.get("PROF_TEST_GO", "go")
pytestmark = pytest.mark.skipif(not shutil.which(GO), reason="needs Go")
needs_x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="Go breaks the chain at cgo on aarch64")

SOURCES = Path(__file__).resolve().parent.parent / "workloads" / "go"
MAIN = "runtime.goexit;runtime.main;main.main;"
LEAF = "main.leaf(;main.outer(;main.inner)?)?"
INTO_C = r"(main\.\w+\.func1;)?main._Cfunc_\w+;runtime.cgocall;"
# For each case: the samples that it is about, and the only stacks that they may have.
CASES = {
    "inlined": ("main.inlined;main.leaf", MAIN + "main.inlined;" + LEAF),
    "system_stack": ("runtime.callers.func1",
                     MAIN + "main.systemStack;runtime.Callers;runtime.callers;"
                     "runtime.systemstack;runtime.callers.func1"),
    "clock": ("time.now;", MAIN + "main.(clock|cpuSeconds);time.Now;(time.runtimeNow;)?time.now;"
              "|runtime.goexit;.*;runtime.gcMarkTermination;time.now;"),
    "collector": ("runtime.gcBgMarkWorker.func2", "runtime.goexit;(runtime.gcBgMarkStartWorkers.gowrap1;)?"
                  "runtime.gcBgMarkWorker;runtime.systemstack;runtime.gcBgMarkWorker.func2"),
    "growth": ("runtime.newstack", "(runtime.goexit;.*;)?runtime.morestack;runtime.newstack"),
    "faults": ("main.faults.func1;main.leaf", MAIN + "main.faults;main.fault;runtime.sigpanic;runtime.panicmem;"
               r"runtime.gopanic;(runtime\.\w+;)*main.faults.func1;" + LEAF),
}


@pytest.fixture(scope="module")
def go_build():
    with tempfile.TemporaryDirectory(prefix="prof-go-") as directory:
        built = {}

        def build_once(*flags, **variables):
            key = (flags, tuple(variables.items()))
            if key not in built:
                output = Path(directory, str(len(built)), "stacks")
                environment = {"GOCACHE": f"{directory}/cache", **os.environ, "CGO_ENABLED": "0", **variables}
                run(GO, "build", "-buildvcs=false", "-o", output, *flags, "./stacks", cwd=SOURCES, env=environment)
                built[key] = output
            return built[key]
        yield build_once


STRIPPED = ("-ldflags", "-s -w")
NO_FRAME_POINTERS = "-O2 -fomit-frame-pointer -DSPOIL_RBP"


WITHOUT_BPF = ("setpriv", "--bounding-set", "-bpf,-sys_admin") if os.geteuid() == 0 else ()


def record(program, *cases, around=()):
    run(*around, PROF, "record", "-e", "cpu-clock:u", "-F", 4000, "--", program, 0.15, *cases)
    return folded()


def folded():
    lines = prof("export", "--format", "folded").stdout.splitlines()
    return Counter({stack.split(";", 1)[1]: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)})


def check(stacks, subject, expected):
    """No stack through `subject` is wrong, and nearly all are whole."""
    # Neither a signal's handler nor the runtime's start-up is part of the case.
    about = {stack: count for stack, count in stacks.items()
             if subject in stack and not re.search("runtime.(sigtramp|schedinit)", stack)}
    right = sum(count for stack, count in about.items() if re.match(expected, stack))
    assert [stack for stack in about if not re.match(expected, stack) and not stack.startswith("[")] == []
    assert right > 0.8 * sum(about.values()) > 0, about


def test_stacks_of_a_stripped_program_are_whole_and_right(go_build):
    stacks = record(go_build(*STRIPPED), *CASES)
    for subject, expected in CASES.values():
        check(stacks, subject, expected)
    assert any("main.outer;main.inner" in stack for stack in stacks)
    check(stacks, "runtime.park_m", "runtime.mcall;runtime.park_m")
    source = (SOURCES / "stacks" / "main.go").read_text().splitlines()
    hot = next(number for number, line in enumerate(source, 1) if "the hot line" in line)
    lines = prof("report", "--stdio", "--no-children", "-g", "none", "--sort", "srcline").stdout
    assert re.search(rf"main\.go:({hot - 1}|{hot})\b", lines)


@needs_x86_64
def test_a_stack_grows_under_the_function_that_needs_it_without_bpf(go_build):
    if " go1.19" not in run(GO, "version").stdout:
        pytest.skip("needs Go 1.19, as recent versions clear the frame pointer in morestack")
    stacks = record(go_build(*STRIPPED), "growth", "preempted", around=WITHOUT_BPF)
    whole = r"runtime.goexit;main.growth.func1;(main.descend;)+runtime.morestack;runtime.newstack"
    check(stacks, "main.descend;runtime.morestack", whole)
    copying = Counter({stack: count for stack, count in stacks.items() if "newstack;runtime.copystack" in stack})
    assert sum(count for stack, count in copying.items() if re.match(whole, stack)) > 0.7 * copying.total()
    assert not any("main.growth.func1;runtime.morestack" in stack for stack in stacks)
    # By then the goroutine may be running on another thread.
    assert all(re.match(r"runtime.morestack|\[", stack) for stack in stacks if "newstack;runtime.gopreempt" in stack)


@needs_root
@needs_x86_64
@pytest.mark.parametrize("cgo", [{}, {"CGO_ENABLED": "1", "CGO_CFLAGS": NO_FRAME_POINTERS}], ids=["pure", "cgo"])
def test_a_stack_that_is_being_moved_keeps_its_own_callers(go_build, cgo):
    stacks = record(go_build(*STRIPPED, **cgo), "rivals", "rivals", "preempted")
    copying = Counter({stack: count for stack, count in stacks.items() if "newstack;runtime.copystack" in stack})
    whole = r"runtime.goexit;main.rivals.(func1;(main.goLeft;)+|func2;(main.goRight;)+)runtime.morestack;"
    assert sum(count for stack, count in copying.items() if re.match(whole, stack)) > 0.9 * copying.total()
    assert [stack for stack in copying if re.search("main.go(Left|Right)", stack) and not re.match(whole, stack)] == []
    # This is where the frame pointers lead partly into the old stack.
    assert any(re.match(whole + ".*runtime.adjustframe", stack) for stack in copying)
    assert not any(re.match("runtime.goexit;.*runtime.newstack;.*runtime.goschedImpl", stack) for stack in stacks)


@needs_x86_64
def test_a_32_bit_program_gets_no_advice_that_cannot_help():
    # It stands in for a real one, since compiling Go's runtime for another architecture takes many seconds.
    Path("app.s").write_text("""
        .section .go.buildinfo, "aw"; .long 0
        .text; .globl _start; .type spin, @function
        _start: call spin; mov $1, %eax; xor %ebx, %ebx; int $0x80
        spin: push $1; mov $1, %ebp; mov $200000000, %ecx; 1: dec %ecx; jnz 1b; pop %eax; ret
        .size spin, . - spin
    """)
    run("gcc", "-m32", "-nostdlib", "-static", "-o", "app", "app.s")
    record("./app")
    shortfalls = str(report()["quality"]["shortfalls"])
    assert "64-bit GOARCH" in shortfalls and "--call-graph" not in shortfalls


@needs_x86_64
def test_a_write_barrier_that_flushes_its_buffer_keeps_its_callers(go_build):
    stacks = record(go_build(*STRIPPED), "barriers")
    check(stacks, "runtime.wbBufFlush.func1", r"runtime.goexit;.+;runtime.(gcWriteBarrier|bulkBarrier|wbBufFlush)")
    check(stacks, "main.shuffle", MAIN + "main.barriers;main.shuffle")
    assert any(re.search("main.shuffle;(runtime.)?gcWriteBarrier.*wbBufFlush.func1", stack) for stack in stacks)


def test_a_function_that_a_signal_preempts_keeps_its_callers(go_build):
    prof("record", "-e", "cpu-clock:u", "-c", 20000, "--", go_build(*STRIPPED), 0.5, "preempted")
    stacks = [line.split(";", 1)[1] for line in prof("export", "--format", "folded").stdout.splitlines()]
    preempted = [stack for stack in stacks if re.search(r"main\.waitFor;.*asyncPreempt", stack) and stack[0] != "["]
    assert preempted
    for stack in preempted:
        assert re.match(MAIN + r"main.preempted;main.waitFor;(\S*Load\w*;)?runtime.asyncPreempt", stack)


@needs_x86_64
def test_cgo_is_followed_in_both_directions(go_build):
    stacks = record(go_build(CGO_ENABLED="1", CGO_CFLAGS="-O2 -g -fno-omit-frame-pointer"), "into_c", "out_of_c")
    check(stacks, "c_leaf", MAIN + "main.intoC;" + INTO_C + r"runtime.asmcgocall;_cgo_\w+;c_outer;c_leaf")
    through_c = r"runtime.asmcgocall;(_cgo_\w+;)?c_calls_back;calledBack;crosscall2"
    if " go1.19" not in run(GO, "version").stdout:
        through_c = f"({through_c}|runtime.systemstack_switch)"
    check(stacks, "main.leaf",
          MAIN + "main.outOfC;" + INTO_C + through_c + ";runtime.cgocallback;.*main.calledBack;" + LEAF)


def test_a_callback_from_c_without_frame_pointers_continues_on_its_goroutine(go_build):
    program = go_build(*STRIPPED, CGO_ENABLED="1", CGO_CFLAGS=NO_FRAME_POINTERS)
    check(record(program, "out_of_c"), "main.leaf", MAIN + "main.outOfC;" + INTO_C
          + "runtime.systemstack_switch;runtime.cgocallback;.*main.calledBack;" + LEAF)


IN_PID_NAMESPACE = ("unshare", "--pid", "--fork", "--mount-proc")


@needs_root
@needs_x86_64
@pytest.mark.parametrize("around, flags", [((), ()), ((), ("--per-task", "-k", "realtime")), (IN_PID_NAMESPACE, ())])
def test_c_without_frame_pointers_is_under_its_goroutine(go_build, around, flags):
    program = go_build(*STRIPPED, CGO_ENABLED="1", CGO_CFLAGS=NO_FRAME_POINTERS)
    # The first case lasts until the probe is loaded. The shell makes the program a task that has inherited the events.
    run(*around, PROF, "record", "-e", "cpu-clock:u", *flags, "--",
        "sh", "-c", '"$0" 0.15 inlined inlined inlined into_c nested_c; true', program)
    in_c = {stack: count for stack, count in folded().items()
            if "runtime.asmcgocall;" in stack and ("_Cfunc_" in stack or stack.startswith("["))}
    direct = "main.intoC;" + INTO_C + "runtime.asmcgocall;"
    nested = "main.nestedC;" + INTO_C + "runtime.systemstack_switch;runtime.cgocallback;.*main.calledBack;" + direct
    check(in_c, "", MAIN + f"({direct}|{nested}|main.nestedC;{INTO_C}runtime.asmcgocall;)")
    for expected in direct, nested:
        assert any(re.match(MAIN + expected, stack) for stack in in_c)


def changed_copy(program, change):
    content = bytearray(program.read_bytes())
    change(content)
    Path("app").write_bytes(content)
    Path("app").chmod(0o755)
    return "./app"


def test_a_program_needs_no_section_headers(go_build):
    def remove_sections(content):
        struct.pack_into("<Q", content, 40, 0)
        struct.pack_into("<2H", content, 60, 0, 0)
    check(record(changed_copy(go_build(*STRIPPED), remove_sections), "inlined"), *CASES["inlined"])


def test_a_malformed_table_costs_only_its_names(go_build):
    def spoil_function_count(content):
        # Go itself does not read this field.
        header = re.search(rb"[\xf0\xf1]\xff\xff\xff\0\0[\1\4]\x08", content).start()
        struct.pack_into("<Q", content, header + 8, 1 << 40)
    stacks = record(changed_copy(go_build(*STRIPPED), spoil_function_count), "inlined")
    assert stacks and not any("main." in stack for stack in stacks)
    assert "app is damaged" in str(report()["quality"]["shortfalls"])
    assert sum(count for stack, count in stacks.items() if stack.startswith("[cut]")) < 0.2 * stacks.total()
    # The same rules serve the versions of Go whose table prof does not read.
    stacks = record(changed_copy(go_build(), spoil_function_count), "inlined")
    check(stacks, "main.inlined;main.leaf", r"runtime.goexit(\.abi0)?;runtime.main;main.main;main.inlined;main.leaf")
