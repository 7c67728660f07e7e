"""A real Intel PT traces the program that ptrace has single-stepped."""
import pytest

from harness import needs_perf, needs_root, perf, prof
from simulated_pmu import DEVICES, Scenario, Simulator, intel_pt, needs_simulator, stepped
from traced_branches import Decoded, holds_run

needs_intel_pt = pytest.mark.skipif(not (DEVICES / "intel_pt").exists(), reason="needs Intel PT hardware")


def within_pages(branches):
    """What stays the same when a program is loaded elsewhere."""
    return [(source % 4096, target % 4096) for source, target in branches]


def check_second_thread():
    """The first is no use here: without the stepper, its PTWRITE may raise a signal."""
    ours, theirs = Decoded(prof), Decoded(perf)
    truth = within_pages(stepped().branches(1))
    [tid] = [tid for tid in ours.threads if holds_run(within_pages(ours.taken(tid)), truth)]
    assert ours.taken(tid) == theirs.taken(tid)


@needs_intel_pt
@needs_root
@needs_perf
@pytest.mark.parametrize("flags", ["-e intel_pt//u", "-e intel_pt/noretcomp/u", "-e intel_pt//u --snapshot"])
def test_hardware_gives_the_branches_that_ptrace_saw(flags):
    prof("record", *flags.split(), "--", stepped().path)
    check_second_thread()


@needs_simulator
@needs_perf
@pytest.mark.unsanitized
def test_the_hardware_check_accepts_a_whole_trace_and_no_other():
    def record(*parts):
        scenario = Scenario(stepped())
        for first, last in parts:
            scenario.run(1, first=first, last=last)
        machine = Simulator(scenario, intel_pt())
        machine.prof("record", "-e", "intel_pt//u", "--", *machine.command)

    record((0, None))
    check_second_thread()
    record((0, 500), (510, None))
    with pytest.raises(ValueError, match="not enough values"):
        check_second_thread()
