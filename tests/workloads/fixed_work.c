// A fixed amount of work in sixteen functions, which take turns. Compile with -DSLOW=3 to triple that of work_3().
// Usage: fixed_work [ROUNDS [SLEEP_US]]; a round takes a few milliseconds, and then sleeps.
#include <stdlib.h>
#include <unistd.h>

#ifndef SLOW
#define SLOW 1
#endif

static volatile unsigned long sink;

#define EACH(DO) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11) DO(12) DO(13) DO(14) DO(15) DO(16)

// The Nth does 1/N of the first's work.
#define DEFINE(N)                                                                \
  __attribute__((noipa)) static void work_##N(unsigned long unit) {              \
    unsigned long x = 1;                                                         \
    for (unsigned long i = unit * (1 + ((N) == 3) * (SLOW - 1)) / (N); i; i--) { \
      x = x * 6364136223846793005UL + 1;                                         \
      __asm__ volatile("" : "+r"(x));                                            \
    }                                                                            \
    sink = x;                                                                    \
  }
EACH(DEFINE)

__attribute__((noipa)) static void nap(unsigned microseconds) {
  usleep(microseconds);
  sink++;
}

int main(int argc, char** argv) {
  const int rounds = argc > 1 ? atoi(argv[1]) : 100;
  for (int round = 0; round < rounds; round++) {
    const unsigned long unit = 300000 + (unsigned long)rand() % 600000;  // never in step with the sampler
#define CALL(N) work_##N(unit);
    EACH(CALL)
    if (argc > 2) nap((unsigned)atoi(argv[2]));
  }
  return 0;
}
