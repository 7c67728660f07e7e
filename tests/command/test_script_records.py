"""Tracepoint payloads, the text of other records, the header and the raw dump, against stock perf's."""
import re
from collections import Counter
from pathlib import Path

import pytest

from harness import CORPUS, needs_corpus, needs_perf, needs_root, perf, prof, run

pytestmark = needs_perf

TRACEPOINTS = ("sched:sched_switch,sched:sched_process_exec,irq:softirq_entry,syscalls:sys_enter_close,"
               "raw_syscalls:sys_exit,timer:hrtimer_start,kmem:kmalloc,block:block_bio_queue,"
               "signal:signal_generate")
WORKLOAD = ["sh", "-c", "dd if=/dev/zero of=written count=1 conv=fsync 2>&-; sleep 0.01; kill -CONT $$"]


def perf_in_namespace(*arguments, **options):
    """Stock perf mounts tracefs where it finds none."""
    return run("unshare", "-m", "perf", "--buildid-dir", Path.cwd() / ".debug", *arguments, **options)


def lines(result):
    return Counter(line.strip() for line in result.stdout.splitlines())


@needs_root
@pytest.mark.parametrize("recorder, output", [(perf_in_namespace, "perf.data"), (prof, "perf.data"), (prof, "-")])
def test_tracepoint_payloads(recorder, output):
    recorded = recorder("record", "-e", TRACEPOINTS, "-o", output, "--", *WORKLOAD, text=False)
    if output == "-":
        Path("perf.data").write_bytes(recorded.stdout)
    arguments = ("script", "-i", "perf.data", "-G", "-F", "event,trace")
    ours, theirs = prof(*arguments), perf_in_namespace(*arguments)
    assert re.search(r"sched_process_exec: filename=\S*/sleep pid=\d+", ours.stdout)
    if output == "-":  # there perf names no kernel function
        for result in (ours, theirs):
            result.stdout = re.sub(r"(call_site|function)=\S+", "", result.stdout)
    assert lines(ours) == lines(theirs)


@needs_root
def test_adding_a_field_keeps_the_stacks_of_a_tracepoint():
    prof("record", "-g", "-e", "sched:sched_switch", "--", "sleep", "0.01")
    plain, with_pid = (re.findall(r"^\t.*", prof("script", *flags).stdout, re.M) for flags in ((), ("-F", "+pid")))
    assert plain and with_pid == plain


@needs_corpus
def test_tracepoint_payloads_of_another_kernel():
    arguments = ("script", "-i", CORPUS / "pipe-tracepoint-4.9.data", "-F", "trace:trace")
    theirs = lines(perf_in_namespace(*arguments, "--force"))
    assert theirs and lines(prof(*arguments)) == theirs


def record_many_fields():
    perf("record", "-o", "perf.data", "--switch-events", "-d", "-W", "--code-page-size", "-I",
         "--call-graph", "dwarf,64", "-k", "mono",
         "-e", "{cpu-clock,page-faults}:S", "--", "sh", "-c", "ls; sleep 0.01")


def test_records_other_than_samples():
    record_many_fields()
    flags = ("script", "-i", "perf.data", "-F", "tid,time",
             "--show-task-events", "--show-mmap-events", "--show-switch-events")
    ours, theirs = (Counter(re.findall("PERF_RECORD_.*", tool(*flags).stdout)) for tool in (prof, perf))
    assert {re.match(r"\w+", text)[0][12:] for text in ours} >= {"COMM", "MMAP2", "FORK", "EXIT", "SWITCH"}
    assert ours == theirs


def test_header():
    record_many_fields()
    left_out = re.compile("# (header version|data offset|data size|feat offset|missing features|.* info available)")
    ours, theirs = (tool("script", "-i", "perf.data", "--header-only").stdout.splitlines() for tool in (prof, perf))
    assert ours == [line for line in theirs if not left_out.match(line)]


def dumped(result):
    """The bytes and the decoded lines of the kernel's records, without their positions."""
    kept = Counter()
    for dump in re.split(r"^\S+ \[0x\w+\]: event: ", result.stdout, flags=re.M)[1:]:
        if int(dump.split(None, 1)[0]) < 64:
            kept.update(re.sub(r"\w+ \[0x\w+\]: PERF", "PERF", line) for line in dump.splitlines()
                        if re.match(r"\.| \.+ (?!thread|dso)|.*\]: PERF_RECORD", line))
    assert kept
    return kept


def test_raw_dump():
    record_many_fields()
    assert dumped(prof("script", "-D")) == dumped(perf("script", "-i", "perf.data", "-D"))
    assert prof("report", "-D").stdout.count("PERF_RECORD_") == prof("script", "-D").stdout.count("PERF_RECORD_")


@needs_corpus
@pytest.mark.parametrize("name", ["lbr-4.14", "mem-weight-struct-5.17", "switch-namespaces-4.14"])
def test_raw_dump_of_other_machines(name):
    arguments = ("script", "-D", "-F", "tid", "--force", "-i", CORPUS / f"{name}.data")
    assert dumped(prof(*arguments)) == dumped(perf(*arguments))
