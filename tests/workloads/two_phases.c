// Spins on a shallow stack of frame pointers, then on a deep one that has none.
// Usage: two_phases SHALLOW_SECONDS DEEP_SECONDS
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

__attribute__((noipa)) static void spin(double until_seconds) {
  while ((double)clock() / CLOCKS_PER_SEC < until_seconds) {
    for (int i = 0; i < 1000000; i++) sink++;
  }
}

__attribute__((noipa, optimize("omit-frame-pointer"))) static void descend(int depth, double until_seconds) {
  volatile char room[1000];
  room[depth] = 1;
  if (depth == 0) {
    spin(until_seconds);
  } else {
    descend(depth - 1, until_seconds);
  }
  sink += (unsigned long)room[depth];
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  spin(atof(argv[1]));
  descend(10, atof(argv[1]) + atof(argv[2]));
  return 0;
}
