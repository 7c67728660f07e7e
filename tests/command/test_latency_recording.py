"""prof latency -o and --slower-than: the calls' stacks, and where the time of the slow ones went."""
import json
import os
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import PROF, needs_perf, needs_root, perf, prof, report

pytestmark = needs_root

MS = 1_000_000


@pytest.fixture
def program(build):
    return build("slow_calls.c")


def latency(*arguments):
    """Its JSON, and what the workload measured: for each kind the calls, and the least and most that they took."""
    result = prof("latency", "--json", "--max-overhead", 100, *arguments)
    lines = re.findall(r"^(\w+) (\d+) (\d+) (\d+)$", result.stderr, re.MULTILINE)
    return json.loads(result.stdout), {kind: [*map(int, figures)] for kind, *figures in lines}


def folded(*arguments):
    """Nanoseconds by stack, innermost frame first, without the frames outside main."""
    stacks = Counter()
    for line in prof("export", "--format", "folded", "--period", "-o", "-", *arguments).stdout.splitlines():
        stack, weight = line.rsplit(" ", 1)
        frames = stack.split(";")
        stacks[tuple(reversed(frames[frames.index("main") if "main" in frames else 0:]))] += int(weight)
    return stacks


def test_each_call_weighs_its_duration_under_its_caller(program):
    result, own = latency("-f", "serve", "-o", "perf.data", "--", program, "mixed", 20)
    [span] = result["spans"]
    whole = report()
    [event] = whole["events"]
    assert (event["samples"], event["period"], event["unit"]) == (206, span["total_ns"], "ns")
    assert [row["sym"] for row in event["rows"]] == ["serve"]
    assert not whole["quality"]["too_few_samples"] and whole["quality"]["whole_stacks"] == 1

    stacks = folded("--no-inline")
    assert set(stacks) == {("serve", caller, "mixed", "main") for caller in ("from_web", "from_batch")}
    for caller, kinds in {"from_web": ("quick", "sleep"), "from_batch": ("spin", "lock")}.items():
        least, most = (sum(own[kind][bound] for kind in kinds) for bound in (1, 2))
        assert least <= stacks["serve", caller, "mixed", "main"] <= most

    assert re.search(r"# Time in calls: [\d.]+ m?s, summed over 206 calls", prof("report", "--stdio").stdout)
    assert sum(map(int, prof("script", "-F", "period").stdout.split())) == span["total_ns"]
    assert "holds timed calls" in prof("export", "--format", "trace", "-o", "timeline", status=1).stderr


@needs_perf
def test_stock_perf_sees_the_same_weights(program):
    result, _ = latency("-f", "serve", "-o", "perf.data", "--", program, "mixed", 1)
    lines = [line.split() for line in perf("script", "-G", "-F", "period,ip,sym").stdout.splitlines()]
    assert Counter(words[2] for words in lines) == {"serve": 206}
    assert sum(int(words[0]) for words in lines) == result["spans"][0]["total_ns"]


def test_the_leaf_is_what_was_timed_however_the_call_ends(program):
    latency("-f", "forward", "-f", "descend", "-o", "perf.data", "--", program, "shapes", 2)
    assert set(folded()) == {("forward", "shapes", "main"),
                             *(("descend",) * depth + ("shapes", "main") for depth in (1, 2, 3, 4))}
    assert any("3 calls ran inside other timed calls" in warning["message"] for warning in report()["warnings"])


def test_a_system_call_is_a_leaf_by_its_name(program):
    result, _ = latency("--syscalls", "-o", "perf.data", "--", program, "shapes", 2)
    rows = {row["sym"]: (row["samples"], row["period"]) for row in report("--sort", "sym")["events"][0]["rows"]}
    assert rows == {span["name"]: (span["calls"], span["total_ns"]) for span in result["spans"] if span["calls"]}
    sleeps = [stack for stack in folded() if stack[0] == "clock_nanosleep"]
    assert len(sleeps) == 2 and all("doze" in stack and stack[-2:] == ("shapes", "main") for stack in sleeps)


def check_slow_calls(slow, each_ms):
    """On a busy machine a quick call may be slow too, and any call may wait for a CPU."""
    assert slow["calls"] >= 6 and slow["lost"] == 0
    assert all(call["duration_ns"] >= slow["slower_than_ns"] and call["name"] == "serve" for call in slow["slowest"])
    assert sum(stack["calls"] for stack in slow["stacks"] if "from_batch" in stack["frames"]) == 4
    assert sum(slow["states_ns"].values()) == slow["total_ns"]
    times = {(part["state"], part["function"]): part["total_ns"] for part in slow["time"]}
    for part in ("sleep", "doze"), ("lock", "take_ledger"), ("running", "crunch"):
        assert times[part] > each_ms * MS
    assert not {"between_calls", "hold_ledger"} & {function for _, function in times}


def test_slow_calls_say_where_their_time_went(program):
    result, _ = latency("-f", "serve", "--slower-than", "30ms", "-o", "perf.data", "--", program, "mixed", 40)
    assert result["spans"][0]["calls"] == 206
    slow = result["slow_calls"]
    check_slow_calls(slow, 40)

    calls, wall = report()["events"]
    assert (calls["samples"], calls["period"], wall["period"]) == (slow["calls"], slow["total_ns"], slow["total_ns"])
    assert wall["wall"]["states_ns"] == slow["states_ns"]
    stored = prof("script").stdout
    assert "doze" in stored and "between_calls" not in stored and "hold_ledger" not in stored
    assert stored.count("blink") < 100


def test_slow_calls_need_no_file(program, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(Path.cwd()))
    text = prof("latency", "--max-overhead", 100, "-f", "serve", "--slower-than", "0.015 S", "--", program, "mixed",
                20).stdout
    assert re.search(r"\d+ calls took 15.0 ms or more", text)
    assert re.search(r" 4  serve <- .*from_batch <- mixed <- main", text)
    assert re.search(r"lock +take_ledger", text) and re.search(r"sleep +doze", text)
    assert os.listdir() == []


def test_nested_slow_calls_spend_their_time_once(program):
    slow = latency("-f", "descend", "--slower-than", "1ms", "--", program, "shapes", 5)[0]["slow_calls"]
    assert slow["calls"] == 4
    assert sum(slow["states_ns"].values()) == slow["slowest"][0]["duration_ns"]


def test_no_slow_call(program):
    assert "No call took 3600 s or more" in prof("latency", "-f", "serve", "--slower-than", "1h", "--", program,
                                                 "mixed", 1).stdout


@pytest.mark.parametrize("target", ["process", "cgroup"])
def test_slow_calls_of_a_running_target(program, spawn, request, target):
    command = [program, "waiting", 40]
    if target == "cgroup":
        cgroups = request.getfixturevalue("cgroups")
        name = cgroups.make("service")
        command = cgroups.inside(name, *command)
    service = spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert service.stdout.readline() == "ready\n"
    timer = spawn(PROF, "latency", "--json", "--max-overhead", 100, "-f", "serve", "--slower-than", "30ms",
                  *(["-p", service.pid] if target == "process" else ["-a", "-G", name]),
                  stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert any("Ctrl-C" in line for line in timer.stderr)
    print(end="x", file=service.stdin, flush=True)
    assert service.stdout.readline().startswith("quick 200")
    timer.send_signal(signal.SIGINT)
    check_slow_calls(json.loads(timer.communicate(timeout=60)[0])["slow_calls"], 40)


def test_diff_compares_time_in_calls(program):
    totals = [latency("-f", "serve", "-o", name, "--", program, "mixed", ms)[0]["spans"][0]["total_ns"]
              for name, ms in (("old.data", 1), ("new.data", 10))]
    compared = json.loads(prof("diff", "--json", "old.data", "new.data").stdout)
    assert (compared["event"], compared["unit"]) == ("call-time", "ns")
    assert [compared["whole"]["old"], compared["whole"]["new"]] == pytest.approx(totals)


@pytest.mark.parametrize("arguments, words", [(["--slower-than", "10"], "has no unit"),
                                              (["--slower-than", "fast"], "is not a duration"),
                                              (["-o", "-"], "standard output"),
                                              (["--call-graph", "fp"], "needs -o or --slower-than")])
def test_refusals(arguments, words):
    assert words in prof("latency", "-f", "main", *arguments, "--", "true", status=2).stderr
