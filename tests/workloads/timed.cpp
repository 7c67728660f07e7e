// Calls with known counts and durations, for prof latency. Usage: timed MODE [COUNT]
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string>
#include <thread>

#define TIMED extern "C" __attribute__((noipa))
#define STATIC_PROBE(name)                                               \
  asm volatile(                                                          \
      "990: nop\n.pushsection .note.stapsdt,\"?\",\"note\"\n.balign 4\n" \
      ".4byte 8, 994f-993f, 3\n.asciz \"stapsdt\"\n"                     \
      "993: .8byte 990b, 0, 0\n.asciz \"timed\", \"" #name "\", \"\"\n994: .balign 4\n.popsection")

static volatile long sink;
static std::jmp_buf landing;
static ucontext_t fiber, home;

static long now_ns() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

TIMED void leaf() { sink = sink + 1; }
TIMED void only_returns() {}
TIMED long spin(long ns) {
  const long start = now_ns();
  long now = start;
  while (now - start < ns) now = now_ns();
  return now - start;
}
TIMED void recurse(long depth) {
  if (depth > 1) recurse(depth - 1);
  sink = depth;
}
TIMED void throws(bool fails) {
  if (fails) throw 1;
  sink = 0;
}
TIMED void jumps(bool fails) {
  if (fails) std::longjmp(landing, 1);
  sink = 0;
}
TIMED void yields() {
  swapcontext(&fiber, &home);
  sink = 0;
}
TIMED bool forks() { return fork() == 0 || wait(nullptr) < 0; }
TIMED void waits() {
  char byte;
  sink = write(1, "waiting\n", 8);
  static auto* volatile unknown = read;  // which rules out a return probe
  sink = unknown(0, &byte, 1);
}
TIMED void pauses() {
  pause();
  sink = 0;
}
TIMED void awaits_turn(const volatile int* page) {
  sink = 0;
  sink = *page;
}
TIMED void jumps_to_leaf() { leaf(); }
TIMED void changes_cpu(int cpu) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  sink = sched_setaffinity(0, sizeof set, &set);
}
TIMED void query(long depth, bool fails) {
  STATIC_PROBE(start);
  if (depth > 1) query(depth - 1, false);
  if (!fails) STATIC_PROBE(done);
}

// Prints how long each call took, as seen from inside and from outside.
static void durations(long count) {
  for (long call = 0; call < count; ++call) {
    const long start = now_ns();
    const long inside = spin(call % 50 == 0 ? 3'000'000 : 20'000 + 5'000 * (call % 50));
    std::printf("%ld %ld\n", inside, now_ns() - start);
  }
}

static void leave_early(long count) {
  for (volatile long call = 0; call < count; call = call + 1) {
    try {
      throws(call % 4 == 0);
    } catch (int) {
    }
    if (setjmp(landing) == 0) jumps(call % 5 == 0);
  }
}

// The destructor runs only if the cancellation can unwind through the timed function.
static void cancel_threads(long count) {
  const auto body = [](void*) -> void* {
    struct Cleaner {
      ~Cleaner() { leaf(); }
    } cleaner;
    pauses();
    return nullptr;
  };
  for (long round = 0; round < count; ++round) {
    pthread_t thread;
    pthread_create(&thread, nullptr, body, nullptr);
    pthread_cancel(thread);
    pthread_join(thread, nullptr);
  }
}

// Each call begins on one thread and ends on another.
static void move_fiber(long count) {
  static char stack[1 << 16];
  getcontext(&fiber);
  fiber.uc_stack = {stack, 0, sizeof stack};
  makecontext(
      &fiber,
      [] {
        for (;;) yields();
      },
      0);
  for (long call = 0; call <= count; ++call) std::thread([] { swapcontext(&home, &fiber); }).join();
}

// Each call faults, and the handler lets the other fiber into the same function before the first has returned.
static void preempt_fibers(long count) {
  static char stack[1 << 16];
  static int* const page = static_cast<int*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  static volatile bool is_in_fiber;
  signal(SIGSEGV, [](int) {
    if (!is_in_fiber) {
      is_in_fiber = true;
      swapcontext(&home, &fiber);
    } else {
      mprotect(page, 1, PROT_READ);
      swapcontext(&fiber, &home);
    }
  });
  for (long round = 0; round < count; ++round) {
    getcontext(&fiber);
    fiber.uc_stack = {stack, 0, sizeof stack};
    fiber.uc_link = &home;
    makecontext(
        &fiber, [] { awaits_turn(page); }, 0);
    is_in_fiber = false;
    mprotect(page, 1, PROT_NONE);
    awaits_turn(page);
    swapcontext(&home, &fiber);
  }
}

static void make_tasks(long count) {
  for (long round = 0; round < count; ++round) {
    std::thread(leaf).join();
    const bool is_child = forks();
    leaf();
    if (is_child) _exit(0);
  }
}

static void make_system_calls(long count) {
  sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getsid, 0, 1),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{4, filter};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) abort();
  sigset_t blocked, none;
  sigemptyset(&none);
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR1);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  signal(SIGUSR1, [](int) {});
  for (long round = 0; round < count; ++round) {
    getppid();
    sink = chdir(round % 3 == 0 ? "/dev/null" : round % 3 == 1 ? "" : ".");
    getsid(0);
    syscall(9999);
    raise(SIGUSR1);
    sigsuspend(&none);
    if (fork() == 0) _exit(0);
    wait(nullptr);
  }
  std::thread([] { execl("/proc/self/exe", "timed", "leaf", "0", nullptr); }).join();
}

int main(int argc, char** argv) {
  const std::string mode = argv[1];
  const long count = argc > 2 ? std::atol(argv[2]) : 0;
  if (mode == "durations") durations(count);
  if (mode == "recurse") recurse(count);
  if (mode == "leave") leave_early(count);
  if (mode == "cancel") cancel_threads(count);
  if (mode == "preempt") preempt_fibers(count);
  if (mode == "fiber") move_fiber(count);
  if (mode == "tasks") make_tasks(count);
  if (mode == "syscalls") make_system_calls(count);
  for (long call = 0; call < count; ++call) {
    if (mode == "leaf") leaf(), leaf(), jumps_to_leaf(), only_returns();
    if (mode == "wait") waits();
    if (mode == "query") query(3, call % 10 == 0);
    if (mode == "cpus") changes_cpu(std::atoi(argv[3 + call % 2]));
  }
  if (mode == "hot") {
    while (access("stop", F_OK) != 0) {
      for (int call = 0; call < 1000; ++call) leaf();
    }
    return 7;
  }
}
