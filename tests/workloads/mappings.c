// mappings COUNT PER_SECOND KEPT [FILE]: makes COUNT executable mappings, each at a new address, and keeps the latest
// KEPT. They are of FILE if one is given. It then waits to be killed.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kStride = 1 << 17, kBatch = 100 };

static void* address_of(long index) { return (void*)(((uintptr_t)1 << 36) + (uintptr_t)index * kStride); }

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  const long count = atol(argv[1]), rate = atol(argv[2]), kept = atol(argv[3]);
  const int file = argc > 4 ? open(argv[4], O_RDONLY) : -1;
  const int flags = MAP_PRIVATE | MAP_FIXED_NOREPLACE | (argc > 4 ? 0 : MAP_ANONYMOUS);
  for (long index = 0; index < count; ++index) {
    if (mmap(address_of(index), 1, PROT_READ | PROT_EXEC, flags, file, 0) == MAP_FAILED) {
      perror("mmap");
      return 1;
    }
    if (index >= kept) munmap(address_of(index - kept), 1);
    if (index % kBatch == 0) usleep((useconds_t)(kBatch * 1000000L / rate));
  }
  pause();
}
