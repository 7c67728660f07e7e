"""Long reads show progress on a terminal. A FIFO holds each read up for as long as the test wants."""
import os
import pty
import re
import select
import time
from pathlib import Path

import pytest

from harness import PROF, REPOSITORY, prof

RECORDING = REPOSITORY / "tests" / "recordings" / "format-1.data"
ERASE = b"\r\x1b[K"
COMMANDS = [["report", "--stdio"], ["report", "--stats"], ["script"], ["export", "--format", "trace", "-o", "trace"]]


class Terminal:
    def __init__(self, spawn, *arguments, **variables):
        self.fd, theirs = pty.openpty()
        environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "1", "PROF_PAGER": "", **variables}
        self.process = spawn(PROF, *arguments, stdout=theirs, stderr=theirs, env=environment)
        os.close(theirs)
        self.shown = b""

    def read_more(self):
        assert select.select([self.fd], [], [], 60)[0], self.shown
        try:
            self.shown += os.read(self.fd, 65536)
        except OSError:  # its last writer has gone
            return False
        return True

    def wait_for(self, text):
        while text not in self.shown:
            assert self.read_more(), self.shown

    def after_progress(self, status=0):
        """What follows the last erasure. Nothing but progress may come before it."""
        while self.read_more():
            pass
        os.close(self.fd)
        assert self.process.wait() == status
        progress, _, rest = self.shown.rpartition(ERASE)
        assert re.fullmatch(rb"(\rprof: [a-z ]+(, \d+%)? \([\d.]+ s\)\x1b\[K\r|\r\x1b\[K)+", progress)
        return rest.decode().replace("\r\n", "\n")


@pytest.fixture
def fifo():
    os.mkfifo("held")
    return Path("held")


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_progress_is_erased_before_the_output(spawn, fifo, command):
    terminal = Terminal(spawn, *command, "-i", fifo)
    terminal.wait_for(b"prof: opening the recording")
    fifo.write_bytes(RECORDING.read_bytes())
    plain = prof(*command, "-i", RECORDING)
    assert terminal.after_progress() == plain.stdout + plain.stderr


def test_progress_is_erased_before_the_pager(spawn, fifo):
    terminal = Terminal(spawn, "report", "-q", "-i", fifo, PROF_PAGER="echo paged; cat >/dev/null; sleep 0.3")
    terminal.wait_for(b"prof: opening")
    fifo.write_bytes(RECORDING.read_bytes())
    assert terminal.after_progress() == "paged\n"


def test_progress_is_erased_before_an_error(spawn, fifo):
    terminal = Terminal(spawn, "report", "-i", fifo)
    terminal.wait_for(b"prof: opening")
    fifo.write_bytes(b"")
    assert terminal.after_progress(status=1).startswith("prof: held: ")


def test_no_progress_off_a_terminal(spawn, fifo):
    with open("errors", "w") as errors:
        process = spawn(PROF, "report", "-q", "-i", fifo, stdout=errors, stderr=errors)
    with open(fifo, "wb") as held:
        time.sleep(0.7)
        held.write(RECORDING.read_bytes())
    assert process.wait() == 0
    assert Path("errors").read_text() == prof("report", "-q", "-i", RECORDING).stdout
