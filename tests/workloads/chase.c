// Follows a chain of loads through a table that no cache holds, for as many steps as its argument says.
#include <stdlib.h>

enum { kSlots = 1 << 24 };

unsigned settings[16] = {1664525, 1013904223};
unsigned table[kSlots];

__attribute__((noinline)) void fill(void) {
  for (unsigned slot = 0; slot < kSlots; ++slot) table[slot] = (slot * settings[0] + settings[1]) % kSlots;
}

__attribute__((noinline)) unsigned chase(long steps) {
  unsigned slot = 0;
  while (steps-- > 0) slot = table[slot];
  return slot;
}

int main(int count, char** words) {
  fill();
  return chase(count > 1 ? atol(words[1]) : 0) >= kSlots;
}
