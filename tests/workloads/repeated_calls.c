// Prints the CPU time of one call, in nanoseconds. Usage: repeated_calls plain|framed|calling|getppid COUNT
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static volatile long sink;
static void nothing(void) {}
static void (*volatile unknown)(void) = nothing;

__attribute__((noipa)) void plain(void) { sink = 1; }
__attribute__((noipa)) void framed(void) { sink = (long)__builtin_frame_address(0); }
// What it calls might throw, for all that a tool can tell.
__attribute__((noipa)) void calling(void) {
  unknown();
  sink = 1;
}
static void system_call(void) { getppid(); }

static double cpu_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  void (*call)(void) = system_call;
  if (strcmp(argv[1], "plain") == 0) call = plain;
  if (strcmp(argv[1], "framed") == 0) call = framed;
  if (strcmp(argv[1], "calling") == 0) call = calling;
  const long count = atol(argv[2]);
  const double start = cpu_ns();
  for (long i = 0; i < count; ++i) call();
  printf("each: %.0f\n", (cpu_ns() - start) / (double)count);
  return 0;
}
