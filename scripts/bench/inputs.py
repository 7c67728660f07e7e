"""The programs and recordings that the benchmarks read. Each is made when first asked for, and then kept."""
import subprocess
from pathlib import Path

from measure import Bench, Command, run

WORKLOADS = Path(__file__).resolve().parents[2] / "tests" / "workloads"
COMPILE = ["-O2", "-g", "-fno-omit-frame-pointer", "-pthread"]


def compile_command(source: str, output: Path) -> list[object]:
    compiler = ["g++", "-std=c++20"] if source.endswith(".cpp") else ["gcc"]
    return [*compiler, *COMPILE, WORKLOADS / source, "-o", output]


def program(bench: Bench, source: str) -> Path:
    path = bench.directory / Path(source).stem
    if not path.exists():
        subprocess.run([str(word) for word in compile_command(source, path)], check=True)
    return path


def recorded(bench: Bench, name: str, recorder: Command, arguments: Command) -> Path:
    path = bench.directory / f"{name}.data"
    if not path.exists():
        unfinished = path.with_suffix(".unfinished")
        run([*recorder, "-q", "-o", unfinished, *arguments])
        unfinished.rename(path)
    return path


def by_perf(bench: Bench, name: str) -> Path:
    service = program(bench, "service.cpp")
    arguments: dict[str, Command] = {
        "service-fp": ["-F", 20000, "-g", "--", service, 3000000, 2],
        "kernel-fp": ["-F", 10000, "-a", "-g", "--", "perf", "bench", "sched", "messaging", "-g", 10, "-l", 1500],
        "service-dwarf": ["-F", 4000, "--call-graph", "dwarf", "--", service, 600000, 2],
        "compiler-dwarf": ["-F", 999, "--call-graph", "dwarf", "--",
                           *compile_command("service.cpp", bench.directory / "compiled")],
        "forks-fp": ["-F", 10000, "-g", "--", "bash", "-c", "for i in $(seq 4000); do ls / >/dev/null; done"],
    }
    return recorded(bench, name, ["perf", "record", "-e", "cpu-clock", "-m", 1024], arguments[name])


def by_prof(bench: Bench, name: str, *arguments: object) -> Path:
    return recorded(bench, name, [bench.prof, "record", "-e", "cpu-clock"], arguments)
