"""Choosing a command and reading its flags, which all commands share."""
import os
import re
from pathlib import Path

import pytest

from harness import PROF, REPOSITORY, prof, run

COMMANDS = re.findall(r"^  (\w+)  +\w", prof("--help").stdout.split("Examples:")[0], re.M)


def test_overview_and_version():
    assert {"stat", "record", "report", "list"} <= set(COMMANDS)
    assert prof(status=2).stderr == prof("help").stdout == prof("-h").stdout
    version = prof("--version").stdout
    assert re.match(r"prof \d+\.\d+\.\d+\n", version)
    assert f"zstd {run('pkg-config', '--modversion', 'libzstd').stdout.strip()}" in version
    assert ("libipt" in version) == ("libipt" in run("ldd", PROF).stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_and_the_manual_has_every_flag(command):
    text = prof(command, "--help").stdout
    assert text == prof("help", command).stdout == prof(command, "-h").stdout
    assert f"Usage: prof {command}" in text and f"prof {command}" in text.split("Examples:")[1]
    flags = [flag for names in re.findall(r"^ +((?:--?[\w-]+(?:, )?)+)", text, re.M) for flag in names.split(", ")]
    manual = (REPOSITORY / "Documentation" / f"prof-{command}.md").read_text()
    assert flags and [flag for flag in flags if not re.search(rf"[` ]{flag}[^\w-]", manual)] == []


@pytest.mark.parametrize("arguments, message", [
    (["reprot"], "did you mean 'report'?"),
    (["zzz"], "the commands are stat"),
    (["help", "zzz"], "there is no command 'zzz'"),
    (["\x1b[2J"], r"'\x1b[2J'"),
    (["list", "--jsno"], "did you mean --json?"),
    (["list", "-jZ"], "list has no flag -Z"),
    (["list", "---json"], "has no flag"),
    (["list", "--=x"], "has no flag"),
    (["list", "--json=1"], "--json takes no value"),
    (["list", "--json", "--raw-dump"], "choose one"),
    (["stat", "-e"], "-e needs a value"),
    (["stat", "-r", "x", "true"], "-r: "),
    (["script", "a", "b", "--bogus"], "operand"),
])
def test_bad_usage(arguments, message):
    result = prof(*arguments, status=2)
    assert result.stdout == "" and result.stderr.startswith("prof: ") and message in result.stderr


@pytest.mark.parametrize("flags", [
    ["-x", ";", "-e", "task-clock", "-e", "faults"],
    ["-x;", "-etask-clock,faults", "--"],
    ["-ix;", "--event=task-clock", "--event", "faults"],
])
def test_spellings_of_a_flag_agree(flags):
    rows = [line.split(";") for line in prof("stat", *flags, "true").stderr.splitlines() if line.count(";") > 3]
    assert [row[2].removesuffix(":u") for row in rows] == ["task-clock", "faults"]


@pytest.mark.parametrize("name", ["-o", "[a,b]", "{}", "=", "--"])
def test_a_value_is_taken_literally(name):
    prof("stat", "-e", "task-clock", "-o", name, "true")
    assert "task-clock" in Path(name).read_text()


def test_a_workload_keeps_its_own_flags():
    assert prof("stat", "printf", "%s ", "-e", "--help", "--", "").stdout == "-e --help --  "


def test_a_workload_gets_the_signal_dispositions_that_prof_was_given():
    show = ["grep", "-E", "Sig(Ign|Blk)", "/proc/self/status"]
    for prefix in ([], ["sh", "-c", 'trap "" PIPE; exec "$@"', "sh"]):
        assert run(*prefix, PROF, "stat", *show).stdout == run(*prefix, *show).stdout


def test_help_is_quiet_on_a_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed:
        assert prof("--help", stdout=closed).stderr == ""


def test_a_closed_stdout_is_an_error():
    assert "cannot write" in run("sh", "-c", '"$0" --help >&-', PROF, status=1).stderr
