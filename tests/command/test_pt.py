"""Intel PT from end to end: what ptrace saw a program do goes through a simulated PMU into the real recorder, and must
come out of both prof and stock perf."""
import re
from collections import Counter

import pytest

from harness import needs_perf, perf, prof, report, run
from simulated_pmu import Scenario, Simulator, intel_pt, needs_simulator, stepped
from traced_branches import Decoded

pytestmark = [needs_simulator, needs_perf]

TRUNCATED = 1
MISSING_CODE, OVERFLOW, LOST_TRACE = 5, 7, 8


def record(scenario, *flags, terms=""):
    machine = Simulator(scenario, intel_pt())
    machine.prof("record", "-e", f"intel_pt/{terms}/u", *flags, "--", *machine.command)
    return machine


def check_branches(machine, *truths, errors=()):
    """`truths` has the branches of each thread."""
    ours, theirs = Decoded(prof), Decoded(perf)
    for decoded in (theirs, ours):
        assert decoded.errors == list(errors)
        assert set(decoded.threads) == set(machine.tids[:len(truths)])
        for tid, truth in zip(machine.tids, truths):
            assert decoded.taken(tid) == truth
    assert ours.threads == theirs.threads


def migrating():
    scenario = Scenario(stepped())
    scenario.migrate()
    return scenario


def repeated(times):
    scenario = Scenario(stepped())
    scenario.run(times=times)
    return scenario


@pytest.mark.parametrize("terms", ["", "noretcomp,psb_period=0", "cyc,mtc_period=0", "tsc=0,mtc=0"])
def test_one_thread(terms):
    machine = record(repeated(3), "--per-thread", terms=terms)
    check_branches(machine, stepped().branches(0) * 3)


@pytest.mark.parametrize("flags", [[], ["-a"], ["-C", "0,1", "-m", ",4K"]], ids=" ".join)
def test_two_threads_that_migrate_across_two_cpus(flags):
    machine = record(migrating(), *flags, terms="psb_period=0")
    check_branches(machine, stepped().branches(0), stepped().branches(1))


@pytest.mark.parametrize("flags", [[], ["--per-thread"]], ids=" ".join)
def test_a_running_process(spawn, flags):
    machine = Simulator(migrating(), intel_pt())
    machine.prof("record", "-e", "intel_pt//u", *flags, "-p", machine.attach(spawn))
    check_branches(machine, stepped().branches(0), stepped().branches(1))


def test_each_branch_has_the_cpu_and_time_of_its_turn():
    machine = record(migrating(), "-a")
    turns = [{"cpu": 0, "thread": 0, "time": 0}, *machine.log("switch")]
    lines = prof("script", "--itrace=b", "--ns", "-F", "tid,cpu,time").stdout.splitlines()
    seen = [tuple(map(int, re.findall(r"\d+", line.replace(".", "")))) for line in lines]
    assert len(seen) > len(stepped().branches(0))
    assert [time for _, _, time in seen] == sorted(time for _, _, time in seen)
    for tid, cpu, time in set(seen):
        turn = [turn for turn in turns if turn["cpu"] == cpu and turn["time"] <= time][-1]
        assert turn["thread"] == machine.tids.index(tid)


@pytest.mark.parametrize("flags", [[], ["--per-thread"]], ids=" ".join)
def test_a_small_buffer_wraps_without_loss(flags):
    machine = record(repeated(12), "-m", ",4K", *flags, terms="psb_period=0")
    assert sum(aux["size"] for aux in machine.log("aux")) > 3 * 4096
    check_branches(machine, stepped().branches(0) * 12)


@pytest.mark.parametrize("flags", [[], ["--per-thread"]], ids=" ".join)
def test_truncation_is_marked_and_tracing_resumes(flags):
    scenario = repeated(1)
    with scenario.burst():
        scenario.run(times=20)
    scenario.run(times=5)
    machine = record(scenario, "-m", ",4K", *flags, terms="psb_period=0")
    assert [aux["flags"] for aux in machine.log("aux") if aux["flags"]] == [TRUNCATED]

    truth = stepped().branches(0)
    ours, theirs = Decoded(prof), Decoded(perf)
    assert ours.errors == [LOST_TRACE]
    assert LOST_TRACE in theirs.errors
    for decoded in (ours, theirs):
        branches = decoded.taken(machine.tids[0])
        assert branches[:2 * len(truth)] == truth * 2
        assert branches[-2 * len(truth):] == truth * 2
    # Nothing is made up around the gap: all that comes before it is a true start, and all after it a true end.
    branches, whole = ours.taken(machine.tids[0]), truth * 26
    gap = next(at for at, (branch, true) in enumerate(zip(branches, whole)) if branch != true)
    assert branches[gap:] == whole[gap - len(branches):]


@pytest.mark.parametrize("flags", [[], ["--per-thread"]], ids=" ".join)
def test_a_wrapped_snapshot_holds_the_last_branches(flags):
    machine = record(repeated(30), "--snapshot", "-m", ",8K", *flags, terms="psb_period=0")
    ours, theirs = Decoded(prof), Decoded(perf)
    branches, truth = ours.taken(machine.tids[0]), stepped().branches(0)
    assert 3 * len(truth) < len(branches) < 15 * len(truth)
    assert branches == (truth * 30)[-len(branches):]
    assert branches == theirs.taken(machine.tids[0])
    assert ours.errors == [LOST_TRACE]


def test_snapshots_that_overlap_give_each_branch_once():
    scenario = repeated(2)
    scenario.snapshot()
    scenario.run(times=2)
    machine = record(scenario, "--snapshot", "-m", ",64K", terms="psb_period=0")
    for tool in (perf, prof):
        assert Decoded(tool).taken(machine.tids[0]) == stepped().branches(0) * 4


def test_an_overflow_is_marked():
    scenario = Scenario(stepped())
    scenario.run(last=700)
    scenario.overflow()
    scenario.run(first=900)
    scenario.run(times=3)
    machine = record(scenario, terms="psb_period=0")
    for decoded in (Decoded(perf), Decoded(prof)):
        assert decoded.errors == [OVERFLOW]
        branches = decoded.taken(machine.tids[0])
        after = stepped().branches(0, 900) + stepped().branches(0) * 3
        before = branches[:-len(after)]
        assert branches[len(before):] == after
        # Direct branches after the last packet may or may not have been reached.
        assert len(before) > len(stepped().branches(0, 0, 690))
        assert before == stepped().branches(0)[:len(before)]


def test_an_address_filter_leaves_one_function():
    program = stepped()
    machine = record(migrating(), "--filter", f"filter fibonacci @ {program.path}")
    offset, size = (int(number, 16) for number in re.search(r"(\w+) (\w+) T fibonacci", run(
        "nm", "-S", program.path).stdout).groups())
    [start] = [one.start - one.offset + offset for one in program.mappings if one.path == str(program.path)]
    for decoded in (Decoded(perf), Decoded(prof)):
        assert not decoded.errors
        for thread, tid in enumerate(machine.tids):
            inside = [[branch for branch in branches if all(start <= ip < start + size for ip in branch)]
                      for branches in (decoded.taken(tid), program.branches(thread))]
            assert inside[0] == inside[1] != []
            assert all(start <= source < start + size for source, _ in decoded.taken(tid))


@pytest.mark.parametrize("terms", ["ptw", "ptw,fup_on_ptw"])
def test_ptwrite(terms):
    machine = record(repeated(1), terms=terms)
    check_branches(machine, stepped().branches(0))
    for tool in (perf, prof):
        assert re.findall(r"payload: (\w+)", tool("script", "--itrace=w").stdout) == [
            "0x1234500", "0x1234501", "0x1234502"]


@pytest.mark.parametrize("terms", ["branch=0,ptw", "branch=0,ptw,fup_on_ptw"])
def test_ptwrite_without_branches(terms):
    machine = record(migrating(), terms=terms)
    text = prof("script", "--itrace=bwe", "-F", "tid,ip,synth").stdout
    assert re.findall(r"(\d+) .*payload: (\w+) .* (\w+)$", text, re.M) == [
        (str(machine.tids[0]), hex(step.payload), f"{step.source if 'fup' in terms else 0:x}")
        for step in stepped().threads[0] if step.kind == "ptwrite"]
    assert len(text.splitlines()) == 3


def test_report_counts_every_call():
    record(migrating(), terms="psb_period=0")
    [event] = report("--sort", "sym")["events"]
    calls = Counter({row["sym"]: row["calls"] for row in event["rows"]})
    # From the source of program.c. fibonacci(9) is 109 calls, and fibonacci(8) is 67.
    expected = {"first_work": 1, "second_work": 1, "fibonacci": 3 * 109 + 4 * 67, "descend": 81, "dispatch": 3,
                "twice": 3 * 40, "square": 3 * 20 + 4 * 50, "negate": 3 * 20, "fall": 3 * 6, "jump_out": 3,
                "library_fold": 3 + 4}
    assert {name: calls[name] for name in expected} == expected
    assert event["period"] == sum(step.count for steps in stepped().threads for step in steps)


def test_calls_and_returns_are_told_apart_as_in_perf():
    machine = record(migrating())
    for letter, word, kinds in (("c", "call", ("call", "indirect_call")), ("r", "return", ("return",))):
        for thread, tid in enumerate(machine.tids):
            ours, theirs = (tool("script", f"--itrace={letter}", "-F", "cpu,flags,ip,addr", "--tid", tid).stdout
                            for tool in (prof, perf))
            assert ours.splitlines() == theirs.splitlines()
            assert re.findall(rf" {word} +(\w+) => +(\w+)", ours) == [
                (f"{step.source:x}", f"{step.target:x}") for step in stepped().threads[thread] if step.kind in kinds]


def test_code_that_is_in_no_file_is_marked_and_decoding_resumes():
    program = stepped()
    [library] = [mapping for mapping in program.mappings if mapping.path == str(program.library)]
    scenario = Scenario(program)
    scenario.map("//anon", library.start, library.end - library.start)
    scenario.run()
    scenario.map(library.path, library.start, library.end - library.start, library.offset)
    scenario.run(times=4)
    machine = record(scenario, terms="psb_period=0")
    ours = Decoded(prof)
    assert set(ours.errors) == {MISSING_CODE}
    assert ours.taken(machine.tids[0])[-2 * len(program.branches(0)):] == program.branches(0) * 2
