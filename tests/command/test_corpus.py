"""Recordings made by many versions of perf and by simpleperf, against the values that perf gives for them."""
import json
from collections import Counter

import pytest

from harness import CORPUS, report, samples_by

if not (CORPUS / "expected.json").exists():
    pytest.skip(f"needs the corpus of recordings at {CORPUS}, or where PROF_CORPUS says", allow_module_level=True)
EXPECTED = json.loads((CORPUS / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_expected_values(name):
    expected = EXPECTED[name]
    stats = report("--stats", "-i", CORPUS / name)
    assert stats["complete"]
    found = {key: Counter() for key in ("events", "comms", "dsos")}
    for event in report("--sort", "comm,dso", "-i", CORPUS / name)["events"]:
        for row in event["rows"]:
            for key, value in (("events", event["name"]), ("comms", row["comm"]), ("dsos", row["dso"])):
                found[key][value] += row["samples"]
    found.update(samples=stats["samples"], aux_bytes=stats["aux_bytes"])
    for key in found.keys() & expected.keys():
        assert found[key] == expected[key], key


def test_simpleperf_names_its_events_and_functions():
    path = CORPUS / "aarch64-dwarf-simpleperf.data"
    assert [event["name"] for event in report("-i", path)["events"]] == ["cpu-cycles"]
    functions = samples_by("sym", "-i", path)
    assert sum(functions.values()) == 8
    assert all(name.encode() + b"\0" in path.read_bytes() for name in functions)
