"""Values as people type them, and files as their editors save them."""
import os
import re
from pathlib import Path

import pytest

from harness import prof, report, samples_by
from test_foreign import K, KERNEL, attr, record, sample, words, write_pipe

MODULE = 0xffffffffc0000000
CPU = 0x80
KALLSYMS = (f"{K + 0x100:x} T first\n{K:x} T _text\n{K + 0x200:x} t second\n{K + 0x300:x} T _etext\n"
            f"{MODULE:x} t third\t[disk]\n")
SAVED = {
    "clean": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "pasted": lambda text: "".join(f"\n  {line} \n" for line in text.expandtabs().splitlines()).rstrip("\n").encode(),
}


@pytest.fixture
def in_kernel():
    def mapping(start, name):
        return record(1, words(0xffffffff, start, 0x1000, start) + name.ljust(32, b"\0") + words(0, 0), KERNEL)

    write_pipe(attr(0), mapping(K, b"[kernel.kallsyms]_text"), mapping(MODULE, b"/lib/modules/disk.ko"),
               *(sample(address, mode=KERNEL) for address in (K + 0x110, K + 0x210, K + 0x220, MODULE + 8)))


@pytest.mark.parametrize("form", SAVED)
def test_kallsyms_and_lists_of_names(in_kernel, form):
    Path("kallsyms").write_bytes(SAVED[form](KALLSYMS))
    assert samples_by("sym", "--kallsyms", "kallsyms") == {"first": 1, "second": 2, "third": 1}
    Path("names").write_bytes(SAVED[form]("first\nthird\n"))
    assert samples_by("sym", "--kallsyms", "kallsyms", "-S", "file://names") == {"first": 1, "third": 1}


def test_kallsyms_from_a_pipe_serves_several_recordings(in_kernel):
    Path("copy.data").write_bytes(Path("perf.data").read_bytes())
    found = samples_by("sym", "--kallsyms", "/dev/stdin", "-i", "perf.data", "copy.data", input=KALLSYMS)
    assert found == {"first": 2, "second": 4, "third": 2}


@pytest.mark.parametrize("content, cause", [
    (b"", "has no line like"), (b"<html>\n", "has no line like"), (b"\xff\xfea", "UTF-16"),
    (b"0000000000000000 T _text\n", "the kernel hid them")])
def test_kallsyms_that_is_not_understood(in_kernel, content, cause):
    Path("saved.txt").write_bytes(content)
    result = prof("report", "--kallsyms", "saved.txt", status=2)
    assert "saved.txt" in result.stderr and cause in result.stderr and result.stdout == ""


@pytest.mark.parametrize("command, flag", [
    *(("report", flag) for flag in ("--kallsyms", "--vmlinux", "--symfs", "--buildid-dir")),
    *((command, "--kallsyms") for command in ("script", "annotate", "diff", "export")), ("annotate", "--prefix")])
def test_a_wrong_path_is_named(in_kernel, command, flag):
    Path("notes.txt").write_text("neither symbols nor a directory\n")
    assert re.search("absent.*no such file", prof(command, flag, "absent", status=2).stderr, re.I)
    assert "notes.txt" in prof(command, flag, "notes.txt", status=2).stderr


@pytest.mark.parametrize("flag, text, rate", [
    ("-F", "1k", 1000), ("-F", "1.5K", 1500), ("-F", "99Hz", 99), ("-F", "0.25kHz", 250), ("-c", "10k", 10_000),
    ("-c", "2.5M", 2_500_000), ("-c", "9007199254740993", 2**53 + 1)])
def test_rates(flag, text, rate):
    prof("record", "-e", "cpu-clock:u", flag, text, "true")
    assert re.search(rf"sample_(freq|period)\W+{rate}\b", prof("script", "--header-only").stdout)


@pytest.mark.parametrize("text", ["", "k", "0k", "1.5", "1.0005k", "1.2.3k", "-1k", "1kk", "1,000", "99999999999G"])
def test_a_rate_that_is_no_whole_number(text):
    assert f"'{text}' is not a whole number" in prof("record", "-F", text, "true", status=2).stderr


@pytest.mark.parametrize("separator", [",", ", ", " ", "\n", "\r\n", None], ids=repr)
@pytest.mark.parametrize("flag", ["-p", "-t"])
def test_several_tasks(spawn, flag, separator):
    pids = [str(spawn("sleep", 1000).pid) for _ in range(2)]
    values = [separator.join(pids) + separator] if separator else pids
    rows = prof("stat", "-x,", "-e", "page-faults:u", "--per-thread", flag, *values, "true").stderr
    assert sorted(re.findall(r"^\S+-(\d+),", rows, re.M)) == sorted(pids)


@pytest.mark.parametrize("text", ["", "\n", ","])
@pytest.mark.parametrize("command, flag", [("record", "-p"), ("stat", "-t"), ("top", "-p"), ("record", "-C")])
def test_an_empty_target_is_not_the_whole_machine(command, flag, text):
    assert "is empty" in prof(command, flag, text, "--duration", "0.1", status=2).stderr
    assert os.listdir() == []


@pytest.mark.parametrize("flag", ["--tid", "--cpu"])
def test_a_readers_lists(flag):
    write_pipe(attr(CPU), *(sample(0x100, number, tid=number) for number in (1, 2, 3)))
    for text in ("1,3", "1, 3", "1 3", " 3\r\n1\n"):
        assert samples_by("tid", flag, text) == {1: 1, 3: 1}
    assert report("--pid", "1\n7")["events"][0]["samples"] == 3
    prof("report", flag, " ", status=2)
