// Spends all its time at the bottom of a recursion whose frames are 256 bytes or more.
// Usage: descent DEPTH CPU_SECONDS
#include <stdlib.h>
#include <time.h>

__attribute__((noipa)) static int descend(int depth, double seconds) {
  volatile char frame[256] = {0};
  if (depth > 0) return descend(depth - 1, seconds) + frame[0];
  while ((double)clock() / CLOCKS_PER_SEC < seconds) {
    for (int i = 0; i < 2000000; i++) frame[1]++;
  }
  return 0;
}

int main(int argc, char** argv) { return argc == 3 && descend(atoi(argv[1]), atof(argv[2])) == 0 ? 0 : 2; }
