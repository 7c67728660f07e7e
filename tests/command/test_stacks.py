"""Whole stacks with no flags, on workloads whose stacks are known."""
import os
import platform
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from harness import CORPUS, needs_corpus, needs_perf, perf, prof, report, run

NO_FRAME_POINTERS = ("-fomit-frame-pointer",)
START = r"(__libc_start[\w@.]*;|libc\.so\.6\S*?;)+"
MAIN = rf"_start;{START}main;"
THREAD = r"(__GI_)?_*(clone3?|thread_start|libc\.so\.6\S*?);(start_thread|libc\.so\.6\S*?);"
SIGNAL = r"interrupted;([^;]+;)+handler;spin;leaf"

# For each case of stacks.c: the only stacks that its busy functions may have.
# The handler needs a large copy, so it runs before the recorder may have changed to a small one.
CASES = {
    "in_handler": MAIN + "in_handler;" + SIGNAL,
    "two_callers": MAIN + "two_callers;(heavy|light);leaf",
    "copies": MAIN + "copies;copy_(much|little)(;[^;]+)?",
    "prologues": MAIN + "prologues;all_prologue(;nothing)?",
    "vdso": MAIN + "vdso;read_clock;[^;]*clock_gettime[^;]*(;[^;]+)+",
    "plt": MAIN + "plt;through_plt(;[^;]+)?",
    "jit": MAIN + "jit;[^;]+;[^;]+;called_back;spin;leaf",
    "thread": THREAD + "thread_main;spin;leaf",
    "context": r"[^;\[]+;coroutine;spin;leaf",
    "last_call": MAIN + "last_call;never_returns;spin;leaf",
}


def record(*command, flags=()):
    prof("record", "-e", "cpu-clock:u", "-F", "4000", *flags, "--", *command)


def stacks(*flags):
    """Sample counts by stack, outermost frame first."""
    text = prof("report", "--sort", "comm", "-g", "folded,0,caller,count", "--no-inline", *flags).stdout
    return Counter({stack: int(count) for count, stack in re.findall(r"^(\d+) (.+)$", text, re.M)})


def total(counts, pattern):
    return sum(count for stack, count in counts.items() if re.search(pattern, stack))


def check_every_case(program, flags=()):
    record(program, 0.04, *CASES, flags=flags)
    counts = stacks()
    for case, whole in CASES.items():
        assert total(counts, f"^{whole}$") >= 20, (case, counts)
    known = "|".join(f"^{whole}$" for whole in CASES.values())
    for stack in counts:
        if re.search(r"(^|;)(leaf|nothing|all_prologue|through_plt|copy_much|copy_little)(;[^;]+)?$", stack):
            assert re.search(known, stack) or "_dl_runtime_resolve" in stack, stack
    assert total(counts, r"\[cut\]") <= 2, counts  # the start files' few instructions have no tables


@pytest.mark.parametrize("flags", [
    NO_FRAME_POINTERS, (), (*NO_FRAME_POINTERS, "-static"), ("-fuse-ld=gold", "-no-pie"),
    (*NO_FRAME_POINTERS, "-fuse-ld=lld"), (*NO_FRAME_POINTERS, "-fno-asynchronous-unwind-tables"),
], ids=["plain", "frame-pointers", "static", "gold", "lld", "debug-frame"])
def test_every_case_is_whole_by_default(build, flags):
    for linker in re.findall(r"-fuse-ld=(\w+)", " ".join(flags)):
        if not shutil.which(f"ld.{linker}"):
            pytest.skip(f"needs ld.{linker}")
    check_every_case(build("stacks.c", *flags))


@pytest.mark.parametrize("flags", [("--call-graph", "dwarf"), ("--keep-stacks",)], ids=["dwarf", "kept"])
def test_every_case_is_whole_in_other_modes(build, flags):
    check_every_case(build("stacks.c", *NO_FRAME_POINTERS), flags)


@pytest.mark.parametrize("case, much, little", [("two_callers", "heavy", "light"),
                                                ("copies", "copy_much", "copy_little")])
def test_a_frameless_leaf_is_shared_between_its_callers(build, case, much, little):
    record(build("stacks.c"), 0.4, case)
    counts = stacks()
    shares = [total(counts, f"main;{case};{caller};") / sum(counts.values()) for caller in (much, little)]
    assert shares == pytest.approx([0.75, 0.25], abs=0.08)


def test_a_file_without_section_headers_is_unwound(build):
    image = bytearray(build("stacks.c", *NO_FRAME_POINTERS).read_bytes())
    image[40:48], image[60:64] = bytes(8), bytes(4)
    with open("bare", "wb") as file:
        file.write(image)
    os.chmod("bare", 0o755)
    record("./bare", 0.1, "two_callers")
    assert report()["quality"]["whole_stacks"] > 0.99


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
def test_code_with_no_tables_and_no_frame_pointers_is_whole(build):
    check_every_case(build("stacks.c", *NO_FRAME_POINTERS, "-fno-asynchronous-unwind-tables", "-g0"))


@pytest.mark.parametrize("flags", [NO_FRAME_POINTERS, ()], ids=["plain", "frame-pointers"])
def test_a_handler_on_another_stack_is_true_as_far_as_it_goes(build, flags):
    record(build("stacks.c", *flags), 0.05, "on_other_stack")
    leaves = [stack for stack in stacks() if stack.endswith("leaf")]
    assert leaves
    for stack in leaves:
        assert re.fullmatch(rf"{MAIN}on_other_stack;{SIGNAL}|\[cut\];[^;]+;[^;]+;handler;spin;leaf", stack)


def test_recursion_beyond_the_copy_is_cut_and_not_joined_to_another_caller(build):
    record(build("stacks.c", *NO_FRAME_POINTERS), 0.2, "recursion")
    counts = stacks()
    shallow = total(counts, rf"^{MAIN}recursion;seen_shallow;(descend;){{11}}leaf$")
    deep = total(counts, r"^\[cut\];(descend;){20,}leaf$")
    assert shallow + deep == total(counts, "leaf$")
    assert deep / (shallow + deep) == pytest.approx(0.5, abs=0.12)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="elsewhere libc keeps frame pointers")
def test_recursion_beyond_the_copy_follows_frame_pointers(build):
    record(build("stacks.c"), 0.2, "recursion")
    counts = stacks()
    deep = total(counts, rf"^{MAIN}recursion;only_deep;(descend;){{101}}leaf$")
    shallow = total(counts, rf"^{MAIN}recursion;seen_shallow;(descend;){{11}}leaf$")
    assert shallow + deep >= 0.98 * total(counts, "leaf$")
    assert deep / (shallow + deep) == pytest.approx(0.5, abs=0.12)


@needs_perf
def test_stock_perf_finds_the_same_callers_in_kept_stacks(build):
    record(build("stacks.c", *NO_FRAME_POINTERS), 0.1, "two_callers", flags=["--keep-stacks"])
    ours = stacks()
    samples = perf("script", "--no-inline", "-F", "ip,sym").stdout.split("\n\n")
    theirs = Counter(";".join(reversed(re.findall(r"^\s*\w+ (\S+)$", sample, re.M))) for sample in samples)
    for caller in ("heavy", "light"):
        pattern = f"main;two_callers;{caller};leaf$"
        assert total(theirs, pattern) == total(ours, pattern) > 20


def test_the_compilers_stacks_reach_main():
    with open("small.cpp", "w") as file:
        file.write("#include <map>\n#include <string>\nint f(std::map<std::string, int>& m) { return m[\"a\"]++; }\n")
    if "clang" in run("g++", "--version").stdout:
        pytest.skip("needs GCC")
    prof("record", "--", "g++", "-O2", "-c", "small.cpp")
    counts = stacks("--comms", "cc1plus")
    before_or_after_main = total(counts, r"_dl_start|execve|do_exit")
    assert total(counts, ";main;") >= 0.97 * (counts.total() - before_or_after_main) > 0.8 * counts.total()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to sample the kernel")
@pytest.mark.parametrize("launcher", [(), ("setarch", "-R")], ids=["random-stack", "fixed-stack"])
def test_time_in_execve_is_not_blamed_on_the_new_program(build, launcher):
    programs = build("exec_chain.c", "-static"), build("exec_chain.c", "-static", "-DPADDED")
    prof("record", "-e", "cpu-clock", "-F", "4000", "--", *launcher, *programs, 400)
    counts = stacks()
    assert total(counts, "load_elf_binary") >= 20, counts
    assert total(counts, "never_runs") == 0, counts


@needs_corpus
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an assembler for x86-64")
def test_real_pebs_samples_have_the_registers_from_after_their_instruction(build):
    recording = CORPUS / "pipe-zstd2-dwarf-6.16.data"
    mappings = prof("script", "--show-mmap-events", "-i", recording, status=None).stdout
    program = Path("symfs" + re.search(r"r-xp (/\S+/fib_example)", mappings)[1])
    program.parent.mkdir(parents=True)
    shutil.copy(build("pebs_stand_in.S", "-shared", "-nostdlib", "-Wl,-z,max-page-size=0x10000"), program)
    counts = Counter()
    folded = prof("export", "--format", "folded", "--symfs", "symfs", "-i", recording, status=None).stdout
    for line in folded.splitlines():
        stack, count = line.rsplit(" ", 1)
        counts[re.sub(r"(;fib){2,}$", ";fibs", stack).removeprefix("fib_example;")] += int(count)
    # Of its 485 samples in that function, 91 are of the return, which leaves no trace of where it went.
    assert (counts["root;fibs"] + counts["root;fib"], counts["[cut];fib"]) == (394, 91), counts
