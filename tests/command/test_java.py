"""Java programs have their own frames, with no flag. PROF_TEST_JAVA names another `java` than Debian's."""
import os
import platform
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import WORKLOADS, needs_root, prof, run, samples_by, wait_until

pytestmark = [pytest.mark.skipif(not shutil.which("javac"), reason="needs a JDK"),
              pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")]

JAVA = [os.environ.get("PROF_TEST_JAVA", "java"), "-XX:-UsePerfData"]
SOURCE = WORKLOADS / "java" / "Cases.java"
RECORD = ["record", "-e", "cpu-clock:u", "-F", 1000]
MAIN = r"[^[][^;]*;([^;]+;)*JavaCalls::call_helper[^;]*;main;"
LAMBDA = r"repeat;Cases\$\$Lambda.run;"
# For each case: the samples that it is about, and the only stacks that they may have.
CASES = {
    "calls": ("(often|seldom);burn", MAIN + LAMBDA + "serve;(often|seldom);burn"),
    "deep": ("descend.*burn", MAIN + "(descend;){151}" + LAMBDA + r"lambda\$descend\$\d;burn"),
    "shapes": (r"\.size$|stub: vtable", MAIN + LAMBDA + r"measure;(Cases\$\w+\.size|\[stub: vtable chunks\])$"),
    "native": (";deflate(;|$)", MAIN + LAMBDA + r"compress;(java.util.zip.Deflater.\w+;)+Java_java_util_zip_Deflater"),
}


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("java")
    run("javac", "-J-XX:TieredStopAtLevel=1", "--release", 11, "-d", directory, SOURCE)
    return directory


def read_stacks(*flags):
    """Without the thread's name, the workload's package and its main class."""
    stacks = Counter()
    for line in prof("export", "--format", "folded", *flags).stdout.splitlines():
        stack, samples = line.rsplit(" ", 1)
        stacks[re.sub(r"shop\.(Cases\.)?| \[[^;]*\](?=;|$)", "", stack.partition(";")[2])] += int(samples)
    return stacks


def count(stacks, pattern):
    return sum(samples for stack, samples in stacks.items() if re.search(pattern, stack))


def record(classes, flags, seconds, *cases, before=("--",)):
    # The pause keeps the VM there for its last samples to be read.
    prof(*RECORD, *before, *JAVA, *flags, "-cp", classes, "shop.Cases", seconds, *cases, 300)
    return read_stacks()


def check_cases(stacks, cases):
    for case in cases:
        about, whole = CASES[case]
        wrong = {stack: samples for stack, samples in stacks.items()
                 if re.search(about, stack) and not re.match(whole, stack)}
        assert count(stacks, about) >= 20, (case, stacks.most_common(20))
        assert sum(wrong.values()) <= 2 + count(stacks, about) // 20, (case, wrong)


@pytest.mark.parametrize("flags", [["-Xint"], ["-Xbatch", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"],
                                   ["-Xbatch", "-XX:-TieredCompilation", "-XX:+UseG1GC"]], ids=["int", "c1", "c2"])
def test_stacks_are_whole_in_each_tier(classes, flags):
    stacks = record(classes, flags, 0.2, *CASES)
    check_cases(stacks, CASES)
    assert 0.55 < count(stacks, "often;burn") / count(stacks, "(often|seldom);burn") < 0.92
    line = next(number for number, text in enumerate(SOURCE.read_text().splitlines(), 1) if "step < count" in text)
    assert any(place.endswith(f"Cases.java:{line}") for place, _ in samples_by("srcline").most_common(3))


@pytest.mark.parametrize("flag", ["-Xint", "-Xbatch"])
def test_a_successor_takes_no_samples(classes, flag):
    stacks = record(classes, [flag, "-XX:+UseSerialGC"], 0.12, *["tenants"] * 3)
    assert count(stacks, "first;.*Tenant1.run|second;.*Tenant2.run") > 20
    assert count(stacks, "first;.*Tenant2.run|second;.*Tenant1.run") == 0


@needs_root
def test_a_container_is_read_by_its_cgroup(classes, cgroups):
    name = cgroups.make("java")
    container = cgroups.inside(name, "unshare", "--pid", "--mount-proc", "--fork")
    check_cases(record(classes, [], 0.2, "calls", before=["-a", "-G", name, "--", *container]), ["calls"])


@needs_root
def test_a_waiting_thread_has_frames_on_attach(classes, spawn):
    java = spawn(*JAVA, "-cp", classes, "shop.Cases", 0, "ready", "nap", stdout=subprocess.PIPE)
    java.stdout.readline()
    tasks = [task for task in Path(f"/proc/{java.pid}/task").iterdir() if (task / "comm").read_text() == "java\n"]
    wait_until(lambda: all("futex" in (task / "wchan").read_text() for task in tasks))
    prof("record", "--wall", "-p", java.pid, "--duration", 0.3)
    assert count(read_stacks(), "main;nap;java.lang.Thread.sleep")
