"""AMD IBS on the simulated PMU, and the memory report for IBS and PEBS. Stock perf is the reference."""
import errno
import random
import re
import struct
from collections import Counter
from pathlib import Path

import pytest

from harness import CORPUS, needs_corpus, needs_perf, needs_root, perf, prof, report, run, samples_by
from simulated_pmu import (CGROUP, EXCLUSIONS, FLAGS, TASK, ZEN4, Pmu, Scenario, Simulator, any_of, equals,
                           needs_simulator, refuse)

ZEN2 = ("AuthenticAMD", 23, 49, 0)
ZEN3 = ("AuthenticAMD", 25, 1, 1)
BRANCH_TARGET, FETCH_EXTENDED, OP_DATA4, ZEN4_CAPS = 1 << 5, 1 << 9, 1 << 10, 1 << 11
BASIC_CAPS = 0x1df
OP_VALID, FETCH_VALID = 3 << 17, 3 << 48
BASE = 0x555500000000


def ibs(zen4=False, whole_cpus_only=False, swfilt=False):
    """ibs_op and ibs_fetch, with the kernel's rules."""
    levels = FLAGS["exclude_user"] | FLAGS["exclude_kernel"] | FLAGS["exclude_hv"]
    rules = [[any_of("flags", EXCLUSIONS - levels)], [any_of("flags", levels)] + [equals("config2", 1, 0)] * swfilt,
             [equals("flags", FLAGS["freq"], 0), any_of("sample_period", 15)],
             [equals("sample_period", 2**64 - 1, 0)]]
    rules += [[any_of("scope", TASK | CGROUP)]] * whole_cpus_only
    refusals = [refuse(errno.EINVAL, *rule) for rule in rules]
    files = {"caps/zen4_ibs_extensions": 1} if zen4 else {}
    files.update({"format/swfilt": "config2:0"} if swfilt else {})
    return (Pmu("ibs_op", 11, {"format/cnt_ctl": "config:19", **files}, refusals, takes_precise_cycles=True),
            Pmu("ibs_fetch", 10, {"format/rand_en": "config:57", **files}, refusals))


def raw(caps, *registers):
    return struct.pack(f"<I{len(registers)}Q", caps, *registers)


def record(scenario, pmus, *arguments, cpu=ZEN4, **options):
    machine = Simulator(scenario, *pmus, cpu=cpu)
    return machine.prof("record", *arguments, "--", *machine.command, **options)


def random_samples(scenario, op, fetch, caps, count):
    """Every bit is random but those that make a sample valid. Gives the bytes of each."""
    bits = random.Random(caps).getrandbits
    sent = []
    for index in range(count):
        ip = BASE + index
        if index % 4 == 0:
            extended = [bits(16)] * bool(caps & FETCH_EXTENDED)
            sent.append(raw(caps, bits(64) | FETCH_VALID, ip, bits(48), *extended))
        else:
            optional = [bits(48) for cap in (BRANCH_TARGET, OP_DATA4) if caps & cap]
            sent.append(raw(caps, bits(64) | OP_VALID, ip, bits(64), bits(8), bits(64), bits(47), bits(48), *optional))
        scenario.sample(fetch if index % 4 == 0 else op, ip, sent[-1], cpu=index % 2)
    return sent


def decoded(dump):
    """{ip: {register: {field: value}}} from the text of -D. perf adds words to some numbers."""
    samples = {}
    for lines, ip in re.findall(r"((?:^(?:ibs_|Ibs|ic_ibs)\w+:\t.*\n)+).*RECORD_SAMPLE.*: (0x\w+) period", dump, re.M):
        registers = samples.setdefault(int(ip, 16), {})
        for label, whole, fields in re.findall(r"(\w+):\t(\w+)(.*)", lines):
            fields = re.sub(r"(DataSrc \d+)=.*|=\S+", r"\1", fields).replace(" bytes", "").split()
            registers[label] = {"": whole, **dict(zip(fields[::2], fields[1::2]))}
    return samples


@needs_simulator
@needs_perf
@pytest.mark.parametrize("cpu, optional", [
    (ZEN2, 0), (ZEN2, OP_DATA4), (ZEN2, BRANCH_TARGET | OP_DATA4 | FETCH_EXTENDED),
    (ZEN3, BRANCH_TARGET | FETCH_EXTENDED), (ZEN4, BRANCH_TARGET | FETCH_EXTENDED | ZEN4_CAPS)])
def test_every_field_agrees_with_perf(cpu, optional):
    pmus, scenario = ibs(zen4=cpu == ZEN4), Scenario()
    random_samples(scenario, *pmus, BASIC_CAPS | optional, 400)
    record(scenario, pmus, "-e", "ibs_op/cnt_ctl=1/,ibs_fetch/rand_en=1/", "-c", 65536, cpu=cpu)
    ours, theirs = decoded(prof("report", "-D").stdout), decoded(perf("report", "-D").stdout)
    assert len(ours) == 400 and ours == decoded(prof("script", "-D").stdout)
    for ip, mine in ours.items():
        # perf reads these two whether the sample has them or not, and never shows DATA4.
        for label, cap in (("IbsBrTarget", BRANCH_TARGET), ("ic_ibs_ext_ctl", FETCH_EXTENDED)):
            if not optional & cap:
                theirs[ip].pop(label, None)
        assert bool(mine.pop("ibs_op_data4", None)) == bool("ibs_op_ctl" in mine and optional & OP_DATA4)
        # Nor does it show the reserved sources from 13 up.
        if int(mine.get("ibs_op_data2", {}).get("DataSrc", 0)) > 12:
            del mine["ibs_op_data2"]["DataSrc"]
        assert mine == theirs[ip]


@needs_simulator
@needs_perf
@pytest.mark.parametrize("optional", [0, BRANCH_TARGET | FETCH_EXTENDED, BRANCH_TARGET | OP_DATA4])
def test_a_sample_is_stored_whole_or_counted_as_lost(optional):
    pmus, scenario = ibs(), Scenario()
    with scenario.burst():
        sent = random_samples(scenario, *pmus, BASIC_CAPS | optional, 1500)
    record(scenario, pmus, "-e", "ibs_op//,ibs_fetch//", "-m", 2, cpu=ZEN2)
    dump = perf("report", "-D").stdout
    kept = decoded(dump)
    summary = report("--mem")
    assert summary["lost"] > 0 and len(kept) + summary["lost"] == len(sent)
    assert sum(event["samples"] for event in summary["events"]) == len(kept) > 50
    stored = bytes.fromhex("".join(re.findall(r"^\.  \w{4}:  ((?:\w\w ){1,16})", dump, re.M)))
    for ip in kept:
        assert struct.pack("<I", len(sent[ip - BASE])) + sent[ip - BASE] in stored


def load_program(scenario, path):
    """Maps it as the kernel would, and gives the addresses of its symbols."""
    for line in run("readelf", "-lW", path).stdout.splitlines():
        if line.split()[:1] == ["LOAD"]:
            offset, address, _, stored, size = (int(word, 16) for word in line.split()[1:6])
            start, end = BASE + address & -4096, BASE + address + stored + 4095 & -4096
            scenario.map(path, start, end - start, offset & -4096, executable=" E " in line)
            if BASE + address + size > end:
                scenario.map("//anon", end, BASE + address + size - end + 4095 & -4096, executable=False)
    symbols = [line.split() for line in run("nm", "--defined-only", path).stdout.splitlines()]
    return {name: BASE + int(address, 16) for address, _, name in symbols}


def rows(table, *keys):
    return [tuple(row.get(key) for key in keys) for row in table]


@needs_simulator
def test_the_memory_report_has_what_was_sampled(build):
    (op, fetch), scenario = ibs(zen4=True), Scenario()
    at = load_program(scenario, build("chase.c", "-pie", "-fPIE"))
    heap, caps = 0x7f0000000000, BASIC_CAPS | ZEN4_CAPS
    scenario.map("[heap]", heap, 4096, executable=False)

    def send(ip, times, data=0, source=0, data3=0, address=0, latency=0):
        scenario.sample(op, ip, raw(caps, OP_VALID, ip, data, source, data3 | latency << 32, address, 0), times=times)

    load, store, tlb_misses, miss, address_valid, l2_miss = 1, 2, 12, 1 << 7, 1 << 17, 1 << 20
    hit = load | address_valid
    send(at["chase"] + 4, 10, 0, 3, hit | miss | l2_miss | tlb_misses, at["table"] + 0x100000, 300)
    send(at["chase"] + 4, 5, 0, 1, hit | miss | l2_miss, at["table"], 100)
    send(at["fill"], 40, 0, 0, hit, at["settings"] + 4, 999)
    send(at["fill"] + 8, 20, 0, 0, hit | miss, heap + 8, 20)
    send(at["fill"] + 8, 4, 0, 0, load | miss, heap + 16, 20)
    send(at["fill"] + 9, 7, 0, 0, store | address_valid | miss | tlb_misses, heap, 999)
    send(at["main"], 2, 1 << 38, 0, hit | miss, 0xffff888000000000, 10)
    send(at["fill"] + 2, 30, 1 << 37)
    send(at["chase"] + 2, 6, 3 << 36)
    send(at["chase"] + 3, 2, 1 << 37)
    for name, times, control in (("fill", 9, 1 << 50 | 10 << 32), ("chase", 1, 3 << 50 | 3 << 55 | 310 << 32),
                                 ("main", 3, 999 << 32)):
        scenario.sample(fetch, at[name], raw(caps, FETCH_VALID | control, at[name], 0), times=times)
    record(scenario, (op, fetch), "-e", "ibs_op//,ibs_fetch//", "-c", 65536)

    ops, fetches = report("--mem")["events"]
    assert ops["totals"] == {
        "loads": {"samples": 81, "latency": 4000, "l1_tlb_misses": 10, "tlb_misses": 10},
        "stores": {"samples": 7, "l1_tlb_misses": 7, "tlb_misses": 7}, "branches": {"samples": 38, "mispredicted": 6}}
    assert rows(ops["levels"], "level", "samples", "percent") == [
        ("DRAM", 10, 75), ("L2", 26, 12.5), ("L3", 5, 12.5), ("L1", 40, 0)]
    assert rows(ops["code"], "sym", "offset", "latency", "served") == [
        ("chase", 4, 3500, {"DRAM": 10, "L3": 5}), ("fill", 8, 480, {"L2": 24}),
        ("0x0", 0, 20, {"L2": 2}), ("fill", 0, 0, {"L1": 40})]
    assert ops["code"][2]["dso"] == "[unknown]" and ops["without_code_address"] == 2
    assert rows(ops["data"], "mapping", "sym", "offset", "latency") == [
        ("chase", "table", 0x100000, 3000), ("chase", "table", 0, 500), ("[heap]", None, None, 400),
        ("[kernel]", None, None, 20), ("chase", "settings", 4, 0)]
    assert rows(ops["objects"][:1], "sym", "samples", "percent") == [("table", 15, 87.5)]
    assert rows(ops["branches"], "sym", "samples", "mispredicted") == [("chase", 8, 6), ("fill", 30, 0)]
    assert rows(fetches["fetches"], "sym", "samples", "latency", "cache_misses", "tlb_misses") == [
        ("chase", 1, 310, 1, 1), ("fill", 9, 90, 0, 0)]

    # The invalid address was in main, which has only its three fetches in any view.
    assert samples_by("sym")["main"] == prof("script", "-F", "ip,sym").stdout.count(" main") == 3

    assert rows(report("--mem", "-S", "fill")["events"][0]["data"], "percent") == [(10,), (0,)]
    assert report("--mem", "-S", "chase", "--percentage", "relative")["events"][0]["code"][0]["percent"] == 100
    assert report("--mem", "-C", 1)["events"][0]["samples"] == 0
    assert len(report("--mem", "--percent-limit", 10)["events"][0]["code"]) == 2
    text = prof("report", "--mem").stdout
    assert re.search(r"87\.50% +15 +233\.3 +10 +DRAM \(67%\) +chase +\[\.\] chase\+0x4\n", text)
    assert re.search(r"100\.00% +8 +6 +75\.0% +chase +\[\.\] chase\n", text)
    assert "table+0x100000" in text and "2 samples of ibs_op// whose address IBS marked as invalid" in text
    assert "tables of its own" in prof("report", "--mem", "-s", "dso", status=2).stderr


@needs_simulator
@needs_perf
def test_the_rules_of_ibs_are_kept_and_explained():
    def attempt(pmus, *arguments, **options):
        scenario = Scenario()
        scenario.sample(pmus[0], BASE, raw(BASIC_CAPS, OP_VALID, BASE, 0, 0, 0, 0, 0))
        return record(scenario, pmus, *arguments, **options).stderr

    assert "only whole CPUs: use -a" in attempt(ibs(whole_cpus_only=True), "-e", "cycles:p", status=1)
    assert "the nearest are 992 and 1008" in attempt(ibs(), "-e", "cycles:p", "-c", 1000, status=2)
    machine = Simulator(Scenario(), *ibs())
    assert "IBS samples, and cannot count" in machine.prof("stat", "-e", "ibs_op//", "true", status=1).stderr
    assert "write ibs_op//" in machine.prof("record", "-e", "ibs_op", "true", status=2).stderr
    assert "has no IBS" in Simulator(Scenario()).prof("record", "-e", "ibs_fetch//", "true", status=1).stderr
    attempt(ibs(whole_cpus_only=True), "-e", "cycles:p", "-a")
    assert BASE in decoded(perf("report", "-D").stdout) and "CALLCHAIN" not in perf("evlist", "-v").stdout
    attempt(ibs(swfilt=True), "-e", "cycles:up", "-g")
    assert re.search("CALLCHAIN.*exclude_kernel: 1.*config2 }: 0x1", perf("evlist", "-v").stdout)


@needs_simulator
@needs_perf
def test_pebs_load_latency_is_recorded_with_perfs_flags():
    cpu = Pmu("cpu", 4, {"format/event": "config:0-7", "format/umask": "config:8-15", "format/ldlat": "config1:0-15",
                         "events/mem-loads": "event=0xcd,umask=0x1,ldlat=3"})
    scenario = Scenario()
    scenario.sample(cpu, BASE, addr=0x7000, weight=240, data_src=0x10650100842, times=3, period=100)
    scenario.sample(cpu, BASE, addr=0x8000, weight=80, data_src=0x10268100142, period=2700)
    machine = Simulator(scenario, cpu)
    machine.prof("record", "-e", "cpu/mem-loads,ldlat=30/P", "-d", "-W", "--", *machine.command)
    assert {(call["config"], call["config1"]) for call in machine.log("open") if call["type"] == 4} == {(0x1cd, 30)}
    assert perf("script", "-F", "addr,weight").stdout.split() == ["7000", "240"] * 3 + ["8000", "80"]
    # The last sample stands for many more loads than the others.
    assert rows(report("--mem")["events"][0]["data"], "address", "percent", "latency", "tlb_misses", "served") == [
        ("0x8000", 75, 80, 0, {"L1": 1}), ("0x7000", 25, 720, 3, {"L3": 3})]


@needs_corpus
@needs_perf
def test_a_real_pebs_recording_agrees_with_perf():
    path = CORPUS / "mem-weight-struct-5.17.data"
    event, = report("--mem", "-i", path)["events"]
    theirs = re.findall(r"(\w+) +\w+ \|OP LOAD\|LVL (\w+).*\|TLB (.*?)\|.* (\d+)\s*$",
                        perf("script", "-f", "-i", path, "-F", "addr,data_src,weight").stdout, re.M)
    assert len(theirs) == event["samples"] > 10
    assert rows(event["data"], "address", "served", "tlb_misses", "latency") == sorted(
        (("0x" + address, {level.replace("LFB", "fill buffer"): 1}, int("miss" in tlb), int(weight))
         for address, level, tlb, weight in sorted(theirs, key=lambda load: int(load[0], 16))), key=lambda row: -row[3])
    table = perf("report", "-f", "-i", path, "--mem-mode", "--stdio", "-s", "dso,sym").stdout
    assert Counter(re.findall(r"([\d.]+)% +(?:\d+ +)?(\S+) +\[.\] 0x0*(\w+)", table)) == Counter(
        (f"{row['percent']:.2f}", row["dso"], row["address"][2:]) for row in event["code"])


def test_a_recording_without_memory_accesses_is_refused():
    recording = Path(__file__).parents[1] / "recordings" / "format-1.data"
    assert "record with -e ibs_op//" in prof("report", "--mem", "-i", recording, status=1).stderr


@needs_root
@pytest.mark.skipif(not Path("/sys/bus/event_source/devices/ibs_op").exists(), reason="needs an AMD CPU with IBS")
def test_real_hardware_finds_the_slow_load(build):
    prof("record", "-a", "-e", "ibs_op/cnt_ctl=1/", "-c", 16384, "--", build("chase.c"), 10_000_000)
    event, = report("--mem", "-c", "chase", "-d", "chase")["events"]
    assert event["code"][0]["sym"] == "chase" and event["objects"][0]["sym"] == "table"
    assert event["levels"][0]["level"] not in ("L1", "L2")
