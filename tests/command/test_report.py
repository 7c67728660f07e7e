"""prof report on stock perf's recordings, held to stock perf's report and to known answers."""
import json
import math
import os
import pty
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import PROF, needs_perf, perf, prof, report, run

pytestmark = needs_perf


@pytest.fixture(scope="module")
def recorded(build, tmp_path_factory):
    """split, and a shorter run of a copy named other."""
    directory = tmp_path_factory.mktemp("report")
    shutil.copy(build("split.c"), directory / "other")
    run("perf", "record", "-o", "perf.data", "-N", "-e", "cpu-clock", "-F", "1999", "-g", "--sample-cpu", "--",
        "sh", "-c", '"$0" 0.8 && ./other 0.2', build("split.c"), cwd=directory)
    return directory / "perf.data"


@pytest.fixture
def recording(recorded):
    return Path(shutil.copy(recorded, "perf.data"))


def both(*flags):
    """prof's report and perf's."""
    flags = ("report", "--stdio", "-q", "--no-children", *flags)
    return prof(*flags).stdout, perf(*flags).stdout


def rows(text):
    return sorted(tuple(map(str.strip, line.split("|"))) for line in text.splitlines() if line.strip())


def own_rows(text):
    """The workload's functions. The two tools may choose different aliases for libc's and the kernel's."""
    return [row for row in rows(text) if row[-1] in ("[.] burn", "[.] heavy", "[.] light", "[.] main")]


def samples(*flags):
    return report(*flags)["events"][0]["samples"]


@pytest.mark.usefixtures("recording")
class TestAgainstPerf:
    TABLE = ("-g", "none", "-t", "|", "-n", "--show-total-period")

    @pytest.mark.parametrize("keys", ["comm", "comm,dso", "cpu,comm"])
    def test_rows(self, keys):
        ours, theirs = map(rows, both(*self.TABLE, "--sort", keys))
        if any(row[-1] == "[unknown]" for row in theirs):
            # perf gives no binary to code that the kernel generated for itself. prof counts it as the kernel's.
            disputed = ("[unknown]", "[kernel.kallsyms]")
            assert len({sum(int(row[1]) for row in table if row[-1] in disputed) for table in (ours, theirs)}) == 1
            ours, theirs = ([row for row in table if row[-1] not in disputed] for table in (ours, theirs))
        assert ours == theirs and len(ours) >= 2

    @pytest.mark.parametrize("flags", [[], ["--children"]])
    def test_shares_of_functions(self, flags):
        ours, theirs = both(*self.TABLE, *flags)
        assert own_rows(ours) == own_rows(theirs) and len(own_rows(ours)) >= (8 if flags else 2)

    def same_figures(self, *flags):
        # perf lets a filtered sample into a row that it shares with a kept one, so every filter's key is a sort key.
        # It also drops the column of a filter with one name.
        ours, theirs = ([line.split("|") for line in text.splitlines() if "|" in line]
                        for text in both(*self.TABLE, "--sort", "comm,pid,dso,sym", *flags))
        assert [field.strip() for field in theirs[0][:3]] == ours[0][:3], flags
        assert sum(int(row[1]) for row in ours) == sum(int(row[1]) for row in theirs), flags

    @pytest.mark.parametrize("flags", [
        ["--comms", "other"], ["--comms", "other", "--percentage", "relative"], ["--dsos", "split"],
        ["--symbols", "burn"], ["--time", "25%/2"], ["--time", "0%-10%,70%-100%"]])
    def test_filters(self, flags):
        self.same_figures(*flags)

    def test_filters_by_task_cpu_and_time(self):
        busiest = report("--sort", "pid,tid,cpu")["events"][0]["rows"][0]
        for key in ("pid", "tid", "cpu"):
            self.same_figures(f"--{key}", busiest[key])
        times = perf("script", "-G", "--ns", "-F", "time").stdout.replace(":", "").split()
        self.same_figures("--time", f"{times[100]},{times[299]}")
        assert samples("--time", f"{times[100]},{times[299]}") == 200

    @pytest.mark.parametrize("flags", [["-g", "folded,0,callee,count"], ["-g", "count,caller,folded,0"],
                                       ["-g", "folded,0,count", "--max-stack", "2"]])
    def test_folded_stacks(self, flags):
        def stacks(text):
            found = Counter()
            for count, stack in re.findall(r"^(\d+) (.*)$", text, re.MULTILINE):
                stack = stack.replace(";[cut]", "").replace("[cut];", "")
                found[re.sub(r"(0x[0-9a-f]+|__libc\w+|\b0\b)", "outside", stack)] += int(count)
            return found

        ours, theirs = both("--symbols", "burn", "--sort", "comm,dso,sym", *flags)
        assert stacks(ours) == stacks(theirs) and len(stacks(ours)) >= 2

    def test_stats(self):
        theirs = perf("report", "--stats").stdout.split("cpu-clock")[0]
        counts = {name: int(count) for name, count in re.findall(r"(\w+) events: +(\d+)", theirs)}
        assert {name: int(count) for name, count in
                re.findall(r"(\w+) events: +(\d+)", prof("report", "--stats").stdout)} == counts
        del counts["TOTAL"]
        assert report("--stats") == {"complete": True, "lost": 0, "samples": counts["SAMPLE"], "records": counts,
                                     "aux_bytes": 0, "unknown_features": []}

    def test_header(self):
        ours, theirs = (dict(re.findall(r"^# (.+?) +: (.*)$", tool("report", "--header-only").stdout, re.MULTILINE))
                        for tool in (prof, perf))
        for field in ("hostname", "os release", "arch", "nrcpus online", "cmdline"):
            assert ours[field] == theirs[field].strip()
        assert ours["time of first sample"].startswith(theirs["time of first sample"])
        assert re.search(r"hostname.*Overhead", prof("report", "--header").stdout, re.DOTALL)


def test_known_answer(recording):
    text = prof("report", "--stdio", "--comms", "split", "--percentage", "relative").stdout
    found = re.search(r"([\d.]+)%  split +split +\[\.\] burn\n +\|\n +---burn\n +\|\n"
                      r" +\|--([\d.]+)%--heavy\n +\| +main\n.*?--([\d.]+)%--light\n", text, re.DOTALL)
    burn, heavy, light = map(float, found.groups())
    error = 500 * math.sqrt(0.75 * 0.25 / samples("--comms", "split"))
    assert burn > 90 and abs(heavy - 75) < error and abs(light - 25) < error


def test_with_children_a_symbol_filter_keeps_all_the_time_under_it(recording):
    def heavy(*flags):
        return [row for row in report("--children", *flags)["events"][0]["rows"] if row["sym"] == "heavy"]

    assert report("--children", "--symbols", "heavy")["events"][0]["rows"] == heavy() != []
    everything = report("--children")["events"][0]["rows"]
    assert report("--children", "--dsos", "split")["events"][0]["rows"] == [
        row for row in everything if row["dso"] == "split"]
    assert samples("--children", "--symbols", "heavy") == sum(row["children_samples"] for row in heavy())


def test_json_has_every_sample(recording):
    result = report()
    event, = result["events"]
    assert result["complete"] and result["lost"] == 0
    assert event["samples"] == len(perf("script", "-G", "-F", "tid").stdout.split())
    for field in ("samples", "period"):
        assert sum(row[field] for row in event["rows"]) == event[field]
    assert {"comm": "split", "dso": "split", "sym": "burn"}.items() <= event["rows"][0].items()
    assert sum(samples("--time", f"25%/{n}") for n in range(1, 5)) == event["samples"]


def test_each_event_has_a_table(build):
    perf("record", "-o", "perf.data", "-e", "cpu-clock,page-faults/period=1/", "--", build("split.c"), "0.1")
    text = prof("report").stdout
    theirs = Counter(perf("script", "-F", "event").stdout.split())
    assert len(theirs) == 2 and text.count("# Overhead") == 2 and "---" not in text
    assert {name + ":": int(count.replace(",", "")) for count, name in
            re.findall(r"# Samples: (\S+) of event '(.*)'", text)} == theirs


@pytest.mark.parametrize("flags, message", [
    (["--comms", "splat"], "no sample fell in command 'splat'\n  did you mean 'split'?"),
    (["--time", "0.001,0.002"], "no sample was taken at that time\n  the samples run from"),
    (["--cpu", "60000"], "no sample was taken on those CPUs")])
def test_a_filter_that_matches_nothing_says_so(recording, flags, message):
    result = prof("report", *flags)
    assert message in result.stderr and "burn" not in result.stdout


def test_no_samples():
    perf("record", "-o", "perf.data", "-e", "cpu-clock", "-c", "10000000000", "--", "true")
    assert "perf.data has no samples" in prof("report").stderr
    assert report()["events"][0]["rows"] == []


def test_an_unknown_sort_key_is_refused_once_the_recording_shows_that_it_is_no_field():
    prof("record", "true")
    assert "there is no sort key 'colour'" in prof("report", "-s", "colour", status=2).stderr


@pytest.mark.parametrize("flags", [["-g", "tree"], ["--time", "2,1"], ["--percent-limit", "101"],
                                   ["-t", "."], ["--pid", "x"], ["--max-stack", "0"], ["--percentage", "all"],
                                   ["--stdio-color", "blue"], ["--cpu", ""], ["--comms", ""]])
def test_bad_usage(flags):
    assert re.match(r"prof: -[-\w]+: ", prof("report", *flags, status=2).stderr)


def test_a_damaged_recording_is_shown_and_exits_3(recording):
    whole = samples()
    os.truncate(recording, recording.stat().st_size // 2)
    result = prof("report", status=3)
    assert "Overhead" in result.stdout and "incomplete" in result.stdout and result.stderr.startswith("prof: ")
    damaged = report(status=3)
    assert not damaged["complete"] and 0 < damaged["events"][0]["samples"] < whole


def test_names_stay_text(build):
    name = b"a,\x1b[2J\n\"\xff"
    shutil.copy(build("split.c"), os.fsdecode(name))
    perf("record", "-o", "perf.data", "-N", "-e", "cpu-clock", "-g", "--", "./" + os.fsdecode(name), "0.1")
    assert "\x1b" not in prof("report", "--header").stdout
    lines = prof("report", "-q", "-t", ",").stdout.splitlines()
    assert {line.count(",") for line in lines} == {3} and lines[0].split(",")[1] == r'a.\x1b[2J\x0a"\xff'
    assert json.loads(prof("report", "--json").stdout)["events"][0]["rows"][0]["comm"] == 'a,\x1b[2J\n"\\xff'


def test_a_closed_pipe_is_quiet_and_a_full_disk_is_not(recording):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as closed:
        assert prof("report", stdout=closed).stderr == ""
    with open("/dev/full", "w") as full:
        assert "space left" in prof("report", stdout=full, status=1).stderr


def on_terminal(*flags, status=0, **variables):
    environment = {name: value for name, value in os.environ.items() if name not in ("PAGER", "PROF_PAGER", "NO_COLOR")}
    ours, theirs = pty.openpty()
    process = subprocess.Popen([PROF, "report", "--stdio", *flags], stdin=subprocess.DEVNULL, stdout=theirs,
                               stderr=theirs, env={**environment, "TERM": "xterm", **variables})
    os.close(theirs)
    output = b""
    with open(ours, "rb", buffering=0) as terminal:
        try:
            while chunk := terminal.read(65536):
                output += chunk
        except OSError:  # how a terminal reports that its last writer has gone
            pass
    assert process.wait() == status
    return output.decode().replace("\r\n", "\n")


def test_pager(recording, work):
    plain = prof("report").stdout
    marked = "".join(f">{line}\n" for line in plain.splitlines())
    assert on_terminal(PAGER="sed 's/^/>/'", NO_COLOR="1") == marked
    assert on_terminal(PROF_PAGER="", PAGER="false", NO_COLOR="1") == plain
    assert on_terminal("--no-pager", PAGER="false", NO_COLOR="1") == plain
    assert on_terminal(PROF_PAGER="true") == ""
    assert "cannot run the pager" in on_terminal(PAGER="./absent", status=1)
    assert on_terminal(PATH=str(work), NO_COLOR="1") == plain
    Path("less").write_text('#!/bin/sh\necho less "$@"\n')
    Path("less").chmod(0o755)
    assert on_terminal(PATH=str(work)) == "less -FRX\n"
    assert prof("report", env={**os.environ, "PAGER": "false"}).stdout == plain


def test_colour(recording):
    plain = prof("report").stdout
    coloured = on_terminal("--no-pager")
    assert "\x1b[31m" in coloured and re.sub("\x1b\\[\\d*m", "", coloured) == plain
    assert prof("report", "--stdio-color").stdout == coloured
    assert on_terminal("--no-pager", "--stdio-color", "never") == on_terminal(TERM="dumb") == plain
