"""How much of the stack the default mode copies, and that none of it is stored."""
import os
import struct
from itertools import groupby
from pathlib import Path

import pytest

from harness import prof, report


def counters_in_turn():
    """The ids of a plain recording's samples, with how many in a row had each."""
    data = Path("perf.data").read_bytes()
    offset, size = struct.unpack_from("QQ", data, 40)
    ids, end = [], offset + size
    while offset < end:
        kind, _, length = struct.unpack_from("IHH", data, offset)
        if kind == 9:
            ids.append(struct.unpack_from("Q", data, offset + 8)[0])
        offset += length
    return [(key, len(list(run))) for key, run in groupby(ids)]


def test_the_copy_shrinks_for_frame_pointers_and_grows_when_they_go(build):
    cpu = min(os.sched_getaffinity(0))
    prof("record", "-e", "cpu-clock", "--no-compress", build("two_phases.c"), 1.5, 1,
         preexec_fn=lambda: os.sched_setaffinity(0, {cpu}))
    (large, before), (small, during), (again, after) = counters_in_turn()
    assert large == again != small
    assert during > 500 and after > 700
    assert before + during + after == pytest.approx(2500, rel=0.1)

    rows = report("--children", "--sort", "sym")["events"][0]["rows"]
    assert next(row["children_samples"] for row in rows if row["sym"] == "main") > 0.9 * (before + during + after)


@pytest.mark.parametrize("flags, stored", [([], False), (["--call-graph", "dwarf", "-g"], False),
                                           (["--keep-stacks"], True)])
def test_stack_memory_reaches_the_file_only_when_asked(build, flags, stored):
    prof("record", "--no-compress", *flags, build("split.c"), 0.1, env={"SECRET": "only-on-the-stack"})
    assert (b"only-on-the-stack" in Path("perf.data").read_bytes()) == stored
    assert "--heavy" in prof("report").stdout
