"""prof report by a tracepoint's fields, against stock perf and against calls whose arguments are known."""
import re
import sys
from collections import Counter

import pytest

from harness import needs_perf, needs_root, perf, prof, report

pytestmark = needs_root
CALL = "syscalls:sys_enter_getpriority"
EVENTS = f"{CALL},sched:sched_switch,kmem:kmalloc,task:task_rename"
LOSSLESS = ("--call-graph", "none", "-m", "1024")  # the ring holds it all, however late prof reads it
ODD_NAME = "a prev_pid=7\x1b"
SCRIPT = """
import os, time
for who, times in ((0, 30), (os.getpid(), 10)):
    for _ in range(times):
        os.getpriority(os.PRIO_PROCESS, who)
time.sleep(0.05)
print(os.getpid())
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fields")
    result = prof("record", "-e", EVENTS, *LOSSLESS, "--", sys.executable, "-SI", "-c", SCRIPT, cwd=directory)
    return directory / "perf.data", int(result.stdout)


def rows_of(event, *arguments):
    (found,) = (each for each in report(*arguments)["events"] if each["name"] == event)
    return found["rows"]


def tables(text):
    """For each event, the samples of each row by its text, with spaces evened out."""
    found = {}
    for line in text.splitlines():
        if heading := re.match(r"# Samples: .* of events? '(.*)'", line):
            table = found.setdefault(heading[1], Counter())
        elif row := re.match(r" +([\d.]+%) +(\d+) +(.*)", line):
            table[" ".join(row[3].split())] += int(row[2])
    return {event: table for event, table in found.items() if table}


def test_a_field_has_the_arguments_of_the_calls(recorded):
    path, pid = recorded
    for key in ("who", "sys_enter_getpriority.who", f"{CALL}.who"):
        rows = rows_of(CALL, "-i", path, "-s", key)
        assert [(int(row[key], 0), row["samples"]) for row in rows] == [(0, 30), (pid, 10)]
    assert {"__syscall_nr", "which", "who"} < set(rows_of(CALL, "-i", path, "-s", "trace_fields")[0])


def test_each_event_has_only_its_own_fields(recorded):
    arguments = ("-i", recorded[0], "-s", "who,prev_state,prev_state/raw")
    switches = rows_of("sched:sched_switch", *arguments)
    assert ("S", "1") in {(row["prev_state"], row["prev_state/raw"]) for row in switches}
    assert set(rows_of(CALL, *arguments)[0]) == {"who", "samples", "period"}
    assert "sym" in rows_of("kmem:kmalloc", *arguments)[0]


def test_people_get_the_trace_by_default_and_scripts_the_usual_keys(recorded):
    text = prof("report", "-i", recorded[0]).stdout
    assert "Trace output" in text and re.search(r"75\.00% +which: 0x0+, who: 0x0+\n", text)
    assert {"comm", "dso", "sym"} < set(rows_of(CALL, "-i", recorded[0])[0])
    assert "Symbol" in prof("report", "-i", recorded[0], "-t", ";").stdout


def test_recordings_are_added_by_their_values(recorded):
    prof("record", "-e", CALL, *LOSSLESS, "--", sys.executable, "-SI", "-c", SCRIPT)
    assert [row["samples"] for row in rows_of(CALL, "-s", "who", "-i", "perf.data", recorded[0])] == [60, 10, 10]
    assert rows_of("sched:sched_switch", "-s", "next_comm", "-i", "perf.data", recorded[0])


def test_a_mistake_lists_the_fields(recorded):
    errors = prof("report", "-i", recorded[0], "-s", "next_com", status=2).stderr
    assert "did you mean 'next_comm'" in errors and "the fields of kmem:kmalloc are call_site, " in errors
    prof("record", "--", "true")
    assert "recorded tracepoint" in prof("report", "-s", "trace", status=2).stderr


def test_a_name_cannot_pass_for_a_field():
    script = f"import os, time; open('/proc/self/comm', 'w').write({ODD_NAME!r}); time.sleep(0.05); print(os.getpid())"
    pid = prof("record", "-e", "sched:sched_switch", "--", sys.executable, "-SI", "-c", script).stdout.strip()
    assert (ODD_NAME, pid) in {(row["prev_comm"], row["prev_pid"])
                               for row in rows_of("sched:sched_switch", "-s", "prev_comm,prev_pid")}
    assert "\x1b" not in prof("report", "-s", "trace,prev_comm").stdout


@needs_perf
@pytest.mark.parametrize("recorder", [prof, perf])
def test_rows_are_those_of_stock_perf(recorder):
    recorder("record", "-o", "perf.data", "-e", "sched:sched_switch,kmem:kmalloc", "-m", "1024", "--",
             sys.executable, "-SI", "-c", SCRIPT)
    # perf does not default to the trace beside the event with which prof tracks processes.
    for flags in ([] if recorder is perf else ["-s", "trace"], ["-s", "prev_pid,prev_state,bytes_alloc,gfp_flags"]):
        arguments = ("report", "-i", "perf.data", "--stdio", "-n", "-g", "none", "--no-children", *flags)
        ours, theirs = (tables(tool(*arguments).stdout) for tool in (prof, perf))
        assert ours == theirs and ours["sched:sched_switch"] and len(ours["kmem:kmalloc"]) > 2
