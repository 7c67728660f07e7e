"""prof stat on cgroups, against the cgroups' own files."""
import csv
import json
import os
import re
import subprocess
import time
from pathlib import Path

import pytest

from harness import PROF, needs_perf, needs_root, perf, prof, samples_by, wait_until

pytestmark = needs_root

SPIN = ["sh", "-c", "while :; do :; done"]


def stat(*arguments):
    prof("stat", "-a", "-j", "-o", "out", *arguments)
    return [json.loads(line) for line in Path("out").read_text().splitlines()]


def csv_rows(text):
    return list(csv.reader(line for line in text.splitlines() if line and not line.startswith(("#", "prof:"))))


def totals(path):
    if not path.exists():
        pytest.skip(f"needs {path.name} in the perf_event hierarchy")
    return {line.split()[0]: int(re.search(r"\d+$", line)[0]) for line in path.read_text().splitlines()}


def spin_in(cgroups, spawn, name, *prefix):
    process = spawn(*cgroups.inside(name, *prefix, *SPIN))
    wait_until(lambda: str(process.pid) in (cgroups.root / name / "cgroup.procs").read_text().split())
    return process


def test_default_events_for_two_cgroups_and_the_machine(cgroups, spawn):
    web, db = cgroups.make("web"), cgroups.make("db")
    spin_in(cgroups, spawn, web)
    table = prof("stat", "-a", "-G", f"{web},,{db}", "--", "sleep", 1).stderr
    clocks = re.findall(r"(<not counted>|[\d.,]+) msec cpu-clock *([^\s#]*)", table)
    assert [name for _, name in clocks] == [web, "", db]
    assert 0 < float(clocks[0][0].replace(",", "")) <= float(clocks[1][0].replace(",", ""))
    assert clocks[2][0] == "<not counted>"
    assert table.count("page-faults") == 3


@pytest.mark.parametrize("runner", [prof, pytest.param(perf, marks=needs_perf)])
def test_events_pair_with_cgroups_by_position(cgroups, build, runner):
    test1, test2 = cgroups.make("test1"), cgroups.make("test2")
    workload = cgroups.inside(test1, build("counted.c", "-no-pie"), "faults", 3000)
    rows = csv_rows(runner("stat", "-a", "-x,", "-e", "faults:u,faults:u,faults:u", "-G", f"{test1},,{test2}", "--",
                           *workload).stderr)
    assert [row[2:4] for row in rows] == [["faults:u", test1], ["faults:u", ""], ["faults:u", test2]]
    assert {len(row) for row in rows} == {8}
    assert 3000 <= int(rows[0][0]) < 3300 and int(rows[1][0]) >= int(rows[0][0])
    assert rows[2][0] == "<not counted>"


def test_hardware_events_keep_their_cgroups_with_or_without_a_pmu(cgroups):
    test1, test2 = cgroups.make("test1"), cgroups.make("test2")
    rows = stat("-e", "cycles:u,cycles:u,cycles:u", "-G", f"{test1},,{test2}", "true")
    assert [row["cgroup"] for row in rows if "atom" not in row["event"]] == [test1, "", test2]
    assert rows[-1]["counter-value"] in ("<not counted>", "<not supported>")


def test_cpu_time_agrees_with_cpu_stat(cgroups):
    name = cgroups.make("busy")
    totals(cgroups.root / name / "cpu.stat")
    workload = ["/usr/bin/python3", "-c", "import time\nwhile time.process_time() < 0.3: pass"]
    row, = stat("-e", "cpu-clock", "-G", name, "--", *cgroups.inside(name, *workload))
    used_ms = totals(cgroups.root / name / "cpu.stat")["usage_usec"] / 1000
    # cpu-clock also runs while a hypervisor has the CPU.
    assert 0.9 * used_ms < float(row["counter-value"]) < 1.5 * used_ms


def test_pressure_is_that_of_the_period(cgroups, spawn):
    name = cgroups.make("crowded")
    pressure = cgroups.root / name / "cpu.pressure"
    for _ in range(2):
        spin_in(cgroups, spawn, name, "taskset", "-c", min(os.sched_getaffinity(0)))
    wait_until(lambda: totals(pressure)["some"] > 200000)
    before = totals(pressure)["some"]
    rows = stat("-e", "cpu-clock", "-G", name, "-I", 100, "--interval-count", 2)
    gained_ns = (totals(pressure)["some"] - before) * 1000
    assert 150e6 < sum(row["cpu-pressure"]["some-ns"] for row in rows) <= gained_ns
    assert all(row["cpu-pressure"]["some-pcnt"] > 50 for row in rows)
    columns = prof("stat", "-a", "-x,", "-e", "cs", "-G", name, "true").stderr
    assert f"\n# {name}: pressure" in columns and len(csv_rows(columns)) == 1


@pytest.fixture
def limited(cgroups, spawn):
    """A spinning cgroup with a tenth of a CPU: its name, and its directory in the cpu controller's hierarchy."""
    name = cgroups.make("limited")
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    v1 = [Path(mount[1]) for mount in mounts if mount[2] == "cgroup" and "cpu" in mount[3].split(",")]
    directory = (v1[0] if v1 else cgroups.root) / name
    process = spin_in(cgroups, spawn, name)
    try:
        try:
            if v1:
                directory.mkdir(parents=True)
                (directory / "cpu.cfs_quota_us").write_text("10000")
                (directory / "cgroup.procs").write_text(str(process.pid))
            else:
                (cgroups.top / "cgroup.subtree_control").write_text("+cpu")
                (directory / "cpu.max").write_text("10000 100000")
        except OSError as error:
            pytest.skip(f"needs CPU limits: {error}")
        yield name, directory
    finally:
        process.kill()
        process.wait()
        if v1 and directory.exists():
            wait_until(lambda: subprocess.run(["rmdir", directory, directory.parent]).returncode == 0)


def test_throttling_agrees_with_cpu_stat(limited):
    name, directory = limited
    path = directory / "cpu.stat"
    wait_until(lambda: totals(path)["nr_throttled"] > 0)
    before = totals(path)
    two_more = (f'n() {{ grep nr_throttled {path}; }}; '
                'for i in 1 2; do a=$(n); while [ "$a" = "$(n)" ]; do sleep .05; done; done')
    row, = stat("-e", "cpu-clock", "-G", name, "sh", "-c", two_more)
    assert 2 <= row["throttling"]["throttled-periods"] <= totals(path)["nr_throttled"] - before["nr_throttled"]
    assert row["throttling"]["throttled-ns"] > 0
    assert re.search(rf"{name}: throttled for [\d.]+ msec in \d+ of", prof("stat", "-a", "-G", name, "true").stderr)


def test_a_removed_cgroup_is_reported_and_its_counts_kept(cgroups, build):
    name = cgroups.make("brief")
    workload = cgroups.inside(name, build("counted.c", "-no-pie"), "faults", 3000)
    result = prof("stat", "-a", "-x,", "-e", "faults", "-G", name, "--", "sh", "-c", '"$@"; rmdir "$0"',
                  cgroups.root / name, *workload)
    assert f"cgroup '{name}' was removed" in result.stderr
    assert int(csv_rows(result.stderr)[0][0]) >= 3000


def across_restarts(cgroups, spawn, build, *arguments):
    """Takes 3000 faults in each of three lives of a cgroup, whose parent is made again too. Gives its name."""
    name = cgroups.make("slice/web")
    with open("errors", "w") as errors:
        process = spawn(PROF, *arguments, "-a", "-G", name, "--", "sh", "-c", "touch started; cat",
                        stdin=subprocess.PIPE, stderr=errors)
    wait_until(Path("started").exists)
    for life in range(3):
        if life > 0:
            (cgroups.root / name).rmdir()
            (cgroups.root / name).parent.rmdir()
            cgroups.make("slice/web")
            wait_until(lambda: Path("errors").read_text().count("was made again, and is measured") == life)
        subprocess.run(cgroups.inside(name, build("counted.c", "-no-pie"), "faults", "3000"), check=True)
    process.stdin.close()
    assert process.wait() == 0
    return name


def test_counting_follows_a_cgroup_that_is_made_again(cgroups, spawn, build):
    across_restarts(cgroups, spawn, build, "stat", "-j", "-o", "out", "-e", "{faults,minor-faults}")
    counts = [float(json.loads(line)["counter-value"]) for line in Path("out").read_text().splitlines()]
    assert len(counts) == 2 and all(9000 <= count < 9900 for count in counts)


def test_sampling_follows_a_cgroup_that_is_made_again(cgroups, spawn, build):
    name = across_restarts(cgroups, spawn, build, "record", "-e", "faults", "-c", 10, "--call-graph", "fp")
    samples = samples_by("cgroup")
    assert list(samples) == ["/" + name] and 890 <= samples["/" + name] < 990


def test_repeats_go_on_while_the_name_is_there(cgroups):
    name = cgroups.make("web")
    script = 'echo run; rmdir "$0"; [ -e once ] || { touch once; mkdir "$0"; }'
    result = prof("stat", "-a", "-e", "faults", "-G", name, "-r", 5, "sh", "-c", script, cgroups.root / name)
    assert result.stdout == "run\nrun\n" and "no more runs" in result.stderr


def test_cpus_utilized_is_real_use_in_the_machines_row_too(cgroups, spawn):
    def idle_seconds():
        return sum(map(int, Path("/proc/stat").read_text().split()[4:6])) / os.sysconf("SC_CLK_TCK")

    name = cgroups.make("web")
    spin_in(cgroups, spawn, name)
    cpus, idle, start = os.cpu_count(), idle_seconds(), time.monotonic()
    web, machine = stat("-e", "cpu-clock", "-G", name + ",", "--duration", 0.5)
    idle, outside = idle_seconds() - idle, time.monotonic() - start
    elapsed = float(machine["counter-value"]) / 1000 / cpus
    shown_idle = (cpus - machine["metric-value"]) * elapsed
    slack = 0.03 * cpus + cpus * abs(outside - elapsed)
    assert shown_idle == pytest.approx(idle, abs=slack)
    assert machine["metric-value"] > web["metric-value"] - slack / elapsed
    assert machine["metric-unit"] == web["metric-unit"] == "CPUs utilized"


def test_cgroups_need_whole_cpus(cgroups):
    assert "-a" in prof("stat", "-G", cgroups.make("web"), "true", status=2).stderr
