"""A failure of record or top leaves the command running."""
import os
import resource
from pathlib import Path

from harness import wait_until
from test_stat_failures import open_events, start_failing

BUSY_UNTIL_TOLD = ["sh", "-c", "until [ -e go ]; do kill -0 $PPID || exit; done; touch finished"]


def check_runs_on(process):
    try:
        wait_until(lambda: open_events(process.pid) == [])
        assert process.poll() is None
    finally:
        Path("go").touch()
    assert process.wait(30) == 1 and Path("finished").exists()


def test_record_with_no_room_for_its_file(spawn):
    check_runs_on(start_failing(spawn, "record", "--no-compress", "-F", 4000, *BUSY_UNTIL_TOLD,
                                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40000, 40000))))


def test_top_with_a_closed_pipe(spawn):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed:
        check_runs_on(start_failing(spawn, "top", "--stdio", "-d", 0.5, *BUSY_UNTIL_TOLD, stdout=closed))
