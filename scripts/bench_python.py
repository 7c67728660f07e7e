"""Usage: bench_python.py PROF PYTHON PY_SPY [ROUNDS]

Profiles a Flask service and a numpy job with prof and with py-spy, and compares the shares of their functions. Then
measures the CPU time of a fixed amount of work in each, at 999 Hz, with stacks and without. Run it as root on an idle
machine. PYTHON needs flask and numpy.
"""
import math
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

# Each defines work(). The service is called through its WSGI interface, so that no client competes for the CPU.
JOBS = {
    "web": """
import flask
app = flask.Flask("shop")
def load_rows(): return [{"id": i, "name": f"item {i}"} for i in range(400)]
def price_rows(rows): return sum(len(row["name"]) * row["id"] for row in rows)
def render_rows(rows): return flask.jsonify(rows)
@app.route("/")
def index():
    rows = load_rows()
    price_rows(rows)
    return render_rows(rows)
client = app.test_client()
def work():
    for _ in range(25): client.get("/")
""",
    "numpy": """
import numpy
rows = numpy.random.default_rng(1).random((300, 300))
def sort_rows(): numpy.sort(rows)
def transform_rows(): numpy.fft.fft(rows)
def add_rows(): sum(float(value) for row in rows[:30] for value in row)
def work():
    for _ in range(8): sort_rows(), transform_rows(), add_rows()
""",
}
# For each number that it reads, it does the work that many times and prints the least CPU time, which has least noise.
DRIVER = """
import sys, time
def timed():
    start = time.thread_time()
    work()
    return time.thread_time() - start
for line in sys.stdin: print(min(timed() for _ in range(int(line))), flush=True)
"""
SHARE_SECONDS = "4"
PIECES = 20


class Job:
    def __init__(self, python: str, source: str) -> None:
        self.process = subprocess.Popen([python, "-c", source + DRIVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        text=True, env={"OPENBLAS_NUM_THREADS": "1"})
        self.pid = str(self.process.pid)
        self.measure(2)

    def start(self, pieces: int) -> None:
        assert self.process.stdin
        print(pieces, file=self.process.stdin, flush=True)

    def measure(self, pieces: int) -> float:
        assert self.process.stdout
        self.start(pieces)
        return float(self.process.stdout.readline())


def count_functions(folded: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for line in folded.splitlines():
        stack, samples = line.rsplit(" ", 1)
        for name in {"all", *re.findall(r";([a-z]+_rows)\b", stack)}:
            counts[name] += int(samples)
    return counts


def compare_shares(prof: str, py_spy: str, job: Job, directory: Path) -> None:
    job.start(1_000_000)
    data, folded = directory / "shares.data", directory / "folded"
    subprocess.run([prof, "record", "-q", "-F", "999", "-p", job.pid, "--duration", SHARE_SECONDS, "-o", data],
                   check=True)
    ours = count_functions(subprocess.check_output([prof, "export", "--format", "folded", "-i", data], text=True))
    subprocess.run([py_spy, "record", "-r", "250", "-d", SHARE_SECONDS, "-f", "raw", "-o", folded, "-p", job.pid],
                   check=True, stdout=subprocess.DEVNULL, timeout=60)
    theirs = count_functions(folded.read_text())
    for name in sorted(set(ours) - {"all"}):
        first, second = ours[name] / ours["all"], theirs[name] / theirs["all"]
        margin = 1.96 * math.sqrt(first * (1 - first) / ours["all"] + second * (1 - second) / theirs["all"])
        print(f"  {name:16} prof {first:6.1%}  py-spy {second:6.1%}  margin {margin:.1%}")


def time_while_sampled(prof: str, job: Job, directory: Path, call_graph: list[str]) -> float:
    """The command of the recording says when sampling has begun, and ends it."""
    command = [prof, "record", "-q", "-F", "999", *call_graph, "-p", job.pid, "-o", str(directory / "cost.data"),
               "--", "sh", "-c", "echo; read _ || true"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as recorder:
        assert recorder.stdout
        recorder.stdout.readline()
        return job.measure(PIECES)


def main() -> None:
    if len(sys.argv) not in (4, 5):
        sys.exit(__doc__)
    prof, python, py_spy = sys.argv[1:4]
    rounds = int(sys.argv[4]) if len(sys.argv) == 5 else 10
    for name, source in JOBS.items():
        job = Job(python, source)
        try:
            with tempfile.TemporaryDirectory() as path:
                pairs = [(time_while_sampled(prof, job, Path(path), []),
                          time_while_sampled(prof, job, Path(path), ["--call-graph", "none"])) for _ in range(rounds)]
                rise = min(pair[0] for pair in pairs) / min(pair[1] for pair in pairs) - 1
                print(f"{name}: stacks, native and Python together, add {rise:.1%} to the least CPU time")
                compare_shares(prof, py_spy, job, Path(path))
        finally:
            job.process.kill()
            job.process.wait()


if __name__ == "__main__":
    main()
