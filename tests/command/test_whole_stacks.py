"""Stacks that are whole are not called cut, and those that are cut still are."""
import os
import platform
import re
from collections import Counter

import pytest

from harness import prof, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")

LIBC = r"((__libc_start|libc\.so|start_thread|_*clone|__GI_)[^;]*;)"
FIBERS = {"zero": "", "function": "", "fcontext": "", "junk": "", "called": "call_on;", "linked": "link_on;",
          "edge": "call_on;", "context": r"[^;\[]+;"}
LOOK_ALIKES = {"wrong_table": "with_wrong_table;", "no_table": "with_no_table;", "overwritten": ""}
BUILDS = pytest.mark.parametrize("flags", [(), ("-fomit-frame-pointer",)], ids=["frame-pointers", "plain"])


def recorded(program, *cases, flags=(), event="cpu-clock:u"):
    prof("record", "-e", event, "-F", "4000", *flags, "--", program, *cases)
    text = prof("report", "--sort", "comm", "-g", "folded,0,caller,count", "--no-inline").stdout
    return Counter({stack: int(count) for count, stack in re.findall(r"^(\d+) (.+)$", text, re.M)})


def check(counts, chosen, expected):
    """Every stack in which `chosen` is found is `expected`, and there are some."""
    found = [stack for stack in counts if re.search(chosen, stack)]
    assert found and all(re.fullmatch(expected, stack) for stack in found), (chosen, counts)


@BUILDS
def test_a_fiber_is_whole_from_its_first_function(build, flags):
    counts = recorded(build("fibers.c", *flags), *FIBERS)
    for case, start in FIBERS.items():
        check(counts, f"in_{case};.*leaf$", f"{start}in_{case};work;leaf")
    check(counts, "leaf$", r".*in_\w+;work;leaf")


@BUILDS
def test_a_zero_in_the_middle_of_a_stack_is_no_root(build, flags):
    counts = recorded(build("fibers.c", *flags), *LOOK_ALIKES)
    for case, caller in LOOK_ALIKES.items():
        whole = f"_start;{LIBC}+main;run;{caller}" if case == "no_table" else "never"
        check(counts, f"in_{case};.*leaf$", rf"(\[cut\];{caller}|{whole})in_{case};work;leaf")


def test_a_fiber_deeper_than_the_copy_is_whole_only_with_frame_pointers(build):
    check(recorded(build("fibers.c"), "deep"), "leaf$", "in_deep;(descend;){61}work;leaf")
    check(recorded(build("fibers.c", "-fomit-frame-pointer"), "deep"), "leaf$", r"\[cut\];(descend;)+work;leaf")


def test_the_kernels_walk_of_a_fiber_is_not_called_cut(build):
    counts = recorded(build("fibers.c"), "fcontext", "context", flags=["--call-graph", "fp"])
    for case in "fcontext", "context":
        check(counts, f"in_{case};.*leaf$", rf"([^;\[]+;)+in_{case};(work;)?leaf")


def test_a_greenlet_does_not_get_the_callers_of_another():
    if run("/usr/bin/python3", "-c", "import greenlet", status=None).returncode != 0:
        pytest.skip("needs python3-greenlet")
    script = ("import greenlet\n"
              "def spin(): sum(range(3000000)); main.switch(); sum(range(3000000))\n"
              "main = greenlet.getcurrent(); other = greenlet.greenlet(spin); other.switch()\n"
              "sorted([1], key=lambda _: other.switch())")
    check(recorded("/usr/bin/python3", "-c", script), "inner_bootstrap", "greenlet::UserGreenlet::inner_bootstrap.*")


@pytest.fixture(params=[64, 32])
def outer_frames(request, build):
    return build_32_bit(build) if request.param == 32 else build("outer_frames.c")


def build_32_bit(build, *flags):
    if not os.path.exists("/usr/lib32/crt1.o"):
        pytest.skip("needs libc6-dev-i386")
    program = build("outer_frames.c", "-m32", *flags)
    if run("env", program, status=None).returncode != 0:
        pytest.skip("needs a kernel that runs 32-bit programs")
    return program


def test_a_walk_beyond_the_copy_is_whole_at_main_or_a_start_routine_and_nowhere_else(outer_frames):
    counts = recorded(outer_frames, "big", "big_thread", "at_exit")
    check(counts, "main;big;.*leaf$", f"(_start;)?{LIBC}+main;big;work;leaf")
    check(counts, "in_thread;.*leaf$", f"{LIBC}+in_thread;big;work;leaf")
    # exit calls its handlers much as the start-up code calls main.
    check(counts, "at_exit;.*leaf$", r"\[cut\];([^;]+;)+at_exit;big;work;leaf")


def test_a_large_frame_without_frame_pointers_is_cut(build):
    check(recorded(build("outer_frames.c", "-fomit-frame-pointer"), "big"), "leaf$", r"\[cut\];big;work;leaf")


@pytest.mark.parametrize("flags", [(), ("-fomit-frame-pointer",), ("-static", "-fno-pie")],
                         ids=["frame-pointers", "plain", "static"])
def test_32_bit_stacks_are_whole(build, flags):
    counts = recorded(build_32_bit(build, *flags), "plain", "thread", "signal", "rt_signal", "system_calls")
    main = f"_start;{LIBC}+main;"
    signals = [f"{main}([^;]+;)+__kernel_{name};handler;work;leaf" for name in ("sigreturn", "rt_sigreturn")]
    kinds = f"{main}work;leaf", f"{LIBC}+in_thread;work;leaf", *signals
    check(counts, "leaf$", "|".join(kinds))
    for kind in kinds:
        check(counts, f"^{kind}$", kind)
    check(counts, "getppid;__kernel_vsyscall$", f"{main}system_calls;_*getppid;__kernel_vsyscall")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to sample the kernel")
def test_a_32_bit_system_call_has_its_callers(build):
    counts = recorded(build_32_bit(build), "system_calls", event="cpu-clock")
    check(counts, "getppid;__kernel_vsyscall;", f"_start;{LIBC}+main;system_calls;_*getppid;__kernel_vsyscall;.+")


def test_32_bit_stacks_by_the_kernels_walk(build):
    counts = recorded(build_32_bit(build), "plain", "thread", flags=["--call-graph", "fp"])
    check(counts, "leaf$", f"{LIBC}*(main|in_thread);(work;)?leaf")


def test_a_32_bit_fiber_is_whole(build):
    check(recorded(build_32_bit(build), "context"), "leaf$", "in_context;work;leaf")


def test_32_bit_stacks_with_frame_pointers_and_no_tables(build):
    counts = recorded(build_32_bit(build, "-fno-asynchronous-unwind-tables"), "plain", "big", "thread")
    check(counts, "leaf$", f"(main;(big;)?|{LIBC}+in_thread;)work;leaf")
    check(counts, "big;.*leaf$", "main;big;work;leaf")
