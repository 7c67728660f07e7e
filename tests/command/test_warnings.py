"""Warnings that recordings store, those of the first release too."""
import shutil

from harness import REPOSITORY, prof, report

OLD = REPOSITORY / "tests" / "recordings" / "format-1-warnings.data"


def test_warnings_that_were_stored_as_words_are_shown_whole():
    prof("export", "--format", "perf", "-i", OLD, "-o", "copy.data")
    for recording in (OLD, "copy.data"):
        result = report("-i", recording)
        assert result["warnings"] == [{
            "message": "each ring buffer has 256.0 KB instead of 4.0 MB, to fit the limit on locked memory; "
                       "samples are lost sooner",
            "remedy": "raise the limit with 'ulimit -l 12304' (it is 64), raise kernel.perf_event_mlock_kb, "
                      "or run with CAP_IPC_LOCK"}]
        [hidden] = [one for one in result["quality"]["shortfalls"] if one["kind"] == "kernel_hidden"]
        assert hidden["remedy"].endswith("kernel.perf_event_paranoid <= 1 (it is 2)")
        assert "cpu-clock in place of cycles" in prof("report", "-i", recording).stdout


def test_diff_knows_that_an_old_recording_was_ended_by_its_duration():
    shutil.copy(OLD, "other.data")
    assert "did not follow its command to its own end" in prof("diff", OLD, "other.data").stdout
