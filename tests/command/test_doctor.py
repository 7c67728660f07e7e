"""prof doctor. What it says must be what the commands then do."""
import json
import os
import re
import resource
from pathlib import Path

import pytest

from harness import PROF, needs_paranoid_2, needs_root, prof, prof_as_user, run
from simulated_pmu import Pmu, Scenario, Simulator, intel_pt, needs_simulator

RECORDINGS = {
    "own_programs": ["-e", "cpu-clock:u"],
    "kernel": ["-e", "cpu-clock:k"],
    "whole_machine": ["-a"],
    "cgroups": ["-a", "-G", "/"],
    "tracepoints": ["-e", "sched:sched_switch"],
    "memory_trigger": ["-a", "--trigger", "kmem_activity"],
    "psi": ["--trigger", "psi:memory"],
    "intel_pt": ["-e", "intel_pt//u"],
    "ibs": ["-a", "-e", "ibs_op//"],
}


def checks_in(result):
    return json.loads(result.stdout)["checks"]


def said(check):
    return " ".join(text for finding in check["findings"] for text in finding.values())


@pytest.mark.parametrize("as_whom", [prof, prof_as_user])
def test_it_agrees_with_record(as_whom):
    checks = checks_in(as_whom("doctor", "--json", status=None))
    for name, flags in RECORDINGS.items():
        result = as_whom("record", *flags, "--", "true", status=None)
        assert (result.returncode == 0) == (checks[name]["works"] != "no"), (name, checks[name], result.stderr)
    counted = as_whom("stat", "-x,", "-e", "cycles:u", "true", status=None)
    assert bool(re.search(r"^\d+,,.*cycles", counted.stderr, re.M)) == (checks["pmu"]["works"] != "no")


def test_the_text_has_the_same_findings_and_every_lack_has_a_remedy():
    text = prof("doctor").stdout
    checks = checks_in(prof("doctor", "--json")).values()
    assert re.findall(r"^\w.{19}(yes|partly|no) ", text, re.M) == [check["works"] for check in checks]
    for check in checks:
        assert check["works"] != "no" or check["findings"][0]["remedy"], check
        assert all(line in text for line in check["findings"][0]["remedy"].splitlines())


@needs_paranoid_2
def test_an_ordinary_user_is_told_the_settings():
    checks = checks_in(prof_as_user("doctor", "--json"))
    assert checks["own_programs"]["works"] == "yes"
    assert "perf_event_paranoid <= 1 (it is 2)" in said(checks["kernel"])
    assert "perf_event_paranoid <= 0 (it is 2)" in said(checks["whole_machine"])
    assert checks["kernel_symbols"]["works"] == "no" and "kptr_restrict" in said(checks["kernel_symbols"])


@needs_paranoid_2
def test_a_low_limit_on_locked_memory():
    result = prof_as_user("doctor", "--json", status=None,
                          preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0)))
    check = checks_in(result)["locked_memory"]
    assert check["works"] != "yes" and "ulimit -l" in said(check)


@needs_root
@pytest.mark.unsanitized
def test_a_container_is_seen_and_nothing_changes():
    def state():
        settings = [*Path("/proc/sys/kernel").glob("perf_*"), Path("/proc/sys/kernel/kptr_restrict")]
        return [path.read_text() for path in [Path("/proc/self/mounts"), *settings]], os.listdir()

    before = state()
    check = checks_in(run("unshare", "--pid", "--fork", "--mount-proc", PROF, "doctor", "--json"))["container"]
    assert check["works"] == "partly" and "--pid=host" in said(check)
    prof("doctor")
    assert state() == before


@needs_simulator
def test_trace_hardware_is_opened_and_never_started():
    machine = Simulator(Scenario(), intel_pt(), Pmu("ibs_op", 11))
    checks = checks_in(machine.prof("doctor", "--json"))
    assert checks["intel_pt"]["works"] == "yes" and checks["ibs"]["works"] != "no"
    assert {10, 11} <= {call["type"] for call in machine.log("open")} and machine.log("enable") == []
