"""Completion: what prof offers, and what bash and zsh then put on the line."""
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import PROF, REPOSITORY, needs_root, prof, run, wait_until

SCRIPTS = REPOSITORY / "scripts" / "completion"


def offered(*words):
    kind, *lines = prof("--complete", *words).stdout.splitlines()
    return [line.split("\t")[0] for line in lines] if kind == "words" else kind


def test_every_command_and_flag_is_offered():
    assert offered("") == re.findall(r"^  (\w+)  +\w", prof("--help").stdout.split("Examples:")[0], re.M)
    for command in offered(""):
        listed = re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)", prof(command, "--help").stdout, re.M)
        assert set(offered(command, "-")) == {"--help", *", ".join(listed).split(", ")}


@pytest.mark.parametrize("words, expected", [
    (["help", "rep"], ["report"]),
    (["nonsense", ""], []),
    (["record", "-age", "cpu-cl"], ["cpu-clock"]),
    (["stat", "--event=faults,{task-c"], ["--event=faults,{task-clock"]),
    (["report", "--sort", "comm,srcl"], ["comm,srcline"]),
    (["export", "--format", "pp"], ["pprof"]),
    (["record", "-F", ""], []),
    (["report", "-i", "x"], "files"),
    (["report", "--html", "--no-pa"], ["--no-pager"]),
    (["record", "-o", "--", "-F99", "ls", "-"], "workload 3"),
    (["stat", "-a", "--", ""], "workload 2"),
])
def test_what_follows(words, expected):
    assert offered(*words) == expected


def test_processes_are_offered():
    assert str(os.getpid()) in offered("record", "-p", "")


SHELLS = {
    "bash": ("bash --norc --noprofile", f". {SCRIPTS}/prof.bash"),
    "bash-completion": ("bash --norc --noprofile",
                        f". /usr/share/bash-completion/bash_completion; . {SCRIPTS}/prof.bash"),
    "zsh": ("zsh -f", f"fpath=({SCRIPTS} $fpath); autoload compinit; compinit -u -D"),
}


@needs_root
@pytest.mark.unsanitized
@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_completes_the_line(shell, cgroups, work):
    start, setup = SHELLS[shell]
    if not shutil.which("tmux") or not shutil.which(start.split()[0]):
        pytest.skip(f"needs tmux and {shell}")
    hostile = cgroups.make("x $(touch ran)")
    top = hostile.split("/")[0]
    Path("recording.data").touch()
    cases = [("reco", ["record"]),
             ("record --call-g", ["record", "--call-graph"]),
             ("stat -e faults,sched:sched_swi", ["stat", "-e", "faults,sched:sched_switch"]),
             ("record --call-graph=dw", ["record", "--call-graph=dwarf"]),
             (f"stat -G {top}/x", ["stat", "-G", hostile]),
             ("report -i recordi", ["report", "-i", "recording.data"]),
             ("record -e a:b -- sha512s", ["record", "-e", "a:b", "--", "sha512sum"])]
    # It completes as prof does, and otherwise notes its arguments.
    Path("prof").write_text(f'#!/bin/sh\n[ "$1" != --complete ] || exec {PROF} "$@"\n'
                            'printf "%s\\n" "$@" >part; mv part arguments\n')
    Path("prof").chmod(0o755)
    tmux = ["tmux", "-f", os.devnull, "-S", work / "tmux"]
    run(*tmux, "new-session", "-d", "-x", 200, "-c", work, f"PATH={work}:$PATH PS1='ready$ ' HISTFILE= {start}")

    def wait_for_prompt(count):
        wait_until(lambda: run(*tmux, "capture-pane", "-p").stdout.count("ready$") >= count)

    try:
        wait_for_prompt(1)
        run(*tmux, "send-keys", setup, "Enter")
        for count, (typed, expected) in enumerate(cases, 2):
            wait_for_prompt(count)
            run(*tmux, "send-keys", "prof " + typed, "Tab", "Enter")
            wait_until(Path("arguments").exists)
            assert Path("arguments").read_text().splitlines() == expected
            Path("arguments").unlink()
    finally:
        run(*tmux, "kill-server")
    assert not Path("ran").exists()
