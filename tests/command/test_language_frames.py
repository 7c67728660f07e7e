"""Every reader, on frames that a runtime has put into call chains."""
import shutil

import pytest

from harness import prof, report
from test_foreign import CALLCHAIN, IN_USER, attr, sample, write_pipe

CAUSES = ["unknown_version", "unsupported_build", "no_permission", "failed_check", "read_too_late"]


def gap(language, cause):
    return 0x7f1d << 48 | 7 << 45 | (language + 1) << 18 | CAUSES.index(cause) + 1


def write_gaps(*gaps):
    chains = [(IN_USER, 0x10, *frames) for frames in gaps]
    write_pipe(attr(CALLCHAIN), *(sample(0x10, len(chain), *chain) for chain in chains))


@pytest.mark.parametrize("cause", CAUSES)
def test_every_reader_says_how_many_samples_lack_frames_and_why(cause):
    write_gaps(*[[gap(1, cause)]] * 30, *[[]] * 70)
    quality = report()["quality"]
    [missing] = quality["missing_frames"]
    assert (missing["language"], missing["cause"], missing["samples"]) == ("Java", cause, 30) and missing["remedy"]
    assert f"30 samples without Java frames ({cause.replace('_', ' ')})" in quality["summary"]
    shutil.copy("perf.data", "other.data")
    for command in (["report"], ["annotate"], ["script"], ["script", "-G"], ["export", "--format", "folded"],
                    ["diff", "perf.data", "other.data"]):
        result = prof(*command)
        assert f"30.0% of samples lack Java frames: {missing['message']}" in result.stdout + result.stderr, command
    assert report("-i", "perf.data", "other.data")["quality"]["missing_frames"][0]["samples"] == 60


def test_a_few_failed_reads_are_counted_without_a_warning():
    write_gaps(*[[gap(0, "read_too_late")]] * 6, *[[]] * 400)
    quality = report()["quality"]
    assert quality["missing_frames"][0]["samples"] == 6
    assert "missing_frames" not in [shortfall["kind"] for shortfall in quality["shortfalls"]]
