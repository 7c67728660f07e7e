// Causes memory pressure, so it is for guests only. It first takes MEGABYTES and spends 0.4 s of CPU in prepare(),
// and then repeats its deed until it is killed.
// Usage: hog MEGABYTES read FILE | hog MEGABYTES compact | hog MEGABYTES grow
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;

__attribute__((noipa)) static void take(size_t megabytes) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
  if (mmap(NULL, megabytes << 20, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED) exit(1);
}

__attribute__((noipa)) static void prepare(void) {
  for (const clock_t end = clock() + CLOCKS_PER_SEC * 4 / 10; clock() < end;) {
    for (int i = 0; i < 1000000; i++) sink++;
  }
}

// A block device's cache lasts only while it is open.
__attribute__((noipa)) static void fill_page_cache(const char* path) {
  const int file = open(path, O_RDONLY);
  char byte = 0;
  for (off_t offset = 0;; offset += 4096) {
    const ssize_t size = pread(file, &byte, 1, offset);
    if (size < 0) exit(1);
    if (size == 0) offset = 0;
  }
}

__attribute__((noipa)) static void compact(void) {
  const int file = open("/proc/sys/vm/compact_memory", O_WRONLY);
  while (pwrite(file, "1", 1, 0) == 1) usleep(200000);
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  take(strtoul(argv[1], NULL, 10));
  prepare();
  if (strcmp(argv[2], "read") == 0 && argc == 4) fill_page_cache(argv[3]);
  if (strcmp(argv[2], "compact") == 0) compact();
  while (strcmp(argv[2], "grow") == 0) take(1);
  return 1;
}
