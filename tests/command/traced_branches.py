"""The branches that prof or stock perf decodes from an Intel PT recording."""
import re
from collections import defaultdict


class Decoded:
    """`tool` is harness.prof or harness.perf."""

    def __init__(self, tool, *arguments):
        self.threads = defaultdict(list)  # (from, to) by tid. One of them is 0 where tracing starts or ends.
        self.errors = []  # their codes
        for line in tool("script", "--itrace=be", "-F", "tid,ip,addr", *arguments).stdout.splitlines():
            if error := re.search(r"instruction trace error .* code (\d+)", line):
                self.errors.append(int(error[1]))
            else:
                tid, source, arrow, target = line.split()
                assert arrow == "=>", line
                self.threads[int(tid)].append((int(source, 16), int(target, 16)))

    def taken(self, tid):
        return [branch for branch in self.threads[tid] if all(branch)]


def holds_run(branches, run):
    """Whether `run` is an unbroken part of `branches`."""
    return any(branches[at:at + len(run)] == run for at, branch in enumerate(branches) if branch == run[0])
