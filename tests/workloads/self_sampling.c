// Samples itself, for where there are no perf events, as under qemu-user. It writes its mappings to "maps", and to
// "samples" the registers, libgcc's backtrace and the stack at each tick. For aarch64.
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

enum { kSamples = 150, kDepth = 32 };

static volatile sig_atomic_t taken;
static volatile long sink;
static int samples;
static const char* stack_top;

static void put(int fd, const void* bytes, size_t size) {
  if (write(fd, bytes, size) != (ssize_t)size) _exit(1);
}

// NOLINTBEGIN(bugprone-signal-handler)
static void sample(int number, siginfo_t* info, void* context) {
  enum { kRegistersWord = 23, kSp = 31 };  // x0 to x30, sp and pc
  const uint64_t* registers = (const uint64_t*)context + kRegistersWord;
  void* truth[kDepth] = {0};
  backtrace(truth, kDepth);
  const uint64_t size = (uint64_t)stack_top - registers[kSp];
  put(samples, registers, 33 * sizeof *registers);
  put(samples, truth, sizeof truth);
  put(samples, &size, sizeof size);
  put(samples, (const void*)registers[kSp], size);
  ++taken;
}

APART void leaf(void) {
  for (int i = 0; i < 20; ++i) ++sink;
}

APART static int compare(const void* a, const void* b) {
  leaf();
  return *(const int*)a - *(const int*)b;
}

APART void variable_frame(size_t count) {
  int numbers[count];
  for (size_t i = 0; i < count; ++i) numbers[i] = (int)(i * 7 % count);
  qsort(numbers, count, sizeof *numbers, compare);
  sink += numbers[0];
}

APART void recurse(int depth) {
  if (depth == 0) {
    variable_frame(8 + sink % 2);
  } else {
    recurse(depth - 1);
  }
  leaf();
}

static void handler(int number) {
  while (taken < kSamples) recurse(1);
  sink += number;
}
// NOLINTEND(bugprone-signal-handler)

int main(int argc, char** argv) {
  stack_top = (const char*)argv;
  void* first[1];
  backtrace(first, 1);  // which loads libgcc
  static char maps[1 << 16];
  put(creat("maps", 0600), maps, (size_t)read(open("/proc/self/maps", O_RDONLY), maps, sizeof maps));
  samples = creat("samples", 0600);

  const struct sigaction action = {.sa_sigaction = sample, .sa_flags = SA_SIGINFO};
  const struct itimerval often = {{0, 1000}, {0, 1000}};
  if (sigaction(SIGALRM, &action, NULL) != 0 || signal(SIGUSR1, handler) == SIG_ERR) return 1;
  setitimer(ITIMER_REAL, &often, NULL);
  while (taken < kSamples / 2) recurse(3);
  raise(SIGUSR1);
  _exit(signal(SIGALRM, SIG_IGN) == SIG_ERR);
}
