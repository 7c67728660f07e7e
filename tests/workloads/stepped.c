// For a test that unwinds at every instruction. Between two SIGSTOPs it takes each of the awkward paths once.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile long sink;
static volatile size_t length = 40;
static char text[64];

APART void leaf(void) { ++sink; }

APART void escape(void* pointer) { __asm__ volatile("" : : "r"(pointer) : "memory"); }

// With both an alignment and a variable size, the frame is found through an expression.
APART void realigned(size_t size) {
  _Alignas(64) char aligned[64];
  char variable[size];
  escape(aligned);
  escape(variable);
  memset(variable, 1, size);
  leaf();
}

APART void busy_registers(int depth) {
  const long a = sink, b = sink, c = sink, d = sink, e = sink, f = sink;
  if (depth > 0) {
    busy_registers(depth - 1);
  } else {
    realigned(length);
  }
  sink += a * b + c * d + e * f;
}

static int compare(const void* a, const void* b) { return *(const int*)a - *(const int*)b; }

static void handler(int number) {
  busy_registers(0);
  sink += number;
}

APART __attribute__((noreturn)) void finish(void) {
  kill(getpid(), SIGSTOP);
  _exit(0);
}

APART void ends_with_call(void) {
  leaf();
  finish();
}

int main(void) {
  if (signal(SIGUSR1, handler) == SIG_ERR || raise(SIGSTOP) != 0) return 1;
  busy_registers(2);
  memcpy(text, "a string that is long enough to be copied", length);
  int numbers[] = {3, 1, 2};
  qsort(numbers, 3, sizeof *numbers, compare);
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  kill(getpid(), SIGUSR1);
  escape(text);
  ends_with_call();
}
