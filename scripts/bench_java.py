#!/usr/bin/python3
"""Usage: bench_java.py PROF JAVA ARGUMENT...
Records a Java program at 999 Hz. Prints the recorder's cost, the quality of the stacks, and how many compiled frames
have another name than the VM's own log gives to their address at the time of their sample.
"""
import html
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

BUCKET = 4096
LOG_DELAY = 0.002  # its times are in milliseconds
# An address, and the last of the Java frames that follow it.
FRAMES = re.compile(r"\t +(\w+) .*\.map\)\n(?:\t7f1d\w+ (\S+?)(?:\+0x\w+)? .*\[java\]\)(?:\n|$))+")
Code = tuple[float, int, int, str]  # when it was made, its start and end, and its method


def plain(name: str) -> str:
    return re.sub(r"(?<=\$\$Lambda)[$\d]+|[/+.]0x[0-9a-f]+", "", name).replace("/", ".")


def read_log(directory: Path) -> dict[int, list[Code]]:
    now, uptime = re.findall(r"(\d+)ns", (directory / "clock").read_text())[:2]
    began = (int(now) - int(uptime)) / 1e9
    buckets = defaultdict(list)
    for element in re.findall(r"<nmethod [^>]*>", (directory / "log").read_text(errors="replace")):
        fields = dict(re.findall(r"(\w+)='([^']*)'", element))
        start = int(fields["address"], 16)
        end = start + int(fields["size"])
        name = plain(".".join(html.unescape(fields["method"]).split()[:2]))
        for bucket in range(start // BUCKET, end // BUCKET + 1):
            buckets[bucket].append((began + float(fields["stamp"]), start, end, name))
    return buckets


def compare(script: str, log: dict[int, list[Code]]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for sample in script.split("\n\n"):
        time = re.search(r" (\d+\.\d+):", sample)
        for word, name in FRAMES.findall(sample):
            address = int(word, 16)
            owners = [code for code in log[address // BUCKET]
                      if code[1] <= address < code[2] and time and code[0] <= float(time[1]) + LOG_DELAY]
            if owners and not name.startswith("[stub"):
                counts["compiled frames"] += 1
                counts["at a reused address"] += len(owners) > 1
                counts["misnamed"] += max(owners)[3] != plain(name)
    return counts


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    prof, java, *arguments = sys.argv[1:]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        data = os.environ.get("RECORDING", f"{name}/data")
        recorder = subprocess.Popen([prof, "record", "-F", "999", "-o", data, "--", java,
                                     "-XX:+UnlockDiagnosticVMOptions", "-XX:+LogCompilation", f"-XX:LogFile={name}/log",
                                     f"-Xlog:gc:file={name}/clock:timenanos,uptimenanos", *arguments])
        os.waitid(os.P_PID, recorder.pid, os.WEXITED | os.WNOWAIT)
        status = Path(f"/proc/{recorder.pid}/stat").read_text().rpartition(")")[2].split()
        ticks = [int(field) for field in status[11:15]]
        recorder.wait()
        print(f"the recorder took {sum(ticks[:2]) / sum(ticks[2:]):.1%} of the program's CPU time")
        print(subprocess.check_output([prof, "report", "-g", "none", "-i", data], text=True).splitlines()[0])
        script = subprocess.check_output([prof, "script", "--runtime-frames", "-i", data], text=True)
        print(dict(compare(script, read_log(directory))))


if __name__ == "__main__":
    main()
