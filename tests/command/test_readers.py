"""Every reader tells the same facts of one recording, whose stacks are nearly all cut."""
import gzip
import json
from pathlib import Path

import pytest

from harness import prof, report
from perfetto_trace import read_timeline

# The recorder's unwinder marks where it stopped. The kernel's walk does not, and is judged by its names.
CUT_WAYS = [("dwarf,4096", "-fomit-frame-pointer", "descent.c", (2000, 0.2)),
            ("fp", "-fomit-frame-pointer", "split.c", (0.2,))]


def warnings():
    quality = report()["quality"]
    assert quality["cut_stacks"] > 0.8 and "cut_stacks" in [one["kind"] for one in quality["shortfalls"]]
    return [one["message"] for one in quality["shortfalls"]]


@pytest.mark.parametrize("mode, flag, source, arguments", CUT_WAYS)
def test_every_reader_tells_of_cut_stacks(build, mode, flag, source, arguments):
    prof("record", "-F", 2000, "--call-graph", mode, build(source, flag), *arguments)
    script = prof("script")
    told = {"report": prof("report").stdout, "script": script.stderr}
    for form in ("folded", "pprof", "speedscope", "trace"):
        told[form] = prof("export", "--format", form, "-o", form).stderr
    for message in warnings():
        assert [reader for reader, text in told.items() if message not in text] == []

    assert "[cut]" not in script.stdout and "are cut" not in script.stdout
    assert "[cut]" in told["report"] and b"[cut]" in gzip.decompress(Path("pprof").read_bytes())
    assert {"name": "[cut]"} in json.loads(Path("speedscope").read_text())["shared"]["frames"]
    folded = {tuple(line.rsplit(" ", 1)[0].split(";")[1:]) for line in Path("folded").read_text().splitlines()}
    [track] = read_timeline("trace").values()
    outermost = [one for one in track.slices if len(one.stack) == 1]
    cut_ns = sum(one.end - one.start for one in outermost if one.stack == ("[cut]",))
    assert cut_ns > 0.8 * sum(one.end - one.start for one in outermost)
    assert {one.stack[0] == "[cut]" for one in outermost} == {stack[0] == "[cut]" for stack in folded}


def test_the_warnings_are_about_what_is_printed(build):
    prof("record", "-F", 2000, "--call-graph", "fp", build("split.c", "-fomit-frame-pointer"), 0.2)
    assert "stacks are cut" in prof("script", "--max-stack", 1).stderr
    assert "stacks are cut" not in prof("script", "-G").stderr
    assert "stacks are cut" not in prof("script", "-c", "another").stderr
    prof("record", "-F", 2000, build("split.c"), 0.5)
    assert "stacks are cut" not in prof("script", "--max-stack", 1).stderr
