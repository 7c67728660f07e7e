"""stat --prometheus, against stat's own output and Prometheus's promtool."""
import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from harness import PROF, REPOSITORY, needs_root, prof, run, wait_until

pytestmark = needs_root

PROMTOOL = shutil.which("promtool") or shutil.which(REPOSITORY / "build" / "promtool")
SPIN = ["sh", "-c", "while :; do :; done"]
WRITTEN = ("prof_last_write_timestamp_seconds", 'file="out.prom"')


def metrics(path="out.prom"):
    lines = [re.fullmatch(r"(\w+)\{(.*)\} (\S+)", line)
             for line in Path(path).read_text().splitlines() if line[0] != "#"]
    found = {(line[1], line[2]): float(line[3]) for line in lines}
    assert len(found) == len(lines), "a series is repeated"
    return found


def spin_in(cgroups, spawn, name):
    process = spawn(*cgroups.inside(name, *SPIN))
    wait_until(lambda: str(process.pid) in (cgroups.root / name / "cgroup.procs").read_text().split())
    return process


def test_totals_are_the_sums_of_the_intervals(cgroups, spawn):
    busy, idle = cgroups.make("busy"), cgroups.make("idle")
    spin_in(cgroups, spawn, busy)
    before = time.time()
    prof("stat", "-a", "-e", "cpu-clock,context-switches,cycles", "--for-each-cgroup", f"{busy},{idle}", "-I", 50, "-j",
         "-o", "json", "--prometheus", "out.prom", "--", *cgroups.inside(busy, "sleep", 0.3), umask=0o077)
    expected, stalled = Counter(), 0
    for row in map(json.loads, Path("json").read_text().splitlines()):
        labels = f'cgroup="{row["cgroup"]}",event="{row["event"]}"'
        if row["counter-value"] == "<not supported>":
            expected["prof_event_unsupported", labels] = 1
        elif row["unit"] == "msec" and row["counter-value"] != "<not counted>":
            expected["prof_event_seconds_total", labels] += float(row["counter-value"]) / 1000
        elif row["counter-value"] != "<not counted>":
            expected["prof_events_total", labels] += float(row["counter-value"])
        if row["cgroup"] == busy and row["event"] == "cpu-clock":
            stalled += row.get("cpu-pressure", {}).get("some-ns", 0) / 1e9
    found = metrics()
    counts = {key: value for key, value in found.items()
              if key[0] in ("prof_events_total", "prof_event_seconds_total", "prof_event_unsupported")}
    assert counts == pytest.approx(dict(expected))
    assert found["prof_event_seconds_total", f'cgroup="{busy}",event="cpu-clock"'] > 0
    assert not [key for key in counts if idle in key[1] and key[0].endswith("_total")]
    pressure = ("prof_cgroup_pressure_seconds_total", f'cgroup="{busy}",resource="cpu",kind="some"')
    assert found.get(pressure, 0) == pytest.approx(stalled)
    assert before <= found[WRITTEN] <= time.time()
    assert Path("out.prom").stat().st_mode & 0o777 == 0o644 and sorted(os.listdir()) == ["json", "out.prom"]


@pytest.mark.skipif(not PROMTOOL, reason="needs promtool, which scripts/fetch-promtool build/promtool gets")
@pytest.mark.parametrize("flags", [[], ["--per-core"]])
def test_promtool_accepts_awkward_names_and_repeated_events(cgroups, spawn, flags):
    name = cgroups.make(os.fsdecode(b'a"b\\c\xff'))
    spin_in(cgroups, spawn, name)
    prof("stat", "-a", "-e", "cpu-clock,faults,faults,cycles,duration_time", "--for-each-cgroup",
         f"{cgroups.top.name}/.+", *flags, "-I", 50, "--prometheus", "out.prom", "--", *cgroups.inside(name, "true"))
    checked = run(PROMTOOL, "check", "metrics", input=Path("out.prom").read_text())
    assert checked.stdout + checked.stderr == ""
    assert any(r'/a\"b\\c\\xff",event="faults"' in labels and 'copy="2"' in labels for _, labels in metrics())


def test_counters_never_go_down_and_go_on_in_a_cgroup_that_is_made_again(cgroups, spawn):
    name = cgroups.make("web")
    spinner = spin_in(cgroups, spawn, name)
    stat = spawn(PROF, "stat", "-a", "-e", "cpu-clock", "-G", name, "-I", 5, "-o", os.devnull, "--prometheus",
                 "out.prom", stderr=subprocess.PIPE, text=True)
    clock = ("prof_event_seconds_total", f'cgroup="{name}",event="cpu-clock"')
    highest = {}

    def scrape():
        found = metrics()
        assert WRITTEN in found and [file for file in os.listdir() if file.endswith(".prom")] == ["out.prom"]
        assert all(value >= highest.get(key, 0) for key, value in found.items() if key[0].endswith("_total"))
        highest.update(found)
        return found

    wait_until(lambda: Path("out.prom").exists() and scrape().get(clock, 0) > 0.05)
    spinner.kill()
    spinner.wait()
    (cgroups.root / name).rmdir()
    wait_until(lambda: ("prof_cgroup_removed", f'cgroup="{name}"') in scrape())
    assert clock in scrape()
    before = scrape()[clock]
    spin_in(cgroups, spawn, cgroups.make("web"))
    wait_until(lambda: scrape()[clock] > before + 0.05)
    assert ("prof_cgroup_removed", f'cgroup="{name}"') not in scrape()
    stat.send_signal(signal.SIGINT)
    assert stat.communicate()[1].count("was made again") == 1


@pytest.mark.parametrize("recovers", [True, False])
def test_a_failed_write_is_told_once_and_counting_goes_on(spawn, recovers):
    os.mkdir("dir")
    with open("errors", "w") as errors:
        stat = spawn(PROF, "stat", "-a", "-e", "cpu-clock", "-I", 5, "-j", "-o", "json", "--prometheus", "dir/out.prom",
                     "--", "cat", stdin=subprocess.PIPE, stderr=errors)
    wait_until(Path("dir/out.prom").exists)
    os.rename("dir", "away")
    intervals = Path("json").read_text().count("\n")
    wait_until(lambda: Path("json").read_text().count("\n") > intervals + 4)
    if recovers:
        os.mkdir("dir")
        wait_until(Path("dir/out.prom").exists)
    stat.stdin.close()
    assert stat.wait() == (0 if recovers else 1)
    told = Path("errors").read_text()
    assert told.count("cannot write dir/out.prom") == 1 and ("up to date again" in told) == recovers
    if recovers:
        found = metrics("dir/out.prom")
        total = sum(float(json.loads(line)["counter-value"]) for line in Path("json").read_text().splitlines())
        assert found["prof_event_seconds_total", 'cgroup="",event="cpu-clock"'] == pytest.approx(total / 1000)
        assert found["prof_failed_writes_total", 'file="out.prom"'] >= 3


@pytest.mark.parametrize("flags, status, message", [
    ("--prometheus out.prom", 2, "needs -I"),
    ("-I 10 --prometheus out.prom -o out.prom", 2, "the same file"),
    ("-I 10 --prometheus absent/out.prom", 1, "cannot write absent/out.prom"),
    ("-I 10 --prometheus fifo", 1, "not a regular file"),
    ("-I 10 --prometheus out.prom -e no-such-event", None, "no-such-event"),
])
def test_a_run_that_cannot_start_changes_nothing(flags, status, message):
    os.mkfifo("fifo")
    Path("out.prom").write_text("earlier")
    assert message in prof("stat", *flags.split(), "--", "touch", "ran", status=status).stderr
    assert sorted(os.listdir()) == ["fifo", "out.prom"] and Path("out.prom").read_text() == "earlier"
