"""musl has neither unwind tables nor frame pointers."""
import platform
import re
import shutil
from pathlib import Path

import pytest

from harness import run
from test_stacks import record, stacks, total

SOURCE = Path(__file__).parents[1] / "workloads" / "libc_work.c"

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("musl-gcc"),
                                reason="needs musl-gcc on x86-64")


def record_work(*flags):
    run("musl-gcc", "-O2", "-fno-asynchronous-unwind-tables", *flags, "-o", "work", SOURCE)
    record("./work")
    counts = stacks()
    assert counts.total() > 300
    assert total(counts, r"\[cut\]") < 0.05 * counts.total(), counts
    return counts


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
def test_time_in_the_library_reaches_its_callers(flags):
    counts = record_work(*flags)
    for path in ("main;work;prints;snprintf;", "work;allocates;", "work;sorts;qsort", "work;matches;regexec",
                 "work;raise;.*handler;prints;"):
        assert total(counts, path) > 0, (path, counts)
    whole = r"^(_start;[^;]+;main|[^;]+;[^;]+);work;(raise;.*handler;)?(prints|allocates|sorts|matches|asks_kernel)\b"
    for stack in counts:
        if re.search(r";(prints|allocates|sorts|matches|asks_kernel)\b", stack) and "[cut]" not in stack:
            assert re.search(whole, stack), stack


def test_no_symbol_is_needed():
    record_work("-static", "-s")


def test_a_buffer_that_is_never_touched_cuts_only_the_first_stacks():
    Path("gap.c").write_text("""
        #include <time.h>
        __attribute__((noinline)) void sparse(void) {
          volatile char buffer[20000];
          while (clock() < CLOCKS_PER_SEC) for (int i = 0; i < 100000; ++i) buffer[0] = buffer[1];
        }
        int main(void) { sparse(); return 0; }""")
    run("musl-gcc", "-O2", "-static", "-o", "gap", "gap.c")
    record("./gap")
    assert total(stacks(), "^_start;.*main;sparse$") > 0


def test_the_function_after_the_signal_trampoline_is_not_taken_for_it():
    Path("next.c").write_text(r"""
        __asm__("trampoline: mov $15, %rax; syscall; follower: loop follower; ret");
        void follower(long, long, long, long count);
        int main(void) { follower(0, 0, 0, 300000000); return 0; }""")
    run("musl-gcc", "-O2", "-static", "-o", "next", "next.c")
    record("./next")
    counts = stacks()
    assert total(counts, "^_start;.*main;follower$") == total(counts, "follower") > 20, counts
