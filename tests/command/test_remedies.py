"""A remedy must suit the flags that were used, the language and the binary."""
import os
import re
import resource
import shutil
import zipfile
from pathlib import Path

import pytest

from harness import needs_perf, needs_root, perf, prof, prof_as_user, report, run

RATE = ("-F", 2000)
FROM_ARCHIVE = r"""
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
int main(void) {
  char* archive = mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, open("app.zip", O_RDONLY), 0);
  ((void (*)(void))((char*)memmem(archive, 4096, "CODE", 4) + 4))();
}
"""
COUNT_DOWN = bytes.fromhex("b900000020" "ffc9" "75fc" "c3")


def shortfalls(kind):
    return [one for one in report()["quality"]["shortfalls"] if one["kind"] == kind]


def largest(kind):
    """A sample or two from the program's start or exit may have a cause of their own."""
    return max(shortfalls(kind), key=lambda one: one["samples"])


@pytest.mark.parametrize("flag", ["-fno-omit-frame-pointer", "-fomit-frame-pointer"])
def test_the_largest_copy_and_frame_pointers_are_advised_only_if_lacking(build, flag):
    shutil.copy(build("descent.c", flag), "app")
    prof("record", *RATE, "--call-graph", "dwarf,65528", "./app", 2000, 0.1)
    os.remove("app")
    found = largest("cut_stacks")
    assert found["cause"] == "copy_too_short" and "65528" not in found["remedy"]
    assert ("-fno-omit-frame-pointer" in found["remedy"]) == (flag == "-fomit-frame-pointer")


@pytest.mark.parametrize("comment, advice", [("GHC 9.4.7", "Haskell"), ("rustc version 1.70.0", "-C force-frame")])
def test_a_compiler_is_known_by_its_comment(build, comment, advice):
    Path("comment").write_text(comment + "\0")
    run("objcopy", "--update-section", ".comment=comment", build("split.c", "-fomit-frame-pointer"), "app")
    prof("record", *RATE, "--call-graph", "fp", "./app", 0.1)
    found = largest("cut_stacks")
    assert advice in found["remedy"] and "-fno-omit" not in found["remedy"]


def test_a_stripped_binary_of_go_gets_the_advice_for_go(build):
    Path("info").write_bytes(b"\xff Go buildinf:")
    run("objcopy", "--strip-all", "--add-section", ".go.buildinfo=info", build("split.c"), "app")
    prof("record", *RATE, "./app", 0.1)
    found = largest("unnamed_samples")
    assert "-ldflags" in found["remedy"]


@needs_perf
def test_a_file_that_was_overwritten_is_not_called_closed(build):
    shutil.copy(build("split.c"), "app")
    perf("record", "-o", "perf.data", "-N", "-e", "cpu-clock", *RATE, "--call-graph", "dwarf", "./app", 0.1)
    Path("app").write_text("#!/bin/sh\n")
    found = shortfalls("unnamed_samples") + shortfalls("cut_stacks")
    assert [one["cause"] for one in found] == ["file_differs", "no_unwind_file"]
    assert not any("root" in one["remedy"] for one in found)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs x86-64")
def test_an_archive_that_is_there_is_not_called_missing():
    with zipfile.ZipFile("app.zip", "w") as archive:
        archive.writestr("code", b"CODE" + COUNT_DOWN)
    run("gcc", "-D_GNU_SOURCE", "-xc", "-", "-o", "app", input=FROM_ARCHIVE)
    prof("record", *RATE, "./app")
    found = largest("unnamed_samples")
    assert "app.zip is not an ELF file" in found["message"] and "unpack" in found["remedy"]


@needs_root
@pytest.mark.parametrize("flags", [[], ["--per-task"]])
def test_a_recording_of_a_cgroup_says_nothing_of_process_1(cgroups, flags):
    service = cgroups.make("service")
    recorded = prof("record", *flags, "-a", "-G", service, "--", *cgroups.inside(service, "true"))
    assert "process 1 " not in recorded.stderr + prof("report").stdout


def test_each_stripped_binary_is_named_with_the_places_that_were_tried(build):
    for name in ("first", "second"):
        run("strip", "-o", name, build("split.c"))
    prof("record", *RATE, "sh", "-c", "./first 0.2; ./second 0.1")
    assert [one["binary"] for one in shortfalls("unnamed_samples")][:2] == ["first", "second"]
    assert "sought" not in prof("report").stderr
    build_id = run("readelf", "-n", "first").stdout.split("Build ID: ")[1].split()[0]
    for command in ("report", "script"):
        told = prof(command, "-v").stderr
        for name in ("first", "second"):
            assert f"the symbols of {Path(name).resolve()} were sought in:\n  {Path(name).resolve()}: found\n" in told
        assert f"  /usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug: not there\n" in told


def test_a_loss_is_told_once_without_advice_that_was_taken_or_cannot_be(build):
    def little_locked_memory():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (1 << 20, 1 << 20))

    script = f"kill -STOP $PPID; {build('split.c')} 0.5; kill -CONT $PPID"
    flags = ("-m", 4096, "-F", 20000, "--call-graph", "fp", "-e", "cpu-clock,task-clock,cpu-clock:u")
    told = prof_as_user("record", *flags, "sh", "-c", script, preexec_fn=little_locked_memory).stderr
    assert "to fit the limit on locked memory" in told and told.count("so shares may be skewed") == 1
    for text in (told, prof("report").stdout):
        assert "more locked memory" in text and "(-m)" not in text and "--call-graph fp" not in text


def test_a_deep_stack_with_frame_pointers_is_not_sent_in_a_circle(build):
    prof("record", *RATE, build("descent.c"), 2000, 0.1)
    remedy = largest("cut_stacks")["remedy"]
    assert "perf_event_max_stack" in remedy and "--call-graph fp" not in remedy


def test_a_depth_that_the_user_chose_is_named_as_the_limit(build):
    prof("record", *RATE, "--call-graph", "fp,8", build("descent.c"), 30, 0.1)
    assert largest("cut_stacks")["remedy"] == "record again without the limit of 8 frames"


def test_stripped_haskell_is_known_by_its_runtime(build):
    Path("rts.c").write_text('const char name[] = "GHCRTS";')
    run("strip", "-o", "app", build("split.c", "-fomit-frame-pointer", str(Path("rts.c").resolve())))
    prof("record", *RATE, "--call-graph", "fp", "./app", 0.1)
    assert "-fexpose-internal-symbols" in largest("unnamed_samples")["remedy"]


def test_binaries_of_one_name_are_told_apart(build):
    for folder, flag in (("one", "-O1"), ("two", "-O2")):
        os.mkdir(folder)
        run("strip", "-o", f"{folder}/app", build("split.c", flag))
    prof("record", *RATE, "sh", "-c", "one/app 0.2; two/app 0.1")
    named = [one["binary"] for one in shortfalls("unnamed_samples")]
    assert named[:2] == [f"{Path.cwd()}/one/app", f"{Path.cwd()}/two/app"]


def test_each_event_is_judged_alone_and_diff_tells_of_a_fault_on_both_sides(build):
    deep = f"{build('descent.c', '-fomit-frame-pointer')} 2000 0.1"
    for output in ("old.data", "perf.data"):
        prof("record", "-o", output, "-e", "cpu-clock/freq=2000/,page-faults/period=1/", "sh", "-c",
             f"{deep}; dd if=/dev/zero of=/dev/null bs=60M count=1")
    told = prof("export", "--format", "folded", "-e", "cpu-clock/freq=2000/").stderr
    assert re.search(r"for cpu-clock\S*, [\d.]+% of stacks are cut in descent", told) and "for page-faults" not in told
    assert "stacks are cut" in "".join(prof("diff", "old.data", "perf.data").stdout.splitlines())
