"""Recording with little locked memory."""
import resource

from harness import needs_paranoid_2, prof, prof_as_user


@needs_paranoid_2
def test_smaller_rings_are_told_and_stored():
    # At this rate the default rings are far above what kernel.perf_event_mlock_kb allows.
    result = prof_as_user("record", "-e", "cpu-clock", "-F", 1000, "true",
                          preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (1 << 20, 1 << 20)))
    assert result.stderr.count("to fit the limit on locked memory") == 1 and "ulimit -l" in result.stderr
    shown = prof("report", "--stdio")
    assert "locked memory" in shown.stdout + shown.stderr
