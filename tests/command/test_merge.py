"""Several recordings in one report, against the reports of each. A host is a UTS and a pid namespace."""
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from harness import PROF, needs_perf, needs_root, perf, prof, report, run

pytestmark = needs_root


@pytest.fixture(scope="module")
def recordings(build, tmp_path_factory):
    directory = tmp_path_factory.mktemp("hosts")
    for host, flags, options in [
            ("web1", [], ["-F", 4000]), ("web2", ["-O1"], ["-F", 1000]), ("db", [], ["-e", "task-clock"]),
            ("bare1", ["-s", "-Wl,--build-id=0x" + "11" * 20], []),
            ("bare2", ["-s", "-Wl,--build-id=0x" + "22" * 20], []),
            ("bare3", ["-s", "-Wl,--build-id=0x" + "11" * 20], [])]:
        event = [] if "-e" in options else ["-e", "cpu-clock"]
        run("unshare", "-upf", "--mount-proc", "sh", "-c", 'hostname "$0" && exec "$@"', host, PROF, "record", *event,
            *options, "-o", directory / f"{host}.data", "--", build("split.c", *flags), 0.15)
    return directory


@pytest.fixture(autouse=True)
def files(work, recordings):
    shutil.copytree(recordings, work, dirs_exist_ok=True)


def weights(result, *keys):
    found = Counter()
    for event in result["events"]:
        for row in event["rows"]:
            for field in ("samples", "period", "children_period"):
                found[(event["name"], *(row[key] for key in keys), field)] += row.get(field, 0)
    return found


def named(counts):
    return Counter({key: count for key, count in counts.items() if "0x" not in key[-2]})


@pytest.mark.parametrize("flags", [[], ["--children"], ["--time", "0%-50%"], ["-S", "burn"], ["--max-stack", 2]])
def test_two_builds_at_two_rates_add_up_by_function(flags):
    one, two = (report("-i", name, "-s", "dso,sym", *flags) for name in ("web1.data", "web2.data"))
    both = report("-i", "web1.data", "-i", "web2.data", "-s", "dso,sym", *flags)
    assert named(weights(both, "dso", "sym")) == named(weights(one, "dso", "sym") + weights(two, "dso", "sym"))
    assert [row["sym"] for row in both["events"][0]["rows"]].count("burn") == 1
    for key in ("samples", "period", "unfiltered_samples", "unfiltered_period"):
        assert both["events"][0][key] == one["events"][0][key] + two["events"][0][key]
    for key in ("samples", "lost", "chosen_samples"):
        assert both["quality"][key] == one["quality"][key] + two["quality"][key]


def test_exports_add_up_and_folded_counts_warn_of_unequal_rates():
    def folded(*flags):
        done = prof("export", "--format", "folded", *flags)
        return sum(int(line.rsplit(" ", 1)[1]) for line in done.stdout.splitlines()), "unequal periods" in done.stderr

    both = "-i", "web1.data", "-i", "bare1.data"
    (event,) = report(*both)["events"]
    assert folded(*both) == (event["samples"], True)
    assert folded(*both, "--period") == (event["period"], False)
    assert not folded("-i", "web1.data")[1]


def test_a_label_of_several_builds_can_be_asked_for_with_children():
    hottest = report("-i", "bare1.data")["events"][0]["rows"][0]["sym"]
    rows = report("-i", "bare1.data", "bare2.data", "--children", "-S", hottest)["events"][0]["rows"]
    assert sorted(row["sym"] for row in rows) == [f"{hottest} [build {digit * 12}]" for digit in "12"]


def test_hosts_weigh_by_time_whatever_their_rates():
    both = report("-s", "host", "-i", "web1.data", "web2.data")
    rows = {row["host"]: row for row in both["events"][0]["rows"]}
    assert {host: row["period"] / row["samples"] for host, row in rows.items()} == {"web1": 250_000, "web2": 1_000_000}
    effective = both["events"][0]["period"] ** 2 / sum(row["period"] ** 2 / row["samples"] for row in rows.values())
    assert both["quality"]["margin_points"] == pytest.approx(98 / (effective + 1.96 ** 2) ** 0.5, rel=0.01)
    assert both["warnings"] == []


def test_equal_pids_on_two_hosts_stay_apart():
    rows = report("-s", "pid,tid", "-i", "web1.data", "web2.data")["events"][0]["rows"]
    assert sorted(row["host"] for row in rows) == ["web1", "web2"] and rows[0]["pid"] == rows[1]["pid"]
    assert f"{rows[0]['pid']}:split@web2" in prof("report", "-s", "pid", "-i", "web1.data", "web2.data").stdout


def test_unnamed_addresses_merge_only_within_a_build():
    def in_split(*paths):
        return Counter({row["sym"]: row["samples"]
                        for row in report("-s", "sym", "-d", "split", "-i", *paths)["events"][0]["rows"]})

    one, two, three = (in_split(f"bare{n}.data") for n in (1, 2, 3))
    assert set(one) & set(two), "the builds must have an address in common"
    assert in_split("bare1.data", "bare3.data") == one + three
    assert in_split("bare1.data", "bare2.data", "bare3.data") == {
        f"{name} [build {digit * 12}]": samples
        for digit, counts in (("1", one + three), ("2", two)) for name, samples in counts.items()}


def test_a_fault_names_its_files_once():
    shortfalls = report("-i", "web1.data", "bare1.data", "bare2.data")["quality"]["shortfalls"]
    [message] = [one["message"] for one in shortfalls if one["kind"] == "unnamed_samples" and one["binary"] == "split"]
    assert sorted(re.findall(r"\w+\.data", message)) == ["bare1.data", "bare2.data"]


def test_unlike_events_stay_apart():
    both = report("-i", "web1.data", "db.data")
    assert [event["name"] for event in both["events"]] == ["cpu-clock", "task-clock"]
    assert "cpu-clock is only in web1.data; task-clock is only in db.data" in both["warnings"][0]["message"]


def test_a_filter_is_unmatched_only_if_no_file_has_it():
    errors = prof("report", "-S", "burn,absent", "-i", "bare1.data", "web1.data").stderr
    assert errors.count("'absent'") == 1 and "'burn'" not in errors
    assert "web1.data: no sample was taken" in prof("report", "--time", "0,0.1", "-i", "db.data", "web1.data").stderr


def test_an_unmatched_item_is_told_although_the_files_suggest_other_names():
    errors = prof("report", "-S", "burnn", "-i", "bare1.data", "web1.data").stderr
    assert errors.count("no sample fell in symbol 'burnn'") == 1


def test_damage_names_its_file_and_keeps_the_rest():
    Path("cut.data").write_bytes(Path("web2.data").read_bytes()[:-100])
    whole, cut = report("-i", "web1.data"), report("-i", "cut.data", status=3)
    both = report("-i", "web1.data", "cut.data", status=3)
    assert not both["complete"] and both["damage"] == cut["damage"] and "cut.data" in both["damage"][0]["message"]
    assert both["quality"]["samples"] == whole["quality"]["samples"] + cut["quality"]["samples"]


def test_losses_add_up_and_name_their_file(build):
    prof("record", "-e", "cpu-clock", "-F", 4000, "-m", 1, "--call-graph", "fp", "-o", "lossy.data", "--", "sh", "-c",
         'kill -STOP $PPID; "$0" 0.15; kill -CONT $PPID', build("split.c"))
    lossy, both = report("-i", "lossy.data"), report("-i", "db.data", "lossy.data")
    assert both["lost"] == both["quality"]["lost"] == lossy["lost"] + report("-i", "db.data")["lost"] > 0
    assert any(one["kind"] == "loss" and one["message"].startswith("lossy.data: ")
               for one in both["quality"]["shortfalls"])


def test_a_copy_is_noticed():
    shutil.copy("web1.data", "copy.data")
    [warning] = report("-i", "web1.data", "web2.data", "copy.data")["warnings"]
    assert warning["message"].startswith("copy.data: sampled the same threads at the same time as web1.data")


@needs_perf
def test_a_recording_by_perf_merges_too(build):
    perf("record", "-e", "cpu-clock", "-o", "stock.data", "--", build("split.c"), 0.1)
    theirs = perf("script", "-i", "stock.data", "-F", "period,ip,sym").stdout.splitlines()
    burn = ("cpu-clock", "burn", "period")
    ours = weights(report("-i", "web2.data"), "sym")[burn]
    both = weights(report("-i", "web2.data", "stock.data"), "sym")[burn]
    assert both - ours == sum(int(line.split()[0]) for line in theirs if line.endswith(" burn")) > 0


@pytest.mark.parametrize("arguments, status, message", [
    ("report -i web1.data -i ./web1.data", 2, "web1.data and ./web1.data are the same file"),
    ("report -i web1.data web1.data", 2, "given twice"),
    ("report -i web1.data absent.data", 1, "cannot open absent.data"),
    ("report -i web1.data /etc/passwd", 1, "/etc/passwd"),
    ("report --time before -i web1.data db.data", 1, "web1.data has no trigger"),
    ("report web1.data", 2, "name recordings with -i"),
    *((f"report {flag} -i web1.data db.data", 2, "is for one recording")
      for flag in ("--header", "--header-only", "--stats", "-D", "--mem")),
    *((f"export --format {name} -o out -i web1.data db.data", 2, "is for one recording") for name in ("perf", "trace")),
    ("export --format trace -o db.data -i web1.data db.data", 2, "the recording itself"),
    ("script -i web1.data -i db.data", 2, "reads one recording"),
])
def test_refusals(arguments, status, message):
    result = prof(*arguments.split(), status=status)
    assert message in result.stderr and result.stdout == "" and not Path("out").exists()
