"""Targets, endings, exit statuses and limits, which stat and record share."""
import os
import pty
import re
import resource
import signal
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

from harness import PROF, freeze, needs_paranoid_2, needs_root, prof, prof_as_user, run, wait_until

STAT = ["stat", "-x,", "-e", "page-faults"]
PAGES = 5000
ENDING_SIGNALS = [signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP]

# Prints each signal that it gets, and exits when its input ends.
STUBBORN = [sys.executable, "-c", """
import os, signal
for number in signal.SIGINT, signal.SIGTERM:
    signal.signal(number, lambda number, frame: os.write(1, b"got %d\\n" % number))
os.write(1, b"ready\\n")
os.read(0, 1)
"""]


def counts(text):
    return [line.split(",")[0] for line in text.splitlines() if ",page-faults" in line]


def faults(text):
    [count] = counts(text)
    return int(count)


def default_signals():
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.SIG_DFL)


def limit_descriptors(soft, hard):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.fixture
def start(spawn):
    """prof stat in the background."""
    def start_stat(*arguments, preexec_fn=default_signals):
        return spawn(PROF, *STAT, *arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True, preexec_fn=preexec_fn)
    return start_stat


@pytest.fixture
def threads(build, spawn):
    def start_threads(*arguments):
        process = spawn(build("faulting_threads.c"), *arguments, stdin=PIPE, stdout=PIPE)
        assert process.stdout.readline() == b"ready\n"
        return process
    return start_threads


def wait_until_polling(process):
    """prof polls only once its events have started."""
    def polling():
        assert process.poll() is None, process.stderr.read()
        return "poll" in Path(f"/proc/{process.pid}/wchan").read_text()
    wait_until(polling)


def measure_to_exit(stat, target):
    """Lets the target run. It stays a zombie until prof has ended."""
    wait_until_polling(stat)
    target.stdin.close()
    output = stat.communicate(timeout=60)[1]
    assert (stat.returncode, target.wait()) == (0, 0), output
    return output


@pytest.mark.parametrize("flags, measured", [([], 3), (["-i"], 0)])
def test_a_commands_threads_and_children(build, flags, measured):
    result = prof(*STAT, *flags, "--", "sh", "-c", f"{build('faulting_threads.c')} 2 {PAGES}; true")
    assert faults(result.stderr) // PAGES == measured


@pytest.mark.parametrize("flags, measured", [([], 4), (["-i"], 3), (["-a"], 4)])
def test_every_thread_of_a_process(start, threads, flags, measured):
    target = threads(3, PAGES)
    output = measure_to_exit(start("-p", target.pid, *flags), target)
    assert faults(output) // PAGES == measured
    assert ("-p overrides -a" in output) == ("-a" in flags)


def test_chosen_threads(start, threads):
    target = threads(3, PAGES)
    tids = [tid for tid in os.listdir(f"/proc/{target.pid}/task") if int(tid) != target.pid]
    assert faults(measure_to_exit(start("-t", f"{tids[0]},{tids[1]},{tids[0]}"), target)) // PAGES == 2


def test_the_run_lasts_until_the_last_process_exits(start, threads):
    first, second = threads(0, PAGES), threads(1, PAGES)
    stat = start("-p", f"{second.pid},{first.pid}")
    wait_until_polling(stat)
    first.communicate()
    assert faults(measure_to_exit(stat, second)) // PAGES == 3


def test_threads_born_while_attaching_are_counted_once_or_reported(start, threads):
    target = threads(100, 1000, "churn")
    output = measure_to_exit(start("-p", target.pid), target)
    doubtful = re.search(r"(\d+) threads? that started while", output)
    assert 101 - (int(doubtful[1]) if doubtful else 0) <= faults(output) // 1000 <= 101


@pytest.mark.unsanitized
def test_a_target_that_forks_as_its_events_start_is_counted(build, spawn):
    """About one attach in thirty meets the race."""
    target = spawn(build("thread_storm.c"))
    wait_for_cpu_time = (f"ticks() {{ set -- $(cut -d' ' -f14,15 /proc/{target.pid}/stat); echo $(($1 + $2)); }}; "
                         "sleep 0.01; goal=$(($(ticks) + 4)); until [ $(ticks) -ge $goal ]; do sleep 0.01; done")
    for _ in range(50):
        output = prof("stat", "-x,", "-e", "task-clock", "-p", target.pid, "sh", "-c", wait_for_cpu_time).stderr
        assert float(output.splitlines()[-1].split(",")[0]) > 1, output


def test_two_thousand_threads_from_a_low_descriptor_limit(start, threads):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hard < 4096:
        pytest.skip("needs a hard limit of 4096 descriptors")
    target = threads(2000, 20)
    stat = start("-p", target.pid, preexec_fn=limit_descriptors(64, hard))
    assert faults(measure_to_exit(stat, target)) >= 2001 * 20


@needs_paranoid_2
def test_the_descriptors_asked_for_are_enough():
    arguments = ["stat", "-x,", "-e", ",".join(["page-faults"] * 100), "true"]
    refusal = prof_as_user(*arguments, preexec_fn=limit_descriptors(50, 50), status=1).stderr
    needed = int(re.search(r"ulimit -n (\d+)", refusal)[1])
    assert 100 < needed < 140
    assert len(counts(prof_as_user(*arguments, preexec_fn=limit_descriptors(needed, needed)).stderr)) == 100


@needs_root
@pytest.mark.parametrize("flags, cpus", [([], None), (["-a"], None), (["-C", "0"], 1)])
def test_cpus(flags, cpus):
    output = prof(*STAT, "-A", *flags, "--duration", "10ms").stderr
    assert len(counts(output)) == (cpus or os.sysconf("SC_NPROCESSORS_ONLN"))


@pytest.mark.parametrize("ending", [["--duration", "10ms"], ["--", "true"], ["--duration", "10ms", "sleep", "1000"]])
def test_an_attached_process_outlives_the_run(threads, ending):
    target = threads(1, 1)
    assert len(counts(prof(*STAT, "-p", target.pid, *ending).stderr)) == 1
    target.communicate()
    assert target.returncode == 0


def test_the_targets_exit_ends_the_timing_command(start, threads):
    target = threads(0, PAGES)
    assert faults(measure_to_exit(start("-p", target.pid, "--", "sleep", "1000"), target)) // PAGES == 1


@pytest.mark.parametrize("number", ENDING_SIGNALS)
def test_a_signal_ends_the_run_and_reaches_only_a_command(start, threads, number):
    target = threads(0, 1)
    for arguments, status in (["-p", target.pid], 0), (["sleep", "1000"], 128 + number):
        stat = start(*arguments)
        wait_until_polling(stat)
        stat.send_signal(number)
        assert len(counts(stat.communicate(timeout=60)[1])) == 1
        assert stat.returncode == status
    assert target.poll() is None


def test_an_ignored_signal_stays_ignored(start):
    stat = start("sleep", "1000", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    wait_until_polling(stat)
    stat.send_signal(signal.SIGHUP)
    stat.terminate()
    assert stat.wait(timeout=60) == 128 + signal.SIGTERM


def test_a_background_job_is_stopped_by_sigint(start):
    stat = start("-p", os.getpid(), preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN))
    wait_until_polling(stat)
    stat.send_signal(signal.SIGINT)
    assert len(counts(stat.communicate(timeout=60)[1])) == 1


def test_a_second_signal_kills_a_command_that_ignores_the_first(start):
    stat = start(*STUBBORN)
    assert stat.stdout.readline() == "ready\n"
    stat.terminate()
    assert stat.stdout.readline() == "got 15\n"
    assert any("to exit" in line for line in stat.stderr)
    stat.terminate()
    assert stat.wait(timeout=60) == 128 + signal.SIGKILL
    output = stat.stderr.read()
    assert "was killed" in output and faults(output) > 0


def test_ctrl_c_reaches_the_command_once(spawn):
    controller, terminal = pty.openpty()
    stat = spawn("setsid", "--ctty", PROF, *STAT, *STUBBORN, stdin=terminal, stdout=PIPE, stderr=PIPE, text=True,
                 preexec_fn=default_signals)
    assert stat.stdout.readline() == "ready\n"
    # With prof stopped, the command handles the terminal's signal before a second one could merge with it.
    freeze(stat)
    os.write(controller, b"\x03")
    assert stat.stdout.readline() == "got 2\n"
    stat.send_signal(signal.SIGCONT)
    assert any("to exit" in line for line in stat.stderr)
    os.write(controller, b"\n")
    assert stat.wait(timeout=60) == 0
    assert stat.stdout.read() == ""
    os.close(controller)
    os.close(terminal)


def test_a_delay_leaves_out_the_start(build):
    result = prof(*STAT, "-D", "1h", build("faulting_threads.c"), 0, PAGES)
    assert counts(result.stderr) == ["<not counted>"] and result.stderr.count("before the delay") == 1


def test_a_delay_ends(start, threads):
    target = threads(1, PAGES)
    assert faults(measure_to_exit(start("-D", "1ns", "-p", target.pid), target)) // PAGES == 2


@pytest.mark.parametrize("command, status, message", [
    (["sh", "-c", "exit 42"], 42, "page-faults"),
    (["sh", "-c", "kill -USR1 $$"], 128 + signal.SIGUSR1, "page-faults"),
    (["./bare-script"], 5, "page-faults"),
    (["no-such-command"], 127, "command not found"),
    (["bare-script"], 127, "did you mean ./bare-script?"),
    (["./missing"], 127, "no such file"),
    (["./bad-interpreter"], 127, "its interpreter"),
    (["./plain-file"], 126, "permission denied"),
    (["/"], 126, "is a directory"),
])
def test_exit_statuses(command, status, message):
    for name, text, mode in ("bare-script", "exit 5", 0o755), ("bad-interpreter", "#!/missing", 0o755), \
            ("plain-file", "", 0o644):
        Path(name).write_text(text + "\n")
        Path(name).chmod(mode)
    assert message in prof(*STAT, "--", *command, status=status).stderr


@pytest.mark.parametrize("command", [["grep", "-E", "^Sig(Blk|Ign)|^Max", "/proc/self/status", "/proc/self/limits"],
                                     ["ls", "/proc/self/fd"]])
def test_each_repeat_gets_what_prof_was_given(command):
    def unusual_state():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    alone = run(*command, preexec_fn=unusual_state).stdout
    assert prof(*STAT, "-r", "3", "--", *command, preexec_fn=unusual_state).stdout == alone * 3


@pytest.mark.parametrize("flags, status, message", [
    (["-p", "4194305"], 1, "there is no process 4194305"),
    (["-t", "4194305"], 1, "there is no thread 4194305"),
    (["-p", "nginx"], 2, "'nginx' is not a process or thread id"),
    (["-C", "60000"], 2, "CPU 60000 is offline"),
    (["-C", ""], 2, "empty"),
    (["-G", "/"], 2, "add -a"),
    (["--duration", "0"], 2, "longer than 0"),
    (["-D", "soon"], 2, "not a duration"),
])
def test_a_bad_target_runs_nothing(flags, status, message):
    assert message in prof(*STAT, *flags, "touch", "ran", status=status).stderr
    assert not Path("ran").exists()


@needs_root
@needs_paranoid_2
def test_what_an_ordinary_user_is_told(spawn):
    narrowed = prof_as_user(*STAT, "true").stderr
    assert ",page-faults:u," in narrowed and narrowed.count("kernel time is not shown") == 1
    assert "paranoid <= 0 (it is 2)" in prof_as_user(*STAT, "-a", "true", status=1).stderr
    assert "paranoid <= 1 (it is 2)" in prof_as_user("stat", "-e", "page-faults:k", "true", status=1).stderr
    roots = spawn("sleep", "1000")
    assert "another user's" in prof_as_user(*STAT, "-p", roots.pid, "true", status=1).stderr
