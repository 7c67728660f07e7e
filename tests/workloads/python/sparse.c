// Spins below a buffer that it never touches, until somebody else has had its pages mapped, and then a little longer.
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static int is_mapped(uintptr_t address) {
  unsigned char resident = 0;
  mincore((void*)(address - address % getpagesize()), 1, &resident);
  return resident & 1;
}

void sparse(void) {
  volatile char buffer[20000];
  for (clock_t end = 20 * CLOCKS_PER_SEC, now; (now = clock()) < end;) {
    for (int i = 0; i < 100000; ++i) buffer[0] = buffer[1];
    int mapped = 1;
    for (size_t at = 0; at < sizeof buffer; at += 1000) mapped &= is_mapped((uintptr_t)&buffer[at]);
    if (mapped && end > now + CLOCKS_PER_SEC / 20) end = now + CLOCKS_PER_SEC / 20;
  }
}
