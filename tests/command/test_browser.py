"""The terminal browser, driven through tmux. Its figures must be those of report --json."""
import os
import re
import shlex
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import PROF, prof, report, run
from simulated_pmu import Scenario, needs_simulator, stepped
from test_pt_report import record as record_trace

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")

ROW = re.compile(r"^((?: +[\d.]+%)+) [▸▾+ -] .*?\[[.k]\] (.*?) *$", re.MULTILINE)
HOSTILE = "漢字\x1b[2J\u202e".encode() + b"\xff"


class Window:
    """A shell in a tmux server of its own."""

    def __init__(self, directory):
        self.socket = directory / "tmux"
        self.tmux("new-session", "-d", "-x", 120, "-y", 40, "-c", directory,
                  "env -u NO_COLOR PS1='ready$ ' LC_ALL=C.UTF-8 PROF_PAGER= HISTFILE= bash --norc --noprofile")
        self.wait_for(r"ready\$")
        self.modes = self.state()

    def tmux(self, *arguments):
        return run("tmux", "-u", "-f", os.devnull, "-S", self.socket, *arguments).stdout

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def screen(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def wait(self, condition):
        deadline = time.monotonic() + 60
        while not (found := condition(screen := self.screen())):
            assert time.monotonic() < deadline, screen
            time.sleep(0.01)
        return found

    def wait_for(self, pattern):
        return self.wait(lambda screen: re.search(pattern, screen, re.MULTILINE))

    def start(self, *arguments, before=""):
        command = shlex.join([PROF, "report", *map(str, arguments)])
        Path("inner").write_text(f"echo $$ >pid; ulimit -c 0; {before} exec {command}")
        # bash would mend the modes itself, so a plain shell looks at them first.
        Path("outer").write_text("stty -g >before; sh inner; s=$?; stty -g >after; echo; echo status $s")
        self.keys("clear; sh outer", "Enter")

    def state(self):
        return self.tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}")

    def check_restored(self, status):
        self.wait_for(f"^status {status}$")
        assert Path("after").read_text() == Path("before").read_text()
        assert self.state() == self.modes

    def check_rows(self, event, count=3, fields=("period",), whole=None):
        """The top rows come to be those of an event of report --json."""
        whole = whole or event["unfiltered_period"]
        wanted = [([round(10000 * row[field] / whole) for field in fields], row["sym"])
                  for row in event["rows"][:count]]
        assert wanted
        self.wait(lambda screen: wanted == [([round(100 * float(share[:-1])) for share in shares.split()], name)
                                            for shares, name in ROW.findall(screen)[:len(wanted)]])


@pytest.fixture
def window(work):
    made = Window(work)
    yield made
    made.tmux("kill-server")


@pytest.fixture(scope="module")
def recording(build, tmp_path_factory):
    """Two processes, one with a hostile name, and two events, one with so few samples that it is warned of."""
    directory = tmp_path_factory.mktemp("browser")
    hostile = directory / os.fsdecode(HOSTILE)
    shutil.copy(build("split.c"), hostile)
    prof("record", "-o", directory / "data", "-e", "cpu-clock/period=250000/,page-faults/period=20/", "--call-graph",
         "fp", "--", "sh", "-c", '"$0" 0.15; "$1" 0.05', build("split.c"), hostile)
    return directory / "data"


def share(part, whole):
    return re.escape(f"{round(10000 * part / whole) / 100:.2f}%")


def test_tables_trees_and_zooms_have_the_figures_of_the_json(window, recording):
    whole = report("-i", recording)
    clock, faults = whole["events"]
    window.start("-i", recording)
    window.check_rows(clock)
    window.wait_for(re.escape("Quality: " + whole["quality"]["summary"][:60]))
    window.wait_for(re.escape("Warning: " + whole["quality"]["shortfalls"][0]["message"][:60]))
    window.keys("Tab")
    window.check_rows(faults, count=1)

    window.keys("BTab", "Enter")
    lines = prof("export", "--format", "folded", "--period", "-i", recording, "-c", "split", "-S", "burn").stdout
    through_heavy = sum(map(int, re.findall(r";heavy;burn (\d+)$", lines, re.M)))
    window.wait_for(share(through_heavy, clock["period"]) + " ← heavy$")
    window.keys("Down", "Right")
    window.wait_for("← main$")

    window.keys("C", "t")
    thread = report("-i", recording, "-c", "split")["events"][0]
    window.wait_for(r"thread \d+:split: ")
    window.check_rows(thread, count=1)
    window.keys("Escape")
    window.check_rows(clock)
    window.keys("d", "F")
    library = report("-i", recording, "-d", "split")["events"][0]
    window.check_rows(library, whole=library["period"])

    window.keys("d", "s", "Home")
    totals = report("-i", recording, "--children")["events"][0]
    window.check_rows(totals, fields=("children_period", "period"))
    window.keys("/", "HEAVY")
    window.wait_for("No row matches")
    window.keys("C-u", "heavy", "Enter", "Enter")
    window.wait_for("→ burn$")
    assert {name for _, name in ROW.findall(window.screen())} == {"heavy"}

    window.keys("v")
    heavy = next(row for row in report("-i", recording, "--children", "-s", "sym")["events"][0]["rows"]
                 if row["sym"] == "heavy")
    window.wait_for(share(heavy["children_period"], clock["period"]) + " matched")
    window.wait_for("▏heavy .*▏light")
    window.keys("n", "Enter")
    window.wait(lambda screen: "▏heavy" in screen and "▏light" not in screen)
    window.keys("q")
    window.check_restored(0)


def test_annotation_and_pages(window, recording):
    samples = report("-i", recording, "-s", "dso,sym")["events"][0]["rows"][0]["samples"]
    window.start("-i", recording)
    window.wait_for("burn")
    window.keys("a")
    window.wait_for(f"{samples:,} samples in split: burn")
    window.wait_for(r"split.c:\d+  x = x \* 6364136223846793005UL")
    window.keys("t")
    window.wait(lambda screen: samples == sum(map(int, re.findall(r"^ +(\d+) +\+[0-9a-f]+ ", screen, re.MULTILINE))))
    window.keys("q", "?")
    window.wait_for("annotate the function")
    window.keys("q", "i")
    window.wait_for("cmdline")
    window.keys("q", "o", "dsoo", "Enter")
    window.wait_for("did you mean 'dso'")


def test_names_stay_text_in_any_window_and_locale(window, recording):
    window.start("-i", recording)
    window.wait_for(re.escape(r"漢字\x1b[2J\xe2\x80\xae\xff"))
    assert re.search(r"\x1b\[31m", window.screen("-e"))
    for width, height in ((1, 1), (3, 2), (12, 5), (40, 4)):
        window.tmux("resize-window", "-x", width, "-y", height)
        window.keys("e", "v", "Down", "Right", "v", "?", "q", "T", "q", "a", "q", "C")
    window.wait_for(r"^!\d warning")
    window.tmux("resize-window", "-x", 150, "-y", 50)
    window.wait(lambda screen: "? keys" in screen.splitlines()[49])
    window.keys("q")
    window.check_restored(0)

    window.start("-i", recording, before="LC_ALL=C NO_COLOR=1")
    window.wait_for(re.escape(r"\xe6\xbc\xa2"))
    assert window.screen().isascii()
    assert not re.search(r"\x1b\[(\d+;)*[34][0-8]", window.screen("-e"))


def test_every_way_out_restores_the_terminal(window, recording):
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGABRT):
        window.start("-i", "-", before=f"<{shlex.quote(str(recording))}")
        window.wait_for(r"\? keys")
        assert window.state() != window.modes
        os.kill(int(Path("pid").read_text()), number)
        window.check_restored(128 + number)


def test_suspending(window, recording):
    window.keys(shlex.join([PROF, "report", "-i", str(recording)]), "Enter")
    window.wait_for(r"\? keys")
    window.keys("C-z")
    window.wait_for("Stopped")
    assert window.state() == window.modes
    window.keys("fg", "Enter")
    window.wait_for(r"\? keys")
    window.keys("Down", "Up", "Right")
    window.wait_for("← heavy")


@pytest.mark.parametrize("before, flags", [("TERM=dumb", []), ("TERM=absent", ["--tui"]), ("unset TERM;", []),
                                           ("", ["--stdio"]), ("", ["-g", "none"])])
def test_text_where_the_browser_is_not_wanted_or_cannot_draw(window, recording, before, flags):
    window.start("-i", recording, "--percent-limit", 50, *flags, before=before)
    window.wait_for("^status 0$")
    assert "# Overhead" in window.screen("-S", "-")


def test_tui_off_a_terminal_and_with_json(recording):
    asked = prof("report", "--tui", "-i", recording)
    assert asked.stdout == prof("report", "-i", recording).stdout
    assert "needs a terminal" in asked.stderr
    assert "--tui" in prof("report", "--tui", "--json", "-i", recording, status=2).stderr


def test_a_filter_on_callers_starts_with_its_row_and_self_shows_what_is_under_it(window, recording):
    flags = "-i", recording, "--children", "-S", "heavy", "-c", "split"
    (heavy,) = report(*flags)["events"][0]["rows"]
    window.start(*flags)
    window.wait(lambda screen: [name for _, name in ROW.findall(screen)] == [heavy["sym"]])
    window.keys("d")
    window.wait(lambda screen: {"main", "heavy", "burn"} <= {name for _, name in ROW.findall(screen)})
    window.keys("Escape")
    window.wait(lambda screen: len(ROW.findall(screen)) == 1)
    window.keys("s")
    window.wait(lambda screen: [name for _, name in ROW.findall(screen)][:1] == ["burn"])


@needs_simulator
def test_a_trace_counted_by_function_has_no_hot_instruction(window):
    scenario = Scenario(stepped())
    scenario.run()
    record_trace(scenario)
    window.start("-S", "fibonacci")
    window.wait_for(r"\[\.\] fibonacci")
    window.keys("a")
    window.wait_for("(?s)have no shares.*ret.*Esc back")
    assert "%  " not in window.screen().split("have no shares")[1]


def test_merged_builds_share_a_row_and_annotation_owns_up_to_the_other(window, recording, build):
    prof("record", "-e", "cpu-clock/period=250000/", "-o", "other", "--", build("split.c", "-O1"), 0.03)
    flags = "-i", recording, "-i", "other", "-d", "split", "-s", "sym"
    window.start(*flags)
    window.check_rows(report(*flags)["events"][0], count=1)
    fewer = min(report("-i", path, "-d", "split", "-S", "burn")["events"][0]["samples"]
                for path in (recording, "other"))
    window.keys("a")
    window.wait_for(f"other builds or copies of this function have {fewer:,} samples more")


def test_wall_time_is_in_seconds_and_its_waits_are_rows(window):
    prof("record", "--wall", "--", "sleep", "0.1")
    event, = report()["events"]
    window.start()
    window.wait_for(rf"Event: wall-time, .* {event['period'] / 1e9:.3f} s")
    window.check_rows(event, count=1)
