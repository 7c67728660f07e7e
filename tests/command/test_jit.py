"""Names for generated code, from perf maps and jitdumps."""
import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import PROF, WORKLOADS, needs_perf, needs_root, perf, prof, report, run, samples_by, wait_until

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs node")
needs_java = pytest.mark.skipif(not shutil.which("javac"), reason="needs a JDK")

# One sample for each millisecond of CPU time.
RECORD = ["record", "-e", "cpu-clock:u", "-c", "1000000"]
# Its /tmp, and so its files, go when it ends. The test's directory, which is in /tmp, stays at hand as the current one.
CONTAINER = ["unshare", "--pid", "--mount", "--fork", "sh", "-c", 'mount -t tmpfs none /tmp && exec "$@"', "sh"]
NOTE_MAP = ["sh", '[ $PPID = 1 ] || echo "$MAP" >>maps']


@pytest.fixture(autouse=True)
def remove_maps(work):
    """Removes the maps that the test's processes listed in ./maps."""
    yield
    if (work / "maps").exists():
        for path in (work / "maps").read_text().split():
            Path(path).unlink(missing_ok=True)


@pytest.fixture
def jit(build):
    """jit("map 0 a run 0 50", ["sh", "true"]) is the workload's command line."""
    shutil.copy(build("jit.c"), "jit")
    return lambda *steps: ["./jit", *NOTE_MAP, *(word for step in steps for word in
                                                 (step.split() if isinstance(step, str) else step))]


def noting_map(*command):
    return ["sh", "-c", 'echo /tmp/perf-$$.map >>maps && exec "$@"', "sh", *command]


def jit_samples(key="sym"):
    """Sample counts in generated code. Those without a name are under None.

    Java's and JavaScript's own frames would hide that code.
    """
    counts = {}
    for row in report("--runtime-frames", "--sort", f"dso,{key}")["events"][0]["rows"]:
        if row["dso"].startswith("[JIT]"):
            name = None if row[key].startswith("0x") else row[key]
            counts[name] = counts.get(name, 0) + row["samples"]
    return counts


def assert_ms(expected, key="sym"):
    assert jit_samples(key) == pytest.approx(expected, rel=0.3)


def warnings():
    result = prof("report")
    return result.stdout + result.stderr


def open_files(process):
    return run("ls", "-l", f"/proc/{process.pid}/fd", status=None).stdout


def delete_files():
    for path in [*Path("maps").read_text().split(), *Path().glob("jit-*.dump")]:
        Path(path).unlink(missing_ok=True)


KNOWN_ANSWERS = {
    "map": ("map 0 a map 1 b run 0 50 run 1 100", {"a": 50, "b": 100}),
    "map at exit": ("run 0 50 map 0 a", {"a": 50}),
    "map of a memfd": ("memfd map 0 a run 0 50", {"a": 50}),
    "map with re-use": ("map 0 a map 1 c run 0 50 map 0 b map 1 c run 0 50 run 1 50", {"b [or a]": 100, "c": 50}),
    "dump with re-use": ("load 0 a run 0 50 load 0 b protect run 0 100 load 0 a run 0 100", {"a": 150, "b": 100}),
    "dump with a move": ("load 0 a load 1 b run 1 50 move 0 1 run 1 100", {"b": 50, "a": 100}),
    "dump before map": ("load 0 a map 0 x map 1 b run 0 50 run 1 50", {"a": 50, "b": 50}),
    "dump on the CPU's counter": ("tsc load 0 a run 0 50 load 0 b run 0 50", {"b [or a]": 100}),
    "fork with a dump": ("load 0 a fork run 0 50 load 0 child run 0 100 exit load 0 b run 0 150",
                         {"a": 50, "child": 100, "b": 150}),
}


@pytest.mark.parametrize("case", KNOWN_ANSWERS)
def test_the_recording_holds_the_names(jit, case):
    steps, expected = KNOWN_ANSWERS[case]
    prof(*RECORD, *jit(steps))
    delete_files()
    assert_ms(expected)


def test_a_forked_child_has_its_parents_code_and_its_own(jit):
    prof(*RECORD, *jit("map 0 shared fork", NOTE_MAP, "map 1 child run 0 50 run 1 100 exit map 1 parent run 1 50"))
    assert_ms({"shared": 50, "child": 100, "parent": 50})


def test_a_map_as_windows_saves_it(jit):
    prof(*RECORD, *jit("map 0 a map 1 b", ["sh", r'sed "1s/^/\xef\xbb\xbf/; s/$/\r/" "$MAP" >saved; cat saved >"$MAP"'],
                       "run 0 50 run 1 100"))
    assert Path("saved").read_bytes().startswith(b"\xef\xbb\xbf")
    assert_ms({"a": 50, "b": 100})


def test_a_map_in_utf16_is_refused_by_name(jit):
    prof(*RECORD, *jit("map 0 a", ["sh", 'iconv -t UTF-16 "$MAP" >saved; cat saved >"$MAP"'], "run 0 50"))
    assert "UTF-16" in warnings()


def test_source_lines_come_from_the_dump(jit):
    prof(*RECORD, *jit("load 0 a load 1 b run 0 50 run 1 100"))
    assert_ms({"a.src:10": 50, "b.src:11": 100}, "srcline")


def test_another_clock_makes_re_use_uncertain(jit):
    prof(*RECORD, "-k", "realtime", *jit("load 0 a run 0 50 load 0 b run 0 50"))
    assert_ms({"b [or a]": 100})
    assert "-k mono" in warnings()


@needs_root
@pytest.mark.parametrize("namespaces", [[], ["unshare", "--time", "--monotonic=5000", "--fork"]], ids=["pid", "time"])
def test_names_outlast_a_container(jit, spawn, namespaces):
    if namespaces and not Path("/proc/self/ns/time").exists():
        pytest.skip("needs time namespaces")
    steps = "load 0 a run 0 100 wait go load 0 b run 0 100 run 1 50 map 1 at_exit"
    recorder = spawn(PROF, *RECORD, *namespaces, *CONTAINER, *jit(steps))
    wait_until(lambda: ".dump\n" in open_files(recorder))
    Path("go").touch()
    assert recorder.wait(timeout=60) == 0
    assert_ms({"a": 100, "b": 100, "at_exit": 50})


def test_files_may_be_removed_during_the_recording(jit, spawn):
    recorder = spawn(PROF, *RECORD, *jit("map 0 a load 1 b run 0 50 wait go run 1 100"))
    wait_until(lambda: all(suffix in open_files(recorder) for suffix in (".map\n", ".dump\n")))
    delete_files()
    Path("go").touch()
    assert recorder.wait() == 0
    assert_ms({"a": 50, "b": 100})


def test_attaching_to_a_worker_uses_order_and_its_parents_map(jit, spawn):
    spawn(*jit("map 0 inherited fork", NOTE_MAP, "map 1 old map 1 new", ["sh", "echo $PPID >pid; mv pid worker"],
               "wait go run 0 50 run 1 100 exit"))
    wait_until(Path("worker").exists)
    prof(*RECORD, "-p", Path("worker").read_text().strip(), "--", "sh", "-c",
         'touch go; while [ -e "/proc/$(cat worker)" ]; do sleep 0.02; done')
    assert_ms({"inherited": 50, "new": 100})


UNTRUSTED = {
    "stale": ('touch -d "1 hour ago" $MAP', "before the process began"),
    "later": ('touch -d "1 hour" $MAP', "may have ended"),
    "foreign": ("chown 12345 $MAP", "user 12345"),
    "too large": ("truncate -s 1T $MAP", "the limit is 4"),
}


@pytest.mark.parametrize("case", UNTRUSTED)
def test_a_map_that_cannot_be_trusted_is_refused(jit, case):
    command, reason = UNTRUSTED[case]
    if "chown" in command and os.geteuid() != 0:
        pytest.skip("needs root")
    prof(*RECORD, *jit("run 0 50 map 0 wrong", ["sh", command]))
    assert_ms({None: 50})
    assert reason in warnings()


def test_a_fifo_is_not_opened(jit):
    prof(*RECORD, *jit(["sh", "mkfifo $MAP"], "run 0 50"))
    assert_ms({None: 50})
    assert "not a regular file" in warnings()


@needs_root
def test_a_link_does_not_lead_out_of_a_container(jit, work):
    link = f"echo 2000000000 100 secret >outside && ln -s {work}/outside $MAP"
    prof(*RECORD, *CONTAINER, *jit(["sh", link], "run 0 300"))
    assert_ms({None: 300})


@pytest.mark.unsanitized
def test_a_huge_map_is_streamed(jit):
    fill = "yes '1000 10 elsewhere' | head -n 3000000 >>$MAP; truncate -s 3G $MAP; echo >>$MAP"
    command = [PROF, *RECORD, "--no-inherit", *jit("map 0 a run 0 50 run 1 50 run 2 50", ["sh", fill], "map 1 b",
                                                   ["sh", "printf '2000000200 100 tor' >>$MAP"])]
    _, status, usage = os.wait4(os.posix_spawn(PROF, command, os.environ), 0)
    assert status == 0 and usage.ru_maxrss < 200_000
    assert Path("perf.data").stat().st_size < 200_000
    assert_ms({"a": 50, "b": 50, None: 50})


def test_a_hostile_name_stays_text(jit):
    prof(*RECORD, *jit(["map", "0", 'x\x1b[2J"y'], "run 0 50"))
    assert_ms({'x\x1b[2J"y': 50})
    assert "\x1b[2J" not in warnings()


def test_a_killed_recording_falls_back_on_the_files(jit, spawn):
    recorder = spawn(PROF, *RECORD, *jit("map 0 a run 0 50 load 1 b run 1 50", ["sh", "touch done"], "wait go"))
    try:
        wait_until(Path("done").exists)
        wait_until(lambda: '"b"' in prof("report", "--json", status=None).stdout)
        recorder.send_signal(signal.SIGKILL)
        recorder.wait()
        assert {"a", "b"} <= set(samples_by("sym", status=3))
    finally:
        Path("go").touch()


@needs_perf
def test_stock_perfs_recording_falls_back_on_the_files(jit):
    perf(*RECORD, "-o", "perf.data", "-k", "mono", *jit("map 1 m run 1 50 load 0 a run 0 50 load 0 b run 0 100"))
    assert_ms({"m": 50, "a": 50, "b": 100})
    os.utime(Path("maps").read_text().strip(), (2**32, 2**32))  # as by a later process with that pid
    assert_ms({None: 50, "a": 50, "b": 100})


def assert_mostly_in(function):
    counts = jit_samples()
    total = sum(counts.values())
    assert total > 100
    assert sum(count for name, count in counts.items() if name and function in name) > 0.8 * total, counts


def wrapper(where):
    if where == "container" and os.geteuid() != 0:
        pytest.skip("needs root")
    return CONTAINER if where == "container" else noting_map()


@needs_node
@pytest.mark.parametrize("flag, where", [("--perf-basic-prof", "container"), ("--perf-prof", "container"),
                                         ("--perf-prof", "host")])
def test_node(flag, where):
    prof(*RECORD, *wrapper(where), "node", flag, "-e", (WORKLOADS / "spin.js").read_text())
    assert_mostly_in("hotLoop")


@needs_node
@needs_perf
def test_node_gives_the_same_names_as_in_stock_perf():
    perf(*RECORD, "-o", "perf.data", *noting_map("node", "--perf-basic-prof", WORKLOADS / "spin.js"))
    theirs = perf("script", "-F", "ip,sym").stdout.count("hotLoop")
    assert theirs > 100
    assert sum(count for name, count in jit_samples().items() if name and "hotLoop" in name) == theirs


@needs_node
@needs_perf
def test_a_runtime_that_was_not_read_and_has_no_map_is_told_its_flag():
    perf(*RECORD, "-o", "perf.data", "node", WORKLOADS / "spin.js")
    assert set(jit_samples()) == {None}
    assert "--perf-basic-prof" in warnings()


@needs_java
@pytest.mark.parametrize("where", ["host", "container"])
def test_java(where, tmp_path_factory):
    classes = tmp_path_factory.getbasetemp() / "classes"
    if not classes.exists():
        run("javac", "-d", classes, WORKLOADS / "Spin.java")
    shutil.copy(classes / "Spin.class", ".")
    # The current directory has no path inside the container.
    copy = ["sh", "-c", 'cp Spin.class /tmp && cd /tmp && exec "$@"', "sh"] if where == "container" else []
    prof(*RECORD, *wrapper(where), *copy, "java", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit",
         "-XX:-UsePerfData", "-XX:CompileCommand=dontinline,Spin::hotLoop", "-cp", ".", "Spin")
    assert_mostly_in("Spin.hotLoop")
