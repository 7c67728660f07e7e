"""What is inside other recorders' samples, and where their binaries are found."""
import json
import os
import pwd
import re
import shutil
import struct
from collections import Counter
from pathlib import Path

import pytest

from harness import CORPUS, PROF, needs_corpus, needs_perf, needs_root, perf, prof, report, run, samples_by

IP, TID, TIME, READ, CALLCHAIN, BRANCH_STACK, WEIGHT = 1, 2, 4, 0x10, 0x20, 0x800, 0x4000
KERNEL, USER, HYPERVISOR, GUEST_KERNEL, GUEST_USER = range(1, 6)
IN_KERNEL, IN_USER, DEFERRED = (2**64 - n for n in (128, 512, 640))
INHERIT, SAMPLE_ID_ALL, WRITE_BACKWARD = 1 << 1, 1 << 18, 1 << 27
K = 0xffffffff81000000


def perf_record(*arguments, **options):
    return perf("record", "-o", "perf.data", *arguments, **options)


def words(*values):
    return struct.pack(f"={len(values)}Q", *values)


def record(kind, body, misc=0):
    return struct.pack("=IHH", kind, misc, 8 + len(body)) + body


def attr(fields, config=0, flags=0, read_format=0, branches=0, ids=()):
    head = struct.pack("=II", 1, 128) + words(config, 1, IP | TID | TIME | fields, read_format, flags | SAMPLE_ID_ALL)
    return record(64, (head + words(0, 0, 0, branches)).ljust(128, b"\0") + words(*ids))


def sample(ip, *rest, tid=1, time=1, mode=USER):
    return record(9, words(ip, tid << 32 | 1, time, *rest), mode)


def write_pipe(*records):
    code = record(1, words(1 << 32 | 1, 0, 0x10000, 0) + b"/absent\0" + words(1 << 32 | 1, 0), USER)
    Path("perf.data").write_bytes(b"PERFILE2" + words(16) + b"".join(records) + code)


def stacks(*arguments):
    """Samples by stack, innermost first."""
    text = prof("report", "-q", "-s", "pid", "--no-inline", "-g", "folded,0,callee,count", *arguments).stdout
    found = Counter()
    for count, stack in re.findall(r"^\s*(\d+) (\S.*)$", text, re.M):
        found[tuple(stack.split(";"))] += int(count)
    return found


def address_stacks():
    """The same for code without names. A return address has had 1 subtracted, and a cut stack ends with None."""
    def address(name):
        digits = re.search(r"0x[0-9a-f]+", name)
        return digits and int(digits[0], 16)
    return {tuple(map(address, stack)): count for stack, count in stacks().items()}


def test_deferred_chains_join_on_thread_and_cookie():
    def waiting(tid, cookie):
        return sample(K, 4, IN_KERNEL, K, DEFERRED, cookie, tid=tid, mode=KERNEL)

    def chain(tid, cookie, *addresses):
        return record(22, words(cookie, len(addresses), *addresses, tid << 32 | 1, 2))

    far = [sample(0x900, 2, IN_USER, 0x900)] * 60000  # so that another reading thread gets the chains
    write_pipe(attr(CALLCHAIN), waiting(1, 0x77), waiting(1, 0x77), waiting(2, 0x77), waiting(3, 0x77), *far,
               chain(2, 0x77, 0x300, 0x401), chain(1, 0x77, 0x100, 0x201), chain(3, 0x78, 0x500))
    assert address_stacks() == {(K, 0x100, 0x200): 2, (K, 0x300, 0x400): 1, (K, None): 1, (0x900, None): 60000}
    printed = set(prof("script", "-F", "ip").stdout.split())
    assert "300" in printed and not printed & {"76", "77", f"{DEFERRED:x}"}


@needs_root
def test_deferred_chains_from_the_kernel(build):
    made = run(build("deferred.c"), text=False, status=None)
    if made.returncode == 77 or os.uname().machine != "x86_64":
        pytest.skip("needs an x86-64 kernel that defers call chains")
    assert made.returncode == 0
    Path("perf.data").write_bytes(made.stdout)
    counts = report("--stats")
    assert 0 < max(count for kind, count in counts["records"].items() if "DEFERRED" in kind) < counts["samples"]
    joined = sum(count for stack, count in stacks().items() if ";inner;outer;main" in ";".join(stack))
    assert joined > 0.95 * counts["samples"]


def test_only_lbr_call_stacks_become_call_chains():
    branches = (2, 0x200, 0x100, 0, 0x300, 0x1f0, 0)
    samples = (sample(0x110, 3, IN_USER, 0x110, 0x901, *branches),
               sample(K, 5, IN_KERNEL, K, K + 0x11, IN_USER, 0x120, *branches, mode=KERNEL),
               sample(K + 1, 2, IN_KERNEL, K + 1, *branches, mode=KERNEL))
    write_pipe(attr(CALLCHAIN | BRANCH_STACK, branches=1 << 11 | 1), *samples)
    assert set(address_stacks()) == {(0x110, 0x200, 0x300), (K, K + 0x10, 0x120, 0x200, 0x300), (K + 1, None)}
    write_pipe(attr(CALLCHAIN | BRANCH_STACK, branches=1 << 3), *samples)
    assert set(address_stacks()) == {(0x110, 0x900), (K, K + 0x10, 0x120, None), (K + 1, None)}


@needs_corpus
@pytest.mark.parametrize("name", ["lbr-4.14", "lbr-amd-spec-5.19", "aarch64-branch-hw-index-5.15"])
def test_plain_branch_stacks_are_no_stacks(name):
    assert "no stacks recorded" in prof("report", "-i", CORPUS / f"{name}.data").stdout


def test_guests_and_the_hypervisor_have_their_own_rows():
    modes = (USER, KERNEL, HYPERVISOR, GUEST_KERNEL, GUEST_USER)
    write_pipe(attr(WEIGHT), *(sample(0x100, 9, mode=mode) for mode in modes for _ in range(mode)))
    assert samples_by("dso") == {"[kernel.kallsyms]": 1, "absent": 2, "[hypervisor]": 3, "[guest.kernel]": 4,
                                 "[guest.user]": 5}


@pytest.mark.parametrize("flags, readings, periods", [
    # Each reading is a time, a thread, a CPU and the count.
    (0, [(5, 1, 0, 100), (6, 2, 0, 130), (1, 2, 1, 7), (2, 1, 1, 10)], [103, 37]),
    (INHERIT, [(1, 1, 0, 100), (2, 2, 0, 130), (3, 1, 0, 150), (1, 2, 1, 7)], [150, 137]),
    (WRITE_BACKWARD, [(3, 1, 0, 150), (2, 2, 0, 130), (1, 1, 0, 100)], [120, 30]),
])
def test_members_gain_what_their_own_counter_did(flags, readings, periods):
    group = {"fields": READ, "flags": flags, "read_format": 4 | 8}
    write_pipe(attr(**group, ids=(10, 11)), attr(**group, config=2, ids=(20, 21)),
               *(sample(0x100 * tid, 2, count, 10 + cpu, 2 * count, 20 + cpu, tid=tid, time=time)
                 for time, tid, cpu, count in readings))
    by_event = [[row["period"] for row in event["rows"]] for event in report("-s", "sym")["events"]]
    assert by_event == [periods, [2 * period for period in periods]]


@needs_perf
def test_leader_sampling_agrees_with_perf(build):
    perf_record("-e", "{cpu-clock,task-clock,page-faults}:Su", "-c", "500000", build("split.c"), 0.1)
    expected = Counter()
    for line in perf("script", "-F", "event,period").stdout.splitlines():
        expected[line.split()[1].split(":")[0]] += int(line.split()[0])
    ours = {event["name"].split(":")[0]: sum(row["period"] for row in event["rows"]) for event in report()["events"]}
    assert ours == expected and len(ours) == 3


@needs_perf
@pytest.mark.parametrize("layout", ["plain", "compressed", "pipe", "unfinished"])
def test_dwarf_stacks_agree_with_perf(build, layout):
    flags = {"compressed": ["-z"], "pipe": ["-o", "-"]}.get(layout, [])
    made = perf_record("-N", "-e", "cpu-clock:u", "-F", 999, "--call-graph", "dwarf,4096", *flags,
                       build("split.c", "-fomit-frame-pointer"), 0.15, text=False)
    if layout == "pipe":
        Path("perf.data").write_bytes(made.stdout)

    def in_burn(counted):
        kept = Counter()
        for stack, count in counted:
            if stack[0] == "burn":
                kept[stack[:3], len(stack), stack[-1]] += count
        return kept

    blocks = perf("script", "--no-inline", "-F", "ip,sym").stdout.strip().split("\n\n")
    expected = in_burn((tuple(line.split()[1] for line in block.strip().splitlines()), 1) for block in blocks if block)
    assert {stack for stack, _, _ in expected} == {("burn", "heavy", "main"), ("burn", "light", "main")}
    if layout != "unfinished":
        assert in_burn(stacks().items()) == expected
        return
    data = Path("perf.data").read_bytes()
    start, size = struct.unpack_from("=QQ", data, 40)
    Path("perf.data").write_bytes(data[:48] + words(0) + data[56:start + size])
    rows = report("--children", "-s", "sym", status=3)["events"][0]["rows"]
    assert {"burn", "heavy", "light", "main", "_start"} <= {row["sym"] for row in rows}


@needs_corpus
def test_the_corpus_takes_no_name_from_this_machine():
    for path in sorted(CORPUS.glob("*.data")):
        for event in report("--children", "-s", "dso,sym", "-i", path, status=None)["events"]:
            # A recording holds the names of its own BPF programs.
            named = {row["sym"] for row in event["rows"] if not re.search(r"0x[0-9a-f]+|^bpf_|^\[", row["sym"])}
            # simpleperf stores the kernel's symbols too.
            stored = path.read_bytes() if "simpleperf" in path.name else b""
            assert not {name for name in named if name.encode() not in stored}, path.name


@needs_corpus
@pytest.mark.parametrize("name", ["dwarf-4.12", "dwarf-leader-read-6.6", "pipe-zstd2-dwarf-6.16",
                                  "aarch64-dwarf-simpleperf"])
def test_dwarf_stacks_without_their_binaries_are_cut(name):
    assert "of stacks are cut" in prof("report", "-g", "none", "-i", CORPUS / f"{name}.data", status=None).stdout


@needs_perf
def test_a_file_without_a_build_id_is_used_only_on_the_recorded_host(build):
    perf_record("-B", "-N", "-e", "cpu-clock:u", build("split.c"), 0.05)
    assert "burn" in samples_by("sym")
    host = os.uname().nodename.encode()
    data = Path("perf.data").read_bytes()
    field = struct.pack("=I", (len(host) + 64) // 64 * 64) + host + b"\0"
    Path("perf.data").write_bytes(data.replace(field, field[:4] + b"?" * len(host) + b"\0"))
    assert "burn" not in samples_by("sym") and "--symfs /" in prof("report").stdout
    assert "burn" in samples_by("sym", "--symfs", "/")


@needs_perf
def test_binaries_come_from_the_build_id_cache(build, work):
    shutil.copy(build("split.c"), "app")
    perf_record("-e", "cpu-clock:u", "./app", 0.05)
    os.remove("app")
    unset = {name: value for name, value in os.environ.items() if name not in ("PERF_BUILDID_DIR", "SUDO_USER")}
    assert "burn" not in samples_by("sym")
    assert "burn" in samples_by("sym", env={**unset, "HOME": str(work)})
    assert "burn" in samples_by("sym", env={**unset, "PERF_BUILDID_DIR": ".debug"})
    assert "burn" in prof("--buildid-dir", ".debug", "report").stdout

    entry, = Path(".debug", *work.parts[1:], "app").iterdir()
    run("objcopy", "--only-keep-debug", entry / "elf", entry / "debug")
    run("strip", entry / "elf")
    assert "burn" in samples_by("sym", "--buildid-dir", ".debug")

    shutil.rmtree(entry)
    for source, named in (build("split.c"), True), (build("split.c", "-fomit-frame-pointer"), False):
        shutil.copy(source, entry)  # the old layout
        assert ("burn" in samples_by("sym", "--buildid-dir", ".debug")) == named


@needs_perf
@needs_root
def test_sudo_finds_the_callers_cache(build, work):
    shutil.copy(build("split.c"), "app")
    perf_record("-e", "cpu-clock:u", "./app", 0.05)
    os.remove("app")
    Path("passwd").write_text(f"root:x:0:0::/absent:/bin/sh\n{pwd.getpwuid(65534).pw_name}:x:65534:1::{work}:/bin/sh\n")
    script = 'mount --bind passwd /etc/passwd && PERF_BUILDID_DIR= HOME=/absent SUDO_USER=$1 "$0" report'
    if run("unshare", "-m", "true", status=None).returncode != 0:
        pytest.skip("needs mount namespaces")
    assert "burn" in run("unshare", "-m", "sh", "-c", script, PROF, pwd.getpwuid(65534).pw_name).stdout


@needs_perf
@needs_root
def test_another_kernel_is_named_only_from_its_cached_kallsyms():
    perf_record("-e", "cpu-clock:k", "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=1000")
    here = samples_by("sym", "-d", "[kernel.kallsyms]")
    entry, = Path(".debug/[kernel.kallsyms]").iterdir()
    other = "ab" * 20
    Path("perf.data").write_bytes(Path("perf.data").read_bytes().replace(bytes.fromhex(entry.name), b"\xab" * 20))
    assert all("0x" in name for name in samples_by("sym", "-d", "[kernel.kallsyms]", "--buildid-dir", ".debug"))
    shutil.copytree(entry, f".debug/.build-id/{other[:2]}/{other[2:]}")
    hottest = here.most_common(1)
    assert "0x" not in hottest[0][0] and samples_by("sym", "--buildid-dir", ".debug").most_common(1) == hottest


@needs_corpus
def test_hybrid_merge():
    source = ("-i", CORPUS / "hybrid-callchain-6.18.data")
    split, (merged,) = report(*source)["events"], report(*source, "--hybrid-merge")["events"]
    assert merged["name"] == "cycles:Pu" and len(split) == 2
    for key in "samples", "period":
        assert sum(row[key] for row in merged["rows"]) == sum(row[key] for event in split for row in event["rows"])
    assert "--hybrid-merge" in prof("report", "-g", "none", *source).stderr
    assert "--hybrid-merge" not in prof("report", "-g", "none", "--hybrid-merge", *source).stderr


def packet_stats(*arguments):
    result = prof("report", "--stats", "--json", *arguments)
    if "libipt" not in run("ldd", PROF).stdout:
        assert "cannot decode Intel PT" in result.stderr and "pt_packets" not in result.stdout
        pytest.skip("needs a prof that is linked with libipt")
    return json.loads(result.stdout)


@needs_corpus
def test_pt_packets_of_a_real_trace():
    name = "intel-pt-4.14.data"
    expected = json.loads((CORPUS / "expected.json").read_text())[name]["pt_packets"]
    stats = packet_stats("-i", CORPUS / name)
    assert (stats["pt_packets"], stats["pt_errors"]) == (expected, 0)


def test_pt_chunks_continue_only_within_a_ring():
    def chunk(ring, offset, data):
        padded = data + bytes(-len(data) % 8)
        return record(71, words(len(padded), offset, 0) + struct.pack("=4I", ring, 1, ring, 0)) + padded

    psb, tsc, tnt, bad = b"\x02\x82" * 8, b"\x19" + b"\x04" * 7, b"\x06", b"\x02\xff"
    write_pipe(attr(0), record(70, words(1, 8)), chunk(0, 0, tnt + psb + tsc[:2]),
               chunk(1, 0, psb + bad + tnt + psb + tnt), chunk(0, 19, tsc[2:] + tnt),
               chunk(0, 4096, tnt + tnt + psb[:5]), chunk(0, 4103, psb[5:] + tsc))
    stats = packet_stats()
    assert (stats["pt_packets"], stats["pt_errors"]) == ({"PSB": 4, "TSC": 2, "TNT": 2}, 1)
