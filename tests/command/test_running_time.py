"""The check for multiplexed sampling, on the running kernel's own times. The msr PMU never lacks a counter."""
from pathlib import Path

import pytest

from harness import needs_root, prof

MANY_CHILDREN = ["sh", "-c", "for i in $(seq 100); do /bin/true & done; seq 30000000 | wc -l; wait"]


@needs_root
@pytest.mark.skipif(not Path("/sys/bus/event_source/devices/msr/events/tsc").exists(), reason="needs the msr PMU")
@pytest.mark.parametrize("target", [[], ["-a"], ["-D", 20]], ids=["command", "machine", "delayed"])
def test_an_event_that_always_runs_is_not_called_multiplexed(target):
    told = prof("record", *target, "-e", "{cpu-clock,msr/tsc/}:S", "--", *MANY_CHILDREN).stderr
    assert "had a counter" not in told
    assert "time enabled" in prof("script", "-D").stdout
