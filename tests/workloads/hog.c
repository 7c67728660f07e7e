// Causes memory pressure, so it is for guests only. It first takes MEGABYTES and spends 0.4 s of CPU in prepare(),
// and then repeats its deed, if any, until it is killed.
// Usage: hog MEGABYTES [read FILE | compact | grow]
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
  const off_t size = lseek(file, 0, SEEK_END);
  const off_t step = 128 << 10;
  char byte = 0;
  for (off_t offset = 0; size > 0 && readahead(file, offset, step) == 0; offset = (offset + step) % size) {
    if (pread(file, &byte, 1, offset) != 1) return;
  }
}

__attribute__((noipa)) static void compact(void) {
  const int file = open("/proc/sys/vm/compact_memory", O_WRONLY);
  while (pwrite(file, "1", 1, 0) == 1) usleep(200000);
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  take(strtoul(argv[1], NULL, 10));
  prepare();
  if (argc == 2) return 0;
  if (strcmp(argv[2], "read") == 0 && argc == 4) fill_page_cache(argv[3]);
  if (strcmp(argv[2], "compact") == 0) compact();
  while (strcmp(argv[2], "grow") == 0) take(1);
  return 1;
}
