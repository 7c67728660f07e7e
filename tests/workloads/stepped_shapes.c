// Like stepped.c, with the shapes of code that are hard to follow without unwind tables.
#include <alloca.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile long sink;
static volatile int never;

APART void escape(void* pointer) { __asm__ volatile("" : : "r"(pointer) : "memory"); }

APART long leaf(long value) { return sink += value; }

APART __attribute__((noreturn, cold)) void die(const char* why) {
  fputs(why, stderr);  // NOLINT(bugprone-signal-handler): it never runs
  abort();
}

APART __attribute__((cold)) void rare(long value) { sink -= value; }

APART long with_cold_part(long value) {
  char buffer[40];
  escape(buffer);
  if (never) die("never");
  if (value == 3) {
    rare(value);
    rare(buffer[0]);
  }
  return leaf(value) + value;
}

APART long shrink_wrapped(long value) {
  if (value & 1) return 0;
  const long first = leaf(value);
  return leaf(first) + first + value;
}

APART long many_arguments(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
  return leaf(a + b + c + d) + e + f + g + h + i;
}

APART long allocates(long count) {
  for (long index = 1; index <= count; ++index) escape(alloca(index * 24));
  return leaf(count) + 1;
}

APART long aligned(long value) {
  _Alignas(128) char buffer[128];
  escape(buffer);
  return leaf(value) + 1;
}

APART long large(long value) {
  char buffer[21000];
  escape(buffer);
  return leaf(value) + 1;
}

static long (*volatile chosen)(long) = shrink_wrapped;

APART long calls_last(long value) { return chosen(leaf(value) & 2); }

APART long only_jumps(long value) { return chosen(value); }

APART __attribute__((noreturn)) void finish(void) {
  kill(getpid(), SIGSTOP);
  _exit(0);
}

static int compare(const void* a, const void* b) { return *(const int*)a - *(const int*)b; }

APART void uses_library(void) {
  char text[64];
  snprintf(text, sizeof text, "%ld %s %g", sink & 255, "text", 1.5);
  int numbers[] = {3, 1, 4, 2};
  qsort(numbers, 4, sizeof *numbers, compare);
  char* copy = strdup(text);
  escape(copy);
  sink += strtol(copy, NULL, 10);
  free(copy);
}

static void handler(int number) { sink += with_cold_part(number); }

// No return can be reached from here, and the cases only through a table.
APART void interpret(const volatile char* program) {
  for (long value = 0;; ++value) {
    switch (*program++) {
      case 0:
        sink += with_cold_part(3);
        break;
      case 1:
        sink ^= shrink_wrapped(value) + shrink_wrapped(value + 1);
        break;
      case 2:
        sink -= many_arguments(value, sink, 3, 4, 5, 6, sink, value, sink);
        break;
      case 3:
        sink |= allocates(value);
        break;
      case 4:
        sink &= aligned(value) + large(value);
        break;
      case 5:
        sink *= calls_last(value) + only_jumps(value);
        break;
      case 6:
        uses_library();
        break;
      case 7:
        kill(getpid(), SIGUSR1);
        break;
      case 8:
        finish();
      default:
        die("no such operation");
    }
  }
}

int main(void) {
  static char program[] = {0, 1, 2, 3, 4, 5, 6, 7, 8};
  sink = (long)signal(SIGUSR1, handler);
  // Stepping goes faster once the symbols are bound.
  uses_library();
  if (raise(SIGSTOP) != 0) return 1;
  interpret(program);
}
