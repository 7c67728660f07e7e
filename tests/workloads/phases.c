// Four steps, one after the other, some of which wait for memory. Usage: phases TIMES, which multiplies digest()'s
// work.
#include <stdlib.h>

enum { kItems = 4000000 };
static unsigned items[kItems];
static volatile unsigned long sink;

__attribute__((noipa)) static void fill(void) {
  unsigned long x = 1;
  for (int round = 0; round < 10; round++) {
    for (int i = 0; i < kItems; i++) items[i] = (unsigned)((x = x * 6364136223846793005UL + 1) >> 40);
  }
}

__attribute__((noipa)) static void chase(void) {
  unsigned at = 0;
  for (unsigned i = 0; i < kItems / 2; i++) at = (items[at] + i) % kItems;
  sink = at;
}

__attribute__((noipa)) static void digest(int times) {
  unsigned long x = 1;
  for (int round = 0; round < 16 * times; round++) {
    for (int i = 0; i < kItems; i++) x = x * 31 + items[i];
  }
  sink = x;
}

static int compare(const void* a, const void* b) { return *(const int*)a - *(const int*)b; }

int main(int argc, char** argv) {
  fill();
  chase();
  digest(argc > 1 ? atoi(argv[1]) : 1);
  qsort(items, kItems / 3, sizeof items[0], compare);
  return 0;
}
