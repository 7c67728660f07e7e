"""prof stat, against workloads with known counts, the kernel's accounting and stock perf's output."""
import csv
import json
import os
import re
import resource
import shutil
import signal
import statistics
import subprocess
from pathlib import Path

import pytest

from harness import (PROF, needs_breakpoints, needs_no_pmu, needs_paranoid_2, needs_perf, needs_root, perf, prof,
                     prof_as_user, run, wait_until)

CPUS = os.sysconf("SC_NPROCESSORS_ONLN")


@pytest.fixture
def counted(build):
    return build("counted.c", "-no-pie")


def json_rows(path="out"):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def stat(*arguments, runner=prof, **options):
    runner("stat", "-j", "-o", "out", *arguments, **options)
    return json_rows()


def value(row):
    return float(row["counter-value"])


def start_stat(spawn, *arguments):
    """Returns once it is counting, which is when it empties its output."""
    Path("out").write_text("old")
    process = spawn(PROF, "stat", "-j", "-o", "out", *arguments)
    wait_until(lambda: Path("out").read_text() != "old")
    return process


def test_page_faults_of_a_command_and_its_children(counted):
    script = ["sh", "-c", f"{counted} faults 3000; {counted} faults 2000; true"]
    assert 5000 <= value(stat("-e", "page-faults", "--", *script)[0]) < 5500
    assert value(stat("-i", "-e", "page-faults", "--", *script)[0]) < 500


@needs_root
def test_tracepoints_are_exact_and_zero_is_zero(counted):
    rows = stat("-e", "syscalls:sys_enter_getppid,syscalls:sys_enter_reboot", counted, "syscalls", 1234)
    assert [value(row) for row in rows] == [1234, 0]


@needs_breakpoints
def test_breakpoint_hits_are_exact(counted):
    address = re.search(r"(\w+) . watched", run("nm", counted).stdout)[1]
    row, = stat("-e", f"mem:0x{address}:w:u", counted, "writes", 321)
    assert value(row) == 321


def test_table_agrees_with_rusage(counted):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    table = prof("stat", "-B", counted, "faults", 20000).stderr
    after = resource.getrusage(resource.RUSAGE_CHILDREN)

    def number(label):
        return float(re.search(rf"([\d,.]+) +{label}", table)[1].replace(",", ""))

    assert re.search(r" 20,\d\d\d +page-faults", table)
    assert number("page-faults") <= after.ru_minflt + after.ru_majflt - before.ru_minflt - before.ru_majflt
    cpu_seconds = number("seconds user") + number("seconds sys")
    assert 0 < cpu_seconds <= after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    assert number("CPUs utilized") == pytest.approx(
        number("msec task-clock") / 1000 / number("seconds time elapsed"), abs=0.01)


@needs_no_pmu
def test_a_machine_without_a_pmu_says_so_once():
    table = prof("stat", "-r", 2, "-d", "true").stderr
    assert re.search(r"<not supported> +cycles", table)
    assert table.count("no hardware counters") == 1
    assert table.index("no hardware counters") < table.index("Performance counter stats")


MODES = ["", "-r 2", "-a -A", "-a --per-core", "-a --per-die", "-a --per-socket", "-C 0", "-I 60 --interval-count 1 -a",
         "-I 60 --interval-count 1 -a -A", "-I 60 --interval-count 1 -a --per-core",
         "-I 60 --interval-count 1 -a --per-die", "-I 60 --interval-count 1 -a --per-socket"]


@needs_root
@needs_perf
@pytest.mark.parametrize("mode", MODES)
def test_every_format_has_perfs_shape(mode):
    def lines(runner, *form):
        # Whole CPUs have no "CPUs utilized" for less than 50 ms.
        workload = [] if "-I" in mode else ["sleep", 0.06] if mode.startswith(("-a", "-C")) else ["true"]
        runner("stat", *mode.split(), *form, "-e", "cpu-clock,major-faults", "-o", "out", *workload)
        return [line for line in Path("out").read_text().splitlines() if line and not line.startswith("# started")]

    def shapes(runner, *form):
        """Keeps the column where each event's name starts, and blanks out numbers and their magnitude."""
        return [(line.find("cpu-clock") if not form else 0,
                 re.sub(r"\s+", " ", re.sub(r"[KMG]/sec", "/sec", re.sub(r"\d[\d.]*", "N", line.split("( +-")[0])))
                 .strip()) for line in lines(runner, *form)]

    assert shapes(prof) == shapes(perf)
    assert shapes(prof, "-x;") == shapes(perf, "-x;")
    assert [list(json.loads(line)) for line in lines(prof, "-j")] == [
        re.findall(r'"([a-z-]+)" :', line) for line in lines(perf, "-j")]


@needs_root
@needs_perf
@needs_no_pmu  # with one, perf's defaults depend on the CPU's model
@pytest.mark.parametrize("flags", [[], ["-a"], ["-d"], ["-ddd"], ["-e", "cs", "-dd"]])
def test_default_events_are_perfs(flags):
    def names(runner):
        runner("stat", "-x;", "-o", "out", *flags, "true")
        return [row[2] for row in csv.reader(Path("out").read_text().splitlines(), delimiter=";") if len(row) > 2]

    assert names(prof) == names(perf)


def test_repeats_give_the_mean_and_its_standard_error(counted):
    Path("n").write_text("0")
    script = f'read n <n; n=$((n + 4000)); echo $n >n; exec {counted} faults $n'
    row, = stat("-r", 3, "-e", "page-faults", "sh", "-c", script)
    assert 8000 <= value(row) < 8400
    assert row["variance"] == pytest.approx(100 * statistics.stdev([4000, 8000, 12000]) / 3 ** 0.5 / value(row), 0.02)


def test_endless_repeats_end_at_an_interrupt(spawn):
    process = spawn(PROF, "stat", "-r", 0, "-n", "-o", "out", "sh", "-c", "echo >>runs")
    wait_until(lambda: Path("runs").exists() and Path("runs").stat().st_size >= 3)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0
    assert 0 <= Path("runs").stat().st_size - int(re.search(r"\((\d+) runs\)", Path("out").read_text())[1]) <= 1


def test_intervals_add_up_to_the_whole(counted):
    rows = stat("-I", 10, "-e", "page-faults", "sh", "-c", f"{counted} faults 3000; sleep 0.2; {counted} faults 2000")
    times = [row["interval"] for row in rows]
    assert len(times) > 1 and times == sorted(times)
    assert 5000 <= sum(value(row) for row in rows if row["counter-value"] != "<not counted>") < 5600


def test_interval_count_ends_the_run():
    assert len(stat("-I", 5, "--interval-count", 3, "-e", "task-clock", "sleep", 1000)) == 3


def test_a_run_shorter_than_its_delay_counts_nothing():
    result = prof("stat", "-D", 60000, "-x,", "-e", "page-faults", "true")
    assert "before the delay" in result.stderr and "\n<not counted>," in result.stderr


@needs_root
@pytest.mark.parametrize("flag", ["-A", "--per-core", "--per-socket"])
def test_every_cpu_is_in_one_row(flag):
    rows = stat("-a", flag, "-e", "cpu-clock", "--duration", "20ms")
    assert sum(row.get("aggregate-number", 1) for row in rows) == CPUS
    assert all(value(row) >= 19 * row.get("aggregate-number", 1) for row in rows)


@pytest.mark.parametrize("whole_machine", [False, pytest.param(True, marks=needs_root)])
def test_per_thread_tells_threads_apart(counted, spawn, whole_machine):
    target = spawn(counted, "threads", 4000, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    target.stdout.readline()
    process = start_stat(spawn, "--per-thread", "-e", "page-faults", *(["-a"] if whole_machine else ["-p", target.pid]))
    threads = os.listdir(f"/proc/{target.pid}/task")
    target.stdin.close()
    target.wait()
    if whole_machine:
        process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0
    rows = [row for row in json_rows() if row["thread"].rpartition("-")[2] in threads]
    assert rows[0]["thread"].startswith("toucher-") and 4000 <= value(rows[0]) < 4100
    assert any(row["thread"].startswith("idler-") for row in rows) != whole_machine


@needs_paranoid_2
def test_an_ordinary_user_never_sees_a_false_zero(counted):
    result = prof_as_user("stat", "-j", "-o", "out", counted, "sleeps", 50)
    rows = {row["event"].split(":")[0]: row for row in json_rows()}
    assert value(rows["context-switches"]) >= 50
    assert rows["cpu-migrations"]["counter-value"] == "<not counted>"
    assert value(rows["page-faults"]) > 0
    assert "rusage" in result.stderr and "still includes kernel time" in result.stderr
    rows = stat("-I", 10, "-e", "cs", counted, "sleeps", 30, runner=prof_as_user)
    assert {row["counter-value"] for row in rows} == {"<not counted>"}


@pytest.mark.parametrize("script, status", [("exit 7", 7), ("kill -9 $$", 137)])
def test_the_exit_status_is_the_workloads(script, status):
    assert value(stat("-e", "page-faults", "sh", "-c", script, status=status)[0]) > 0
    assert "failed in 2 of 2 runs" in prof("stat", "-r", 2, "sh", "-c", script, status=status).stderr


def test_a_run_that_cannot_start_leaves_the_output_alone():
    Path("old").write_text("kept")
    for output in ["old", "new"]:
        prof("stat", "-o", output, "./missing", status=127)
        prof("stat", "-o", output, "-e", "cycels", "true", status=2)
    assert Path("old").read_text() == "kept" and not Path("new").exists()
    prof("stat", "-o", "missing/out", "touch", "ran", status=1)
    assert not Path("ran").exists()


def test_results_go_where_they_are_sent():
    stat("-e", "page-faults", "true")
    assert len(stat("--append", "-e", "page-faults", "true")) == 2
    assert len(stat("-e", "page-faults", "true")) == 1
    assert prof("stat", "echo", "hello").stdout == "hello\n"
    assert "\tpage-faults" in prof("stat", "--log-fd", 1, "-x", r"\t", "-e", "page-faults", "true").stdout


def test_a_failed_write_is_a_failure():
    assert "cannot write the results" in prof("stat", "-o", "/dev/full", "true", status=1).stderr
    with open("/dev/full", "w") as full:
        prof("stat", "true", stderr=full, status=1)


def test_a_threads_name_stays_text(spawn):
    name = 'a,"b\x1b[2J\n'
    shutil.copy(shutil.which("sh"), name)
    target = spawn(f"./{name}", "-c", "read x", stdin=subprocess.PIPE)
    flags = ["--per-thread", "-p", target.pid, "--timeout", 1, "-e", "page-faults"]
    assert stat(*flags)[0]["thread"] == f"{name}-{target.pid}"
    shown = rf'a,"b\x1b[2J\x0a-{target.pid}'
    assert shown in prof("stat", *flags).stderr
    assert next(csv.reader([prof("stat", "-x,", "--log-fd", 1, *flags).stdout]))[0] == shown


@pytest.mark.parametrize("arguments, message", [
    ("-A true", "add -a"), ("--per-socket true", "add -a"), ("--per-thread true", "needs -p"),
    ("-r 2", "give a command"), ("-r 2 -I 10 true", "-r cannot go with -I"), ("-r -1 true", "-r"),
    ("-I 0 true", "shortest"), ("--interval-count 2 true", "needs -I"), ("-j -x, true", "cannot go together"),
    ("--log-fd 99 true", "not open"), ("-n -e cs true", "counts no events"), ("-D -1 true", "-D")])
def test_bad_usage(arguments, message):
    assert message in prof("stat", *arguments.split(), status=2).stderr


@pytest.mark.parametrize("runner", [prof, prof_as_user])
def test_tool_events_are_the_times_under_the_table(counted, runner):
    table = runner("stat", "--no-big-num", "-e", "duration_time,user_time,system_time", counted, "faults", 9000).stderr
    for event, label in [("duration_time", "time elapsed"), ("user_time", "user"), ("system_time", "sys")]:
        seconds = re.search(rf"([\d.]+) seconds {label}", table)[1]
        assert int(re.search(rf"(\d+) ns +{event}\s", table)[1]) == int(seconds.replace(".", ""))


@needs_root
def test_tool_events_by_interval_and_cpu():
    rows = stat("-a", "-A", "-I", 20, "--interval-count", 3, "-e", "duration_time,user_time")
    durations = [row for row in rows if row["event"] == "duration_time"]
    assert len(durations) == 3
    assert sum(map(value, durations)) == pytest.approx(durations[-1]["interval"] * 1e9, abs=1)
    assert {row["counter-value"] for row in rows if row["event"] == "user_time"} == {"<not counted>"}
