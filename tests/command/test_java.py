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

JAVA = [os.environ.get("PROF_TEST_JAVA", "java"), "-XX:-UsePerfData", "-Xmn256m"]
SOURCE = WORKLOADS / "java" / "Cases.java"
RECORD = ["record", "-e", "cpu-clock:u", "-F", 1000]
if os.geteuid() == 0:
    RECORD += ["-m", "32M"]  # to hold all that a slow prof has yet to read
MAIN = r"[^[][^;]*;([^;]+;)*JavaCalls::call_helper[^;]*;main;"
LAMBDA = r"repeat;Cases\$\$Lambda.run;"
# For each case: the samples that it is about, and the only stacks that they may have.
CASES = {
    "calls": ("(often|seldom);burn", MAIN + LAMBDA + "serve;(often|seldom);burn"),
    "deep": ("descend.*burn", MAIN + "(descend;){151}" + LAMBDA + r"lambda\$descend\$\d;burn"),
    "shapes": (r"\.size$|stub: vtable", MAIN + LAMBDA + r"measure;(Cases\$\w+\.size|\[stub: vtable chunks\])$"),
    "native": (";deflate(;|$)", MAIN + LAMBDA + r"compress;(java.util.zip.Deflater.\w+;)+Java_java_util_zip_Deflater"),
    "tenant": (r"T\d+1\.run", MAIN + r"first;repeat;Cases\$T\d+1.run"),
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


def has_ended(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def record(classes, flags, seconds, *cases, options=(), wrapper=()):
    """The command ends when the cases are done, but the VM stays until prof has read its last samples."""
    script = '"$@" <hold >finished 2>errors & echo $! >pid; read _ <finished'
    os.mkfifo("hold")
    os.mkfifo("finished")
    with open("hold", "r+b", buffering=0):
        prof(*RECORD, *options, "--", "sh", "-c", script, "sh", *wrapper, *JAVA, *flags, "-cp", classes, "shop.Cases",
             seconds, *cases, "ready", "await")
    wait_until(lambda: has_ended(int(Path("pid").read_text())))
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


@pytest.mark.parametrize("flag, collector", [("-Xint", "Shenandoah"), ("-Xint", "Serial"), ("-Xbatch", "Serial")])
def test_a_successor_takes_no_samples(classes, flag, collector):
    stacks = record(classes, [flag, f"-XX:+Use{collector}GC"], 0.008, *["tenants"] * 12)
    # How many are named depends on how soon prof reads them.
    assert count(stacks, r"first;.*T\d+1.run|second;.*T\d+2.run|Java frames missing") > 20
    assert count(stacks, r"first;.*T\d+2.run|second;.*T\d+1.run") == 0


@needs_root
def test_a_container_is_read_by_its_cgroup(classes, cgroups):
    name = cgroups.make("java")
    container = cgroups.inside(name, "unshare", "--pid", "--mount-proc", "--fork")
    check_cases(record(classes, [], 0.2, "calls", options=["-a", "-G", name], wrapper=container), ["calls"])


@needs_root
@pytest.mark.parametrize("flags", [["-Xint"], ["-Xcomp", "-XX:TieredStopAtLevel=1", "-XX:CompileCommand=quiet",
                                               "-XX:CompileCommand=compileonly,java.io.*Stream::read*"]],
                         ids=["int", "compiled"])
def test_a_waiting_thread_has_frames_on_attach(classes, spawn, flags):
    java = spawn(*JAVA, *flags, "-cp", classes, "shop.Cases", 0, "ready", "await", stdin=subprocess.PIPE,
                 stdout=subprocess.PIPE)
    java.stdout.readline()
    tasks = [task for task in Path(f"/proc/{java.pid}/task").iterdir() if (task / "comm").read_text() == "java\n"]
    wait_until(lambda: any((task / "syscall").read_text().startswith("0 0x0 ") for task in tasks))  # read(0, ...)
    prof("record", "--wall", "-p", java.pid, "--duration", 0.3)
    assert count(read_stacks(), r"main;java.io.BufferedInputStream.read;.*java.io.FileInputStream.readBytes")


def test_doctor_gives_the_version(classes, spawn):
    version = re.search(r'version "(\d+)', run(*JAVA, "-version").stderr)[1]
    java = spawn(*JAVA, "-cp", classes, "shop.Cases", 0, "ready", "await", stdin=subprocess.PIPE,
                 stdout=subprocess.PIPE)
    java.stdout.readline()
    assert f"Java {version} in " in prof("doctor", "-p", java.pid, status=None).stdout
