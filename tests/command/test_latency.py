"""prof latency, against workloads whose calls are known."""
import json
import math
import os
import platform
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PROF, WORKLOADS, needs_root, prof, prof_as_user, run

pytestmark = needs_root


@pytest.fixture
def timed(build):
    """A copy that no other test runs."""
    return Path(shutil.copy(build("timed.cpp"), ".")).resolve()


def spans_of(text):
    result = json.loads(text)
    assert result["complete"] and result["lost"] == 0
    return {span["name"]: span for span in result["spans"]}


def latency(*arguments):
    return spans_of(prof("latency", "--json", "--max-overhead", 100, *arguments).stdout)


def counts(spans):
    return {name: (span["calls"], span["unfinished"]) for name, span in spans.items()}


def attach(spawn, *arguments):
    process = spawn(PROF, "latency", "--json", "--max-overhead", 100, *arguments, stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE, text=True)
    assert any("press Ctrl-C" in line for line in process.stderr)
    return process


def test_durations_lie_between_those_seen_from_inside_and_outside(timed):
    result = prof("latency", "--json", "-f", "spin", "--", timed, "durations", 200)
    span = spans_of(result.stdout)["spin"]
    lines = [line.split() for line in result.stderr.splitlines() if line[0].isdigit()]
    inside, outside = (sorted(map(int, column)) for column in zip(*lines))
    assert (span["kind"], span["calls"], span["errors"], span["unfinished"]) == ("function", 200, 0, 0)
    assert sum(inside) <= span["total_ns"] <= sum(outside) and inside[-1] <= span["max_ns"] <= outside[-1]
    for percent in (50, 90, 99):
        rank = math.ceil(200 * percent / 100) - 1
        assert 0.99 * inside[rank] <= span[f"p{percent}_ns"] <= 1.01 * outside[rank]
    assert sum(row["calls"] for row in span["histogram"]) == 200
    assert 0 < span["cost_inside_ns"] <= span["cost_ns"]


@pytest.mark.parametrize("mode, count, expected", [
    ("leaf", 500, {"leaf": (1500, 0), "only_returns": (500, 0), "jumps_to_leaf": (500, 0)}),
    ("recurse", 300, {"recurse": (300, 0)}),
    ("leave", 100, {"throws": (75, 25), "jumps": (80, 20)}),
    ("cancel", 5, {"pauses": (0, 5), "leaf": (5, 0)}),
    ("fiber", 20, {"yields": (20, 1)}),
    ("tasks", 10, {"leaf": (30, 0), "forks": (10, 10)})])
def test_counts_are_exact_and_the_target_survives(timed, mode, count, expected):
    assert counts(latency(*(f"-f{name}" for name in expected), "--", timed, mode, count)) == expected


def test_a_return_probe_counts_exactly(build):
    program = shutil.copy(build("repeated_calls.c"), ".")
    assert counts(latency("-f", "framed", "--", program, "framed", 500)) == {"framed": (500, 0)}


def test_a_signal_may_switch_fibers_in_a_function_that_calls_nothing(timed):
    assert counts(latency("-f", "awaits_turn", "--", timed, "preempt", 20)) == {"awaits_turn": (40, 0)}


@pytest.mark.parametrize("command", [["env", "A=b", "nice", "./timed", "recurse", "7"], ["./starts"],
                                     ["bash", "-c", "true;./timed recurse 7"], ["sh", "-e", "plain.sh"]])
def test_a_program_is_found_behind_a_wrapper(timed, command):
    Path("plain.sh").write_text("# It is not executable.\n'./timed' recurse 7\n")
    Path("starts").write_text("#!/bin/sh\nexec ./timed recurse 7\n")
    Path("starts").chmod(0o755)
    assert counts(latency("-f", "recurse", "-f", "main", "--", *command)) == {"recurse": (7, 0), "main": (1, 0)}


@pytest.mark.unsanitized
@pytest.mark.skipif(not shutil.which("go"), reason="needs Go")
def test_go_stacks_may_move_and_panic(work):
    run("go", "build", "-buildvcs=false", "-o", work / "timed", "./timed", cwd=WORKLOADS / "go",
        env={"GOCACHE": str(work / "cache"), **os.environ, "CGO_ENABLED": "0"})
    spans = latency("-f", "main.descend", "-f", "main.risk", "--", "./timed")
    assert counts(spans) == {"main.descend": (4000, 0), "main.risk": (30, 10)}
    slow = prof("latency", "--max-overhead", 100, "-f", "main.risk", "--slower-than", "1ns", "--", "./timed")
    assert " 30  main.risk <- main." in slow.stdout and "wall time leaves out 30 calls" in slow.stderr


def test_static_probes_nest_and_mix_with_the_rest(timed):
    spans = latency("--usdt", "start, done", "-f", "query", "--syscalls=sync", "--", timed, "query", 100)
    assert counts(spans) == {"query": (300, 0), "start,done": (290, 10), "sync": (0, 0)}
    assert [span["kind"] for span in spans.values()] == ["function", "usdt", "syscall"]


def test_system_calls_and_their_errors(timed):
    spans = latency("--syscalls", "--", timed, "syscalls", 30)
    expected = {"getppid": {}, "chdir": {"ENOTDIR": 10, "ENOENT": 10}, "getsid": {"EPERM": 30},
                "unknown": {"ENOSYS": 30}, "rt_sigsuspend": {}, "rt_sigreturn": {}}
    for name, errors in expected.items():
        assert (counts(spans)[name], spans[name]["errors_by_name"]) == ((30, 0), errors), name
        assert spans[name]["errors"] == sum(errors.values())
    assert [sum(column) for column in zip(*(counts(spans)[name] for name in spans if "clone" in name))] == [31, 0]
    assert spans["rt_sigsuspend"]["interrupted"] == 30
    assert (counts(spans)["execve"], counts(spans)["exit_group"]) == ((1, 0), (0, 31))
    totals = [span["total_ns"] for span in spans.values()]
    assert totals == sorted(totals, reverse=True)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
def test_a_32_bit_program_has_its_own_numbers(build):
    program = build("vdso32.c", "-m32", "-nostdlib", "-static", "-fno-pie", "-fno-stack-protector", "-DCALLS=100")
    if run("env", program, status=None).returncode != 0:
        pytest.skip("needs a kernel that runs 32-bit programs")
    assert counts(latency("--syscalls", "--", program)) == {"getppid": (100, 0), "exit": (0, 1)}


def test_text_has_a_table_the_cost_and_histograms(timed):
    text = prof("latency", "--syscalls=CHDIR, getppid", "--", timed, "syscalls", 3).stdout
    assert "Calls Total p50 p90 p99 Max Errors Unfinished System call" in " ".join(text.split())
    assert "is inside the times shown" in text and "\nchdir: 3 calls, 1 ENOENT, 1 ENOTDIR\n" in text
    assert "#" * 40 in text


def test_calls_open_at_either_end_are_unfinished_and_bystanders_are_left_out(timed, spawn):
    target = spawn(timed, "wait", 100, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    target.stdout.readline()
    timer = attach(spawn, "-f", "waits", "-p", target.pid)
    run(timed, "wait", 5)
    for _ in range(4):
        target.stdin.write(b"x")
        target.stdout.readline()
    timer.send_signal(signal.SIGINT)
    assert counts(spans_of(timer.communicate()[0])) == {"waits": (3, 2)}
    assert timer.returncode == 0 and target.poll() is None


def test_a_cgroup(timed, cgroups):
    name = cgroups.make("timed")
    inside = cgroups.inside(name, timed, "syscalls", 4)
    spans = latency("--syscalls=getsid", "-a", "-G", name, "--", "sh", "-c", '"$0" syscalls 2; "$@"', timed, *inside)
    assert counts(spans) == {"getsid": (4, 0)}


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_a_call_belongs_to_the_cpu_that_it_began_on(timed):
    one, other = sorted(os.sched_getaffinity(0))[:2]
    spans = latency("-f", f"changes_cpu@{timed}", "-C", one, "--", "taskset", "-c", one, timed, "cpus", 21, other, one)
    assert counts(spans) == {"changes_cpu": (11, 0)}


@pytest.mark.unsanitized
def test_a_full_table_is_loss(timed):
    result = prof("latency", "--json", "--max-overhead", 100, "-f", "recurse", "--", timed, "recurse", 2**17 + 500)
    whole = json.loads(result.stdout)
    assert not whole["complete"] and whole["lost"] == 500 and "500 calls could not be timed" in result.stderr
    assert (whole["spans"][0]["calls"], whole["spans"][0]["unfinished"]) == (2**17, 0)


def test_a_hot_function_is_let_go_and_the_command_runs_on(timed, spawn):
    timer = spawn(PROF, "latency", "--json", "--max-overhead", "0.5%", "-f", "leaf", "--", timed, "hot",
                  stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        assert any("of the target's time" in line for line in timer.stderr)
    finally:
        Path("stop").touch()
    result = json.loads(timer.communicate()[0])
    assert timer.returncode == 7 and not result["complete"] and result["stopped_for_cost"]
    assert result["spans"][0]["calls"] > 0


def test_nothing_is_timed_during_the_delay(timed):
    assert counts(latency("-f", "leaf", "-D", "1h", "--", timed, "leaf", 10)) == {"leaf": (0, 0)}


@pytest.mark.parametrize("arguments, words", [
    ([], "nothing was chosen"), (["--syscalls=opnat"], "did you mean 'openat'"), (["--usdt", "start"], "two probes"),
    (["--syscalls", "--max-overhead", "0"], "not a percentage"), (["--syscalls", "sync"], "--syscalls=sync")])
def test_bad_usage(arguments, words):
    assert words in prof("latency", *arguments, "touch", "ran", status=2).stderr
    assert not Path("ran").exists()


def test_an_ordinary_user_is_told_what_it_takes():
    assert "root" in prof_as_user("latency", "--syscalls", "--", "true", status=1).stderr
