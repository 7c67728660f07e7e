"""prof top: tables of a moving window, and the live browser."""
import os
import re
import shutil
import signal
import subprocess
from collections import Counter
from itertools import takewhile
from pathlib import Path

import pytest

from harness import PROF, cpu_seconds, freeze, needs_root, prof, run, wait_until

TOP = ["top", "-e", "cpu-clock", "-d", "0.5", "-n"]


class Table:
    """One refresh, of one event."""

    def __init__(self, text):
        self.text = text
        self.seconds = float(re.match(r"the ([\d.]+) s up to", text)[1])
        self.samples = int(re.search(r"# Samples: ([\d,]+)", text)[1].replace(",", ""))
        rows = re.findall(r"^ +([\d.]+)% +(?:[\d.]+% +)?(\d+) +(?:\[.\] )?(.*)", text, re.M)
        self.shares = {name: float(share) for share, _, name in rows}
        self.counts = Counter({name: int(samples) for _, samples, name in rows})


def tables(*arguments, **options):
    return [Table(text) for text in prof(*TOP, *arguments, **options).stdout.split("# prof top: ")[1:]]


@pytest.fixture
def top(spawn):
    """Starts prof top, and gives it with a function that waits for a table that meets a condition."""
    def start(*arguments):
        process = spawn(PROF, *TOP, *arguments, stdout=subprocess.PIPE, text=True)

        def table_where(condition):
            for _ in range(120):
                lines = takewhile(lambda line: line != "\n", process.stdout)
                table = Table("".join(lines).removeprefix("# prof top: "))
                if condition(table):
                    return table
            pytest.fail(f"no table was as expected; the last:\n{table.text}")

        return process, table_where

    return start


def named_copy(program, name):
    return shutil.copy(program, Path.cwd() / name)


@pytest.mark.unsanitized
def test_known_shares_and_the_commands_status(build):
    last = tables("--children", "-s", "sym", "-F", 4000, "--window", "5m", "--", "sh", "-c", '"$0" 0.6; exit 7',
                  build("split.c"), status=7)[-1]
    assert "up to the end at" in last.text and "of 'sh'" in last.text
    assert last.shares["heavy"] == pytest.approx(75, abs=6) and last.shares["light"] == pytest.approx(25, abs=6)
    assert last.counts.most_common(1)[0][0] == "burn"


@pytest.mark.unsanitized
def test_with_z_each_sample_is_in_exactly_one_table():
    """Every hit is sampled, and the program's own count of its faults is the answer."""
    # It does not end before a first table has been printed, however late that is.
    Path("touch.py").write_text("import mmap, os, time\nfor n in range(12):\n    pages = mmap.mmap(-1, 200 << 12)\n"
                                "    for at in range(200): pages[at << 12] = 1\n    time.sleep(0.1)\n"
                                "    while n == 8 and not os.stat('tables').st_size: time.sleep(0.01)\n")
    Path("tables").write_text("stat prints none")
    prof("stat", "-x,", "-e", "page-faults:u", "-o", "counts", "--", "/usr/bin/python3", "-S", "touch.py")
    counted = int(re.search(r"^(\d+),", Path("counts").read_text(), re.M)[1])
    with open("tables", "w") as output:
        prof("top", "-e", "page-faults:u", "-c", 1, "-m", "1M", "-z", "-d", 0.5, "--", "/usr/bin/python3", "-S",
             "touch.py", stdout=output)
    each = [Table(text).samples for text in Path("tables").read_text().split("# prof top: ")[1:]]
    assert len(each) > 1 and sum(each) == pytest.approx(counted, abs=30)


def test_the_window_moves_on_and_top_ends_with_its_target(build, spawn, top):
    first, second = (named_copy(build("split.c"), name) for name in ("first", "second"))
    spawn(second, 60)  # is not the target
    target = spawn("sh", "-c", 'read go; "$0" 60 & read go; kill $!; exec "$1" 60', first, named_copy(first, "third"),
                   stdin=subprocess.PIPE, bufsize=0)
    process, table_where = top("-p", target.pid, "--window", 1, "-s", "dso")
    assert table_where(lambda table: True).samples < 10
    target.stdin.write(b"\n")
    assert set(table_where(lambda table: table.counts["first"] > 20).counts) & {"second", "third"} == set()
    target.stdin.write(b"\n")
    table = table_where(lambda table: table.counts["third"] > 20 and "first" not in table.counts and table.seconds == 1)
    assert "second" not in table.counts and f"of process {target.pid}" in table.text
    target.kill()
    target.wait()
    table_where(lambda table: "up to the end" in table.text)
    assert process.wait(30) == 0


@needs_root
def test_a_cgroup_alone_with_programs_that_are_gone_before_the_refresh(build, spawn, cgroups, top):
    """Each is in a mount namespace of its own, on a file system that goes with it."""
    inside = cgroups.make("inside")
    spawn(named_copy(build("split.c"), "outsider"), 60)
    process, table_where = top("-G", inside, "-s", "cgroup,comm,sym", "--window", 60, "-E", 1)
    table_where(lambda table: True)
    Path("private").mkdir()
    script = 'mount -t tmpfs none private && cp "$0" private/brief && private/brief 0.2'
    run(*cgroups.inside(inside, "unshare", "-m", "sh", "-c", script, build("split.c")))
    process.send_signal(signal.SIGINT)
    table = table_where(lambda table: "up to the end" in table.text)
    assert [row.split() for row in table.counts] == [[f"/{inside}", "brief", "[.]", "burn"]]
    assert re.search(r"# \d+ rows? not shown", table.text) and process.wait(30) == 0


@pytest.mark.unsanitized
def test_filters_and_call_graphs(build):
    last = tables("--call-graph", "fp,folded,count", "--symbols", "burn,brun", "-s", "sym", "--window", "5m", "--",
                  build("split.c"), 0.2)[-1]
    assert list(last.counts) == ["burn"] and "no sample fell in symbol 'brun'" in last.text
    assert re.search(r"^\d+ burn;heavy;main", last.text, re.M)
    assert "burn" not in tables("-U", "-s", "sym", "--", build("split.c"), 0.05)[-1].counts


def test_losses_are_shown():
    """The command stops prof while it faults, so the ring overflows."""
    script = 'kill -STOP $PPID; /usr/bin/python3 -S -c "b\'x\' * (80 << 20)"; /usr/bin/python3 -c ""; kill -CONT $PPID'
    text = prof("top", "-e", "page-faults", "-c", 1, "-m", 1, "--window", "5m", "--", "sh", "-c", script).stdout
    in_all, in_window = re.findall(r"; ([\d,]+) samples lost since the start\n# Quality: .*?, ([\d,]+) lost", text)[-1]
    assert in_all == in_window and int(in_all.replace(",", "")) > 500


@pytest.mark.parametrize("arguments, status, message", [
    (["-d", "0.1"], 2, "between 500 ms and 10 minutes"),
    (["--window", "1h"], 2, "between 500 ms and 10 minutes"),
    (["--call-graph", "fp,sideways"], 2, "sideways"),
    (["-e", "intel_pt//", "true"], 2, "cannot be shown live"),
    (["--tui", "true"], None, "terminal"),
    (["./missing"], 127, "missing"),
])
def test_refusals(arguments, status, message):
    result = prof("top", *arguments, status=status)
    assert result.returncode != 0 and message in result.stderr and result.stdout == ""


@pytest.mark.unsanitized
def test_it_ends_when_its_reader_does(top, spawn):
    process, table_where = top("-p", spawn("sleep", 100).pid)
    process.stdout.close()
    assert process.wait(30) == 0


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_the_browser_follows_the_workload(build, spawn):
    first = spawn(named_copy(build("split.c"), "first"), 60)
    second = spawn(named_copy(build("split.c"), "second"), 60)
    wait_until(lambda: cpu_seconds(second.pid) > 0.01)
    freeze(second)

    def tmux(*arguments, **options):
        return run("tmux", "-f", os.devnull, "-L", "top", *arguments, **options,
                   env={**os.environ, "TMUX_TMPDIR": os.getcwd(), "SHELL": "/bin/sh"}).stdout

    def wait_for(pattern, without="\0"):
        wait_until(lambda: re.search(pattern, screen := tmux("capture-pane", "-p")) and without not in screen)

    tmux("new-session", "-d", "-x", 140, "-y", 40,
         f"trap : INT; {PROF} top -e cpu-clock -d 0.5 -z -p {first.pid},{second.pid}; echo status $?; sleep 60")
    try:
        wait_for(r"%.* first +first +.*burn", without="second")
        first.send_signal(signal.SIGSTOP)
        second.send_signal(signal.SIGCONT)
        wait_for(r"%.* second +second +.*burn", without="first")
        Path("second").unlink()
        # Again and again, as a refresh on a busy machine may have no rows.
        wait_until(lambda: re.search(r"\s(imulq?|madd|mul)\s", tmux("send-keys", "a", ";", "capture-pane", "-p")))
        tmux("send-keys", "C-c")
        wait_for("status 0", without="burn")
    finally:
        tmux("kill-server", status=None)
