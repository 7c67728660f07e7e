"""prof annotate, against objdump and stock perf annotate."""
import json
import os
import platform
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from harness import WORKLOADS, needs_perf, perf, prof, run
from simulated_pmu import Scenario, Simulator, intel_pt, needs_simulator, stepped
from test_foreign import USER, attr, record, sample, words

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 toolchain")
KERNEL = 1
BASE = 0x10000000


def annotate(*arguments, event=0):
    return json.loads(prof("annotate", "--json", *arguments).stdout)["events"][event]["functions"]


def objdump(path, *flags):
    """{function: [(address, bytes, text)]}"""
    found = {}
    for line in run("objdump", "-dw", *flags, path).stdout.splitlines():
        if name := re.fullmatch(r"\w+ <(.*)>:", line):
            rows = found.setdefault(name[1], [])
        elif row := re.fullmatch(r" *(\w+):\t(.*)\t(.*)", line):
            rows.append((int(row[1], 16), row[2].replace(" ", ""), row[3]))
    return found


def sampled(function):
    return {int(row["address"], 16): row["samples"] for row in function["instructions"] if row["samples"]}


def symbols(path):
    return {row.split()[2]: int(row.split()[0], 16) for row in run("nm", "--defined-only", path).stdout.splitlines()}


def write_recording(mapping, addresses, mode=USER):
    samples = b"".join(sample(address, time=2, mode=mode) for address in addresses)
    Path("perf.data").write_bytes(b"PERFILE2" + words(16) + attr(0) + mapping + samples)


def map_record(start, offset, name, pid=1, mode=USER):
    padded = name.encode().ljust(len(name) // 8 * 8 + 8, b"\0")
    return record(1, words(pid << 32 | pid, start, 1 << 24, offset) + padded + words(1 << 32 | 1, 0), mode)


def sample_at(path, addresses):
    """A recording with a sample at each of a shared object's own addresses."""
    offset, address = re.search(r"LOAD +(\w+) (\w+) .* E ", run("readelf", "-lW", path).stdout).groups()
    write_recording(map_record(BASE + int(address, 16), int(offset, 16), str(Path(path).resolve())),
                    [BASE + each for each in addresses])


def assemble(text, *flags, compiler="gcc"):
    Path("code.s").write_text(text.replace("; ", "\n") + "\n")
    run(compiler, "-shared", "-nostdlib", *flags, "code.s", "-o", "code.so")
    return symbols("code.so")


def function(name, body):
    return f".type {name},%function; {name}: {body}; .size {name},.-{name}; "


@x86_only
@needs_perf
def test_agrees_with_objdump_and_perf(build):
    program = build("split.c", "-no-pie")
    perf("record", "-e", "cpu-clock:u", "-e", "task-clock:u", "-o", "perf.data", program, 0.3)
    theirs = perf("annotate", "--stdio", "--no-source", "-s", "burn").stdout.split("Percent |")[1:]
    assert len(theirs) == 2
    ours = prof("annotate", "burn").stdout.split("# Event")[1:]
    for listing, expected in zip(ours, theirs, strict=True):
        shares = {address: float(share) for share, address in re.findall(r"([\d.]+)% +>? *(\w+):", listing)}
        wanted = {address: float(share) for share, address in re.findall(r"([\d.]+) : +(\w+):", expected)}
        assert shares and shares == pytest.approx({at: share for at, share in wanted.items() if share}, abs=0.011)

    for style in "att", "intel":
        [burn] = annotate("-M", style, "burn")
        expected = objdump(program, "-M", style)["burn"][:len(burn["instructions"])]
        assert expected[-1][2].startswith(("ret", "jmp"))
        for row, (address, code, text) in zip(burn["instructions"], expected, strict=True):
            assert (int(row["address"], 16), row["bytes"]) == (address, code)
            assert "nop" in row["mnemonic"] or text.split()[0] in (row["mnemonic"], row["mnemonic"][:-1])
            assert row.get("target_name") == (re.findall(r"^\w+ +\w+ <(.*)>", text) or [None])[0]
        assert any("%r" in row["operands"] for row in burn["instructions"]) == (style == "att")
    places = run("addr2line", "-e", program, *(row["address"] for row in burn["instructions"])).stdout.splitlines()
    source = (WORKLOADS / "split.c").read_text().splitlines()
    for row, place in zip(burn["instructions"], places, strict=True):
        line = burn["lines"][row["source"]]
        assert f"{line['file']}:{line['line']}" == place.split()[0]
        assert line["text"] == source[line["line"] - 1].strip()
    assert annotate()[0]["sym"] == "burn"
    assert "did you mean 'burn'?" in prof("annotate", "burm", status=1).stderr
    assert annotate("-c", "other") == []


@x86_only
def test_new_instructions_keep_the_rest_in_step():
    assemble(function("f", """
        vpcmpeqb 0x40(%rdi,%rax,2),%zmm17,%k1{%k2}; kmovq %k1,%rax; vpternlogd $0xfe,0x1234(%rip),%ymm20,%ymm21
        vpshufd $1,%zmm1,%zmm2; vaddph 0x10(,%rax,4),%zmm1,%zmm2; vzeroupper; tileloadd (%rax,%rbx),%tmm1; rdpkru
        gf2p8affineqb $3,(%rsp),%xmm1; movdir64b 0x1000(%rax),%rbx; serialize; rdsspq %rax; vprotd $3,%xmm1,%xmm2
        {vex} vpdpbusd %ymm1,%ymm2,%ymm3; vfmadd213pd {rz-sae},%zmm2,%zmm1,%zmm4; vpxorq -0x40(%rdi,%rdx),%ymm17,%ymm17
        kshiftrd $4,%k1,%k2; endbr64; add $1,%rax; ret"""))
    expected = objdump("code.so")["f"]
    sample_at("code.so", [row[0] for row in expected[-2:]])
    [f] = annotate("--symfs", "/")
    assert [(int(row["address"], 16), row["bytes"]) for row in f["instructions"]] == [row[:2] for row in expected]
    assert [row["samples"] for row in f["instructions"][-3:]] == [0, 1, 1]
    for row, (_, _, text) in zip(f["instructions"], expected):
        assert row.get("mnemonic", "").rstrip("q") in text
        assert "mnemonic" not in row or re.findall(r"%\w+", row["operands"]) == re.findall(r"%\w+", text)


@x86_only
def test_samples_out_of_step_are_never_silent():
    at = assemble(function("f", "locked: lock incl (%rax); .byte 0x06, 0xb8; after: xor %eax,%eax; nop; nop; ret"))
    sample_at("code.so", [at["locked"] + 1, at["after"]])
    [f] = annotate("--symfs", "/")
    assert [(row["bytes"], row["samples"], "mnemonic" in row, "inexact" in row) for row in f["instructions"][:3]] == [
        ("f0ff00", 1, True, True), ("06b8", 0, False, False), ("31c0", 1, True, False)]
    text = prof("annotate", "--symfs", "/").stdout
    assert "1 sample fell after the first byte" in text and "50.00%!" in text and "(unknown) 06b8" in text


@x86_only
def test_cold_parts_namesakes_targets_and_folding():
    Path("other.s").write_text(function("f", "ret").replace("; ", "\n"))
    body = "jne f.cold; call puts@PLT; call *exit@GOTPCREL(%rip); .rept 100; nop; .endr; ret"
    assemble(function("f", body) + function("f.cold", "jmp f+2") + function("fa", "ret"), "other.s")
    rows = [row.split() for row in run("nm", "code.so").stdout.splitlines()]
    sample_at("code.so", [int(row[0], 16) for row in rows if row[-1].startswith("f")])
    found = annotate("--symfs", "/", "f")
    assert [(each["sym"], [row["target_name"] for row in each["instructions"] if "target_name" in row])
            for each in found] == [("f", []), ("f", ["f.cold", "puts@plt", "exit"]), ("f.cold", ["f+0x2"])]
    assert "... 95 instructions without samples" in prof("annotate", "--symfs", "/").stdout
    assert prof("annotate", "--symfs", "/", "--no-fold").stdout.count("nop") == 100
    assert len(annotate("--symfs", "/", "--top", 2)) == 2


@pytest.mark.skipif(not shutil.which("ld.lld"), reason="needs lld to link for aarch64")
def test_aarch64():
    body = "mov x1, #42; loop: ldadd x1, x2, [x0]; sub x1, x1, #1; tbnz x1, #3, loop; cbz x1, g; b.ne loop; bl g; ret"
    at = assemble(function("f", body) + function("g", "ret"), "--target=aarch64-linux-gnu", "-march=armv8.1-a",
                  "-fuse-ld=lld", compiler="clang")
    sample_at("code.so", [at["f"] + 4] + [at["f"] + 8] * 3)
    [f] = annotate("--symfs", "/", "-M", "intel")
    assert sampled(f) == {at["f"] + 4: 1, at["f"] + 8: 3}
    assert [(row["mnemonic"], row.get("target_name")) for row in f["instructions"][2:]] == [
        ("sub", None), ("tbnz", "f+0x4"), ("cbz", "g"), ("b.ne", "f+0x4"), ("bl", "g"), ("ret", None)]


@x86_only
def test_the_kernel_comes_from_vmlinux_wherever_it_was_loaded():
    Path("code.s").write_text(("_text: nop; " + function("f", "nop; call g; ret") + function("g", "ret"))
                              .replace("; ", "\n"))
    run("gcc", "-nostdlib", "-static", "-Wl,-Ttext=0xffffffff81000000,-e,0", "code.s", "-o", "vmlinux")
    loaded = 0xffffffff92000000
    write_recording(map_record(loaded, loaded, "[kernel.kallsyms]_text", 0xffffffff, KERNEL), [loaded + 2], KERNEL)
    [f] = annotate("-k", "vmlinux")
    assert sampled(f) == {0xffffffff81000002: 1} and f["instructions"][1]["target_name"] == "g"
    [unknown] = annotate()
    assert not unknown["has_code"] and sampled(unknown) == {loaded + 2: 1}
    assert "--vmlinux" in unknown["warnings"][0]["remedy"]


def test_a_rebuilt_binary_leaves_the_stored_offsets_and_lines(build):
    shutil.copy(build("inlined.cpp"), "app")
    prof("record", "-e", "cpu-clock:u", "./app", 0.2)
    before = annotate()[0]
    inlined = next(line["inlined"][0] for line in before["lines"] if line["inlined"] and line["samples"])
    assert before["sym"] in [each["sym"] for each in annotate(inlined)]
    assert "[inlined " in prof("annotate").stdout

    shutil.copy(build("split.c"), "app")
    after = annotate()[0]
    assert before["has_code"] and not after["has_code"] and not any("bytes" in row for row in after["instructions"])
    assert "no longer the file that ran" in after["warnings"][0]["message"]

    def by_line(each):
        return Counter({(line["line"], *line["inlined"]): line["samples"] for line in each["lines"]})
    assert +by_line(after) == +by_line(before) and list(sampled(after).values()) == list(sampled(before).values())


def test_only_source_is_shown_and_only_as_text(work):
    for name in "a.c", "notes", "short.c":
        Path(name).write_text(f"one\n{name} \x1b[2J\n" if name != "short.c" else "one")
    os.symlink("notes", "link.c")
    os.mkfifo("pipe.c")
    names = ["a.c", "notes", "short.c", "link.c", "pipe.c"]
    files = "".join(f'.file {number} "{work / name}"; ' for number, name in enumerate(names, 1))
    body = "".join(f".loc {number} 2; nop; " for number in range(1, len(names) + 1))
    sample_at("code.so", [assemble(files + function("f", body + "ret"), "-g")["f"]])

    def shown(*flags):
        [f] = annotate("--symfs", "/", *flags)
        assert [Path(line["file"]).name for line in f["lines"]] == names
        return [(line["text"], line["may_have_changed"]) for line in f["lines"] if "text" in line]
    assert shown() == [("a.c \x1b[2J", False)]
    text = prof("annotate", "--symfs", "/").stdout
    assert r"a.c:2  a.c \x1b[2J" in text and "\x1b" not in text
    os.utime("a.c", (2e9, 2e9))
    assert shown() == [("a.c \x1b[2J", True)] and "a.c:2?" in prof("annotate", "--symfs", "/").stdout
    os.renames("a.c", "moved/a.c")
    assert shown() == [] and shown("--prefix", "moved", "--prefix-strip", len(work.parts) - 1)


@needs_simulator
def test_a_trace_counts_each_instruction():
    scenario = Scenario(stepped())
    scenario.migrate()
    machine = Simulator(scenario, intel_pt())
    machine.prof("record", "-e", "intel_pt//u", "--", *machine.command)
    rows = [line.split() for line in prof("script", "--itrace=i1i", "-F", "ip,sym").stdout.splitlines()]
    ran = Counter(int(row[0], 16) % 4096 for row in rows if row[1:] == ["dispatch"])
    [dispatch] = annotate("dispatch")
    assert len(ran) > 5 and {address % 4096: count for address, count in sampled(dispatch).items()} == ran
