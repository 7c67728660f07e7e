"""Records a Python program in step with prof, however slow that is."""
import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from harness import PROF, wait_until

# The program does this before its work and after it.
PAUSE = "print('paused', flush=True); input()"


def is_asleep(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return all(") S " in (task / "stat").read_text() for task in Path(f"/proc/{pid}/task").iterdir())


def holds_memory_of_another(pid):
    with suppress(FileNotFoundError):
        return any(os.readlink(link).endswith("/mem") for link in Path(f"/proc/{pid}/fd").iterdir())


def record_in_step(*arguments, command=(PROF,), **options):
    """The program starts its work once prof has attached to it, and exits once prof has read its code objects. Gives
    what prof has said."""
    words = [str(word) for word in (*command, "record", *arguments)]
    with open("said", "w") as said, subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=said,
                                                     bufsize=0, **options) as recorder:
        for _ in range(2):
            assert recorder.stdout.readline() == b"paused\n", Path("said").read_text()
            wait_until(lambda: holds_memory_of_another(recorder.pid) and is_asleep(recorder.pid))
            # A thread that was only letting captures gather has been woken by then.
            time.sleep(0.04)
            wait_until(lambda: is_asleep(recorder.pid))
            recorder.stdin.write(b"\n")
        assert recorder.wait(120) == 0, Path("said").read_text()
    return Path("said").read_text()
