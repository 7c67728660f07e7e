"""What needs a machine of its own: more CPUs, both cgroup hierarchies, CPU hotplug, restricted users and modules.

A guest on a busy host misses timer interrupts, so the known answers are numbers of system calls and not of clock ticks.
"""
import re
from collections import Counter

import pytest

from harness import needs_perf, perf, prof, samples_by

RECORD = "prof record -e cpu-clock -F 300"
WRITES = "-e syscalls:sys_enter_write --filter 'count == 77'"
IN_KERNEL = "dd if=/dev/zero of=/dev/null bs=1M count=500"


@pytest.fixture(scope="module")
def machine(boot, build):
    guest = boot(programs=[build("split.c")], cpus=4, memory_mb=384, modules=["brd"])
    guest.run("mount -t tracefs none /sys/kernel/tracing; mkdir /cg")
    return guest


@pytest.fixture
def guest(machine):
    yield machine
    machine.run("for cpu in 1 2 3; do echo 1 >/sys/devices/system/cpu/cpu$cpu/online; done; rm -f /tmp/*.data; "
                "sysctl -w kernel.perf_event_paranoid=2 kernel.kptr_restrict=0")


def switch(cpu, online):
    return f"echo {int(online)} >/sys/devices/system/cpu/cpu{cpu}/online"


def write(cpu, times, cgroup=None, size=77):
    """A command that makes that many writes there. WRITES sees those of the default size."""
    command = f"taskset -c {cpu} dd if=/dev/zero of=/dev/null status=none bs={size} count={times}"
    return f"sh -c 'echo $$ >/cg/{cgroup}/cgroup.procs; exec {command}'" if cgroup else command


def script(guest, *lines):
    guest.run("cat >/tmp/script <<'END'\nset -e\n" + "\n".join(lines) + "\nEND")
    return "sh /tmp/script"


def seen_back(times=1):
    """For a script under a prof whose messages go to the file `err`."""
    return f"timeout 30 sh -c 'until [ $(grep -c \"measured again\" err) -ge {times} ]; do sleep 0.05; done'"


def seen_gone():
    return ("timeout 30 sh -c 'until grep -E \"measured again|went offline\" err | tail -n1 | grep -q went; "
            "do sleep 0.05; done'")


def rows(guest):
    return [line.split(",") for line in guest.read("counts").splitlines() if line and not line.startswith("#")]


def test_a_cgroup_without_the_controller_is_explained(guest):
    """This needs a cgroup v2 hierarchy that nothing has used yet."""
    result = guest.run("mount -t cgroup2 none /cg; mkdir /cg/web; prof stat -a -G web true; status=$?; "
                       "rmdir /cg/web; umount /cg; exit $status", status=1)
    assert "lacks the perf_event controller" in result.stderr and "+pids" in result.stderr


@pytest.mark.parametrize("mount", ["mount -t cgroup2 none /cg; echo +pids >/cg/cgroup.subtree_control",
                                   "mount -t cgroup -o perf_event none /cg"], ids=["v2", "v1"])
def test_cgroups_get_their_shares_across_hotplug(guest, mount):
    guest.run(f"{mount}; mkdir /cg/web /cg/web/api /cg/db")
    work = script(guest, write(0, 10, "web"), write(1, 20, "web"), write(2, 30, "web/api"), write(3, 40, "db"),
                  write(3, 50), switch(3, False), switch(3, True), seen_back(2), write(3, 5, "db"), write(3, 60))
    try:
        guest.run(f"prof stat -a -A -x, -o counts {WRITES} -G web,db -- "
                  f"prof record -a {WRITES} -G web,db -o g.data -- {work} 2>err")
    finally:
        guest.wait_until("rmdir /cg/web/api /cg/web /cg/db; [ ! -e /cg/web -a ! -e /cg/db ]")
        guest.run("umount /cg")
    counted = {(row[4], row[0]): int(row[1]) for row in rows(guest) if row[1].isdigit() and int(row[1]) > 0}
    assert counted == {("web", "CPU0"): 10, ("web", "CPU1"): 20, ("web", "CPU2"): 30, ("db", "CPU3"): 45}
    assert samples_by("cgroup", "-i", guest.copy_out("g.data")) == {"/web": 30, "/web/api": 30, "/db": 45}


def test_stat_counts_groups_and_filters_across_hotplug(guest):
    work = script(guest, write(2, 100), switch(2, False), switch(2, True), seen_back(1), write(2, 20),
                  write(2, 500, size=78), switch(2, False), switch(2, True), seen_back(2), write(2, 3),
                  switch(2, False), seen_gone())
    guest.run("prof stat -a -x, -o counts -e '{cpu-clock,syscalls:sys_enter_write}' --filter 'count == 77' "
              f"-- {work} 2>err")
    assert (rows(guest)[1][0], rows(guest)[1][4]) == ("123", "100.00")
    assert "CPU 2 went offline at" in guest.read("err").split("measured again")[-1]


def test_stat_tells_of_each_time_a_cpu_goes(guest):
    """The clock is set back each time, so that the messages are alike."""
    cycles = [["date -s 2030-01-01", switch(2, False), seen_gone(), switch(2, True), seen_back(n)] for n in (1, 2, 3)]
    guest.run(f"prof stat -a -o counts -e cpu-clock -- {script(guest, *sum(cycles, []))} 2>err")
    assert guest.read("err").count("CPU 2 went offline") == 3


def test_events_that_are_disabled_come_back_disabled(guest):
    work = script(guest, switch(2, False), switch(2, True), seen_back(), write(2, 100), "echo enable >control",
                  "head -n1 ack", write(2, 7))
    guest.run("mkfifo control ack")
    guest.run(f"prof stat -a -x, -o counts -D -1 --control fifo:control,ack {WRITES} -- {work} 2>err")
    assert rows(guest)[0][0] == "7"


def test_a_quick_off_and_on_is_not_missed(guest):
    """prof is stopped meanwhile, so it never sees the CPU offline."""
    work = script(guest, "kill -STOP $PPID", switch(1, False), switch(1, True), "kill -CONT $PPID", seen_back(),
                  "taskset -c 1 split 0.5")
    guest.run(f"{RECORD} -a -o quick.data -- {work} 2>err")
    assert "went offline" not in guest.read("err")
    assert samples_by("sym", "-i", guest.copy_out("quick.data"), "--comms", "split").most_common(1)[0][0] == "burn"


def around_hotplug(guest, *then):
    return script(guest, write(2, 40), switch(2, False), switch(2, True), *then, write(2, 60))


@needs_perf
@pytest.mark.parametrize("events", ["syscalls:sys_enter_write", "'{syscalls:sys_enter_write,cpu-clock}:S'"])
def test_record_samples_a_cpu_that_comes_back(guest, events):
    work = around_hotplug(guest, seen_back())
    guest.run(f"prof record -a -e {events} --filter 'count == 77' -o back.data -- {work} 2>err")
    path = guest.copy_out("back.data")
    assert re.search(r"CPU 2 was offline.*up to \d+ ms", prof("report", "-i", path).stdout)
    for reader in (prof, perf):
        lines = reader("script", "-i", path, "-G", "-F", "comm,period,event").stdout.splitlines()
        assert [line.split()[:2] for line in lines if "write" in line] == [["dd", "1"]] * 100


def test_a_tasks_events_outlast_hotplug(guest):
    result = guest.run(f"prof record {WRITES} -o task.data -- {around_hotplug(guest)}")
    assert "offline" not in result.stderr
    assert samples_by("comm", "-i", guest.copy_out("task.data")) == {"dd": 100}


@pytest.mark.parametrize("command, told", [("prof stat -a", True), (f"{RECORD} -o new.data", True),
                                           ("prof stat", False)])
def test_a_cpu_that_was_offline_at_the_start_is_named(guest, command, told):
    result = guest.run(f"{switch(3, False)}; {command} -- sh -c '{switch(3, True)}'")
    assert bool(re.search("CPU 3 came online.*not measured", result.stderr)) == told


def use_ram_disk(seconds=1.5):
    return f"timeout {seconds} sh -c 'while :; do dd if=/dev/zero of=/dev/ram0 bs=1M count=4 oflag=direct; done' " \
           "2>/dev/null || true"


LOAD = "insmod /lib/modules/$(uname -r)/kernel/brd.ko"


def check_module(path):
    assert samples_by("dso", "-i", path)["[brd]"] > 0
    # Only dd's samples: insmod runs code before prof can know of it, and the kernel then drops that code's symbols.
    in_module = samples_by("sym", "-i", path, "--comms", "dd", "--dsos", "[brd]")
    assert in_module and all("brd" in name for name in in_module), in_module
    as_kernel = samples_by("sym", "-i", path, "--comms", "dd", "--dsos", "[kernel.kallsyms]")
    assert as_kernel and not [name for name in as_kernel if "brd" in name]


@pytest.mark.parametrize("late", [False, True], ids=["loaded before", "loaded meanwhile"])
def test_module_symbols_are_under_the_modules_name(guest, late):
    """prof may take a second to notice a module, so the work waits for longer than that."""
    work = script(guest, *([LOAD, "sleep 1.5"] if late else []), use_ram_disk())
    guest.run(f"{'rmmod brd;' if late else ''} prof record -a -e cpu-clock -F 300 -o module.data -- {work}")
    check_module(guest.copy_out("module.data"))


def test_the_flight_recorder_follows_cpus_and_modules(guest):
    guest.run("rmmod brd; mkdir flight")
    recorder = guest.start("exec prof record -a -e cpu-clock -F 300 --trigger signal --before 60s --after 100ms "
                           "--max-captures 1 -o flight/capture")
    recorder.wait_for("armed")
    guest.run(f"{LOAD}; {switch(2, False)}; {switch(2, True)}")
    recorder.wait_for("measured again")
    guest.run(f"taskset -c 2 split 0.4; {use_ram_disk()}")
    recorder.signal("USR2")
    recorder.wait()
    path = guest.copy_out(guest.run("ls flight/*").stdout.strip())
    assert samples_by("sym", "-i", path, "--comms", "split").most_common(1)[0][0] == "burn"
    assert "CPU 2 was offline" in prof("report", "-i", path).stdout
    check_module(path)


def run_as(guest, user, paranoid, kptr, command, **options):
    return guest.run(f"sysctl -qw kernel.perf_event_paranoid={paranoid} kernel.kptr_restrict={kptr}; "
                     f"su {user} -c 'PATH=$PATH:/usr/local/bin; {command}'", **options)


@pytest.mark.parametrize("paranoid, command, remedy", [
    (3, "stat true", "<= 2 (it is 3)"), (3, "record -o no.data true", "<= 2 (it is 3)"),
    (2, "stat -e task-clock:k true", "<= 1 (it is 2)"), (1, "record -a -o no.data true", "<= 0 (it is 1)")])
def test_a_refusal_names_the_setting_that_is_needed(guest, paranoid, command, remedy):
    result = run_as(guest, "nobody", paranoid, 0, f"prof {command}", status=1)
    assert "permission denied" in result.stderr and f"kernel.perf_event_paranoid {remedy}" in result.stderr
    guest.run("[ ! -e no.data ]")


@pytest.mark.parametrize("user, paranoid, kptr, kernel", [
    ("nobody", 2, 0, "hidden"), ("nobody", 1, 0, "named"), ("nobody", 1, 1, "unnamed"), ("nobody", 1, 2, "unnamed"),
    ("root", 3, 1, "named"), ("root", 2, 2, "unnamed")])
def test_restricted_users_get_right_names_or_none(guest, user, paranoid, kptr, kernel):
    work = script(guest, "split 0.8", IN_KERNEL)
    recorded = run_as(guest, user, paranoid, kptr, f"prof record -e cpu-clock -F 300 -o user.data -- {work}")
    in_guest = run_as(guest, user, paranoid, kptr, "prof report -i user.data --comms dd --sort sym -g none")
    path = guest.copy_out("user.data")
    assert samples_by("sym", "-i", path, "--comms", "split")["burn"] > 0
    assert ("kernel time is not shown" in recorded.stderr) == (kernel == "hidden")

    lines = [line.split() for line in prof("script", "-i", path, "-G", "-F", "comm,ip,sym").stdout.splitlines()]
    sampled = Counter(line[2] for line in lines if line[0] == "dd" and int(line[1], 16) >> 63)
    on_host = prof("report", "-i", path)
    if kernel == "hidden":
        assert not sampled and "kernel time was hidden" in on_host.stdout
    elif kernel == "named":
        hottest = sampled.most_common(1)[0][0]
        assert re.search("clear_user|read_zero|stos", hottest) and hottest in in_guest.stdout
    else:
        assert set(sampled) == {"[unknown]"}
        assert "[k] 0x" in in_guest.stdout and not re.search(r"\[k\] (?!0x)", in_guest.stdout)
        for result in (recorded, in_guest, on_host):
            assert "kptr_restrict" in result.stdout + result.stderr
