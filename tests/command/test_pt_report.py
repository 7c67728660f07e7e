"""report on simulated Intel PT traces, against what ptrace saw."""
import shutil
from collections import Counter

from harness import prof, report
from simulated_pmu import (Mapping, Program, Scenario, Simulator, Step, built, intel_pt, needs_simulator, step_through,
                           stepped)

pytestmark = needs_simulator


def record(scenario):
    machine = Simulator(scenario, intel_pt())
    machine.prof("record", "-e", "intel_pt/psb_period=0/u", "--", *machine.command)
    return machine


def instructions(steps):
    return sum(step.count for step in steps)


def callers_of(function, *flags):
    """Each stack of a function, without its recursion, outermost first."""
    text = prof("report", "-q", "-s", "sym", "-S", function, "-g", "folded,0,caller,count", *flags).stdout
    stacks = [line.split(None, 1)[1].split(";") for line in text.splitlines() if ";" in line]
    return {" ".join(dict.fromkeys(stack)) for stack in stacks}


def test_every_reader_tells_of_cut_stacks():
    scenario = Scenario(stepped())
    scenario.migrate()
    machine = record(scenario)
    readers = [("script",), ("script", "--call-trace"), ("script", "--itrace=i100ig"),
               ("export", "--format", "trace", "-o", "timeline"), ("export", "--format", "folded")]
    told = set()
    for choice in [(), ("--tid", machine.tids[1]), ("-C", 1)]:
        [cut] = report(*choice)["quality"]["shortfalls"]
        assert cut["cause"] == "untraced_callers"
        assert [reader for reader in readers if cut["message"] not in prof(*reader, *choice).stderr] == []
        told.add(cut["message"])
    assert len(told) > 1
    assert "stacks are cut" not in prof("script", "-G").stderr
    assert "stacks are cut" not in prof("script", "--no-itrace").stderr


def test_stacks_and_choices_across_migrations():
    program = stepped()
    scenario = Scenario(program)
    scenario.migrate()
    machine = record(scenario)
    # descend runs last, after three longjmps and many changes of CPU.
    assert callers_of("descend") == {"main first_work descend"}
    assert callers_of("fall") == {"main first_work jump_out fall"}
    assert callers_of("square") == {"main first_work dispatch square",
                                    "[cut] second_thread second_work library_fold square"}

    whole = report("-s", "tid")
    by_thread = dict(zip(machine.tids, map(instructions, program.threads)))
    assert {row["tid"]: row["period"] for row in whole["events"][0]["rows"]} == by_thread
    assert [shortfall["cause"] for shortfall in whole["quality"]["shortfalls"]] == ["untraced_callers"]
    by_cpu = Counter()
    for thread, steps in enumerate(program.threads):
        for index, step in enumerate(steps):
            by_cpu[(thread + index // 150) % 2] += step.count
    assert {row["cpu"]: row["period"] for row in report("-s", "cpu")["events"][0]["rows"]} == by_cpu
    assert report("-C", "1")["events"][0]["period"] == by_cpu[1]

    switches = machine.log("switch")
    middle = switches[len(switches) // 2]["time"]
    spans = ["0,{}.{:09}".format(*divmod(middle, 10**9)), "{}.{:09},".format(*divmod(middle + 1, 10**9))]
    halves = [report("--time", span)["events"][0]["period"] for span in spans]
    assert min(halves) > 0 and sum(halves) == sum(by_thread.values())
    slices = [report("--time", span)["events"][0]["period"] for span in ("0%-1%", "1%-99%", "99%-100%")]
    assert slices[0] > 0 and slices[2] > 0 and sum(slices) == sum(by_thread.values())

    [sampled] = report("--itrace=i100i", "-s", "tid")["events"]
    assert {row["tid"]: row["samples"] for row in sampled["rows"]} == {tid: n // 100 for tid, n in by_thread.items()}
    assert callers_of("descend", "--itrace=i7i") == {"main first_work descend"}
    assert "has no 'z'" in prof("report", "--itrace=z", status=2).stderr


def test_a_changed_file_is_not_decoded(tmp_path):
    program = stepped()
    copy = shutil.copy(program.library, tmp_path)
    mappings = [Mapping(*one[:3], copy) if one.path == str(program.library) else one for one in program.mappings]
    scenario = Scenario(Program(program.path, copy, mappings, program.threads))
    scenario.run(times=3)
    record(scenario)
    assert report()["events"][0]["period"] == 3 * instructions(program.threads[0])

    shutil.copy(program.path, copy)
    changed = report("-s", "dso")
    [error] = [one for one in changed["quality"]["shortfalls"] if one["kind"] == "trace_error"]
    assert "missing code" in error["message"] and "no longer the file that ran" in error["message"]
    assert "faults" in changed["quality"]["summary"]
    assert "libstepped.so" not in {row["dso"] for row in changed["events"][0]["rows"]}


def test_fork_exec_exceptions_and_the_vdso():
    """The parent execs from deep in its stack, and the new program is where the old one was. The child runs on."""
    old, new = stepped(), step_through(built("detours", ["programs/detours.cpp"], "-g"))
    old_code, new_code = (next(one for one in each.mappings if one.path == str(each.path)) for each in (old, new))

    def moved(address):
        return address - new_code.start + old_code.start if new_code.start <= address <= new_code.end else address

    before = old.threads[0][:1 + [step.kind for step in old.threads[0]].index("syscall")]
    after = [Step(step.kind, *map(moved, step[1:5]), *step[5:]) for step in new.threads[0]]
    scenario = Scenario(Program(old.path, old.library, old.mappings, [before + after, old.threads[1]]), forks=True)
    scenario.run(last=len(before))
    scenario.exec("detours", [Mapping(moved(one.start), moved(one.end), *one[2:]) for one in new.mappings])
    scenario.run(thread=1, cpu=1)
    scenario.run(first=len(before))
    parent, child = record(scenario).tids

    whole = report("-s", "pid,comm")
    assert {(row["pid"], row["comm"]): row["period"] for row in whole["events"][0]["rows"]} == {
        (parent, "program"): instructions(before), (parent, "detours"): instructions(after),
        (child, "program"): instructions(old.threads[1])}
    assert "trace_error" not in [one["kind"] for one in whole["quality"]["shortfalls"]]
    assert callers_of("thrower") == {"main catcher cleaner thrower"}
    assert callers_of("cleaned", "--no-inline") == {"main catcher cleaner cleaned"}
    assert callers_of("caught") == {"main catcher caught"}
    assert callers_of("finished") == {"main finished"}
    rows = report("-s", "dso,sym", "-c", "detours")["events"][0]["rows"]
    calls = {row["sym"]: row["calls"] for row in rows if row["dso"] == "detours"}
    expected = {"catcher": 1, "cleaner": 1, "thrower": 2, "cleaned": 1, "caught": 1, "finished": 1}
    assert {name: calls[name] for name in expected} == expected
    [in_vdso] = [row for row in rows if row["dso"] == "[vdso]"]
    assert in_vdso["sym"].endswith("time") and in_vdso["calls"] == 1
