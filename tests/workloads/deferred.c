// Records itself with deferred call chains, which only recent versions of perf ask for, and writes the recording to
// standard output in pipe layout. It spends its time in read(), called by inner(), outer() and main().
// Exits 77 on a kernel that does not defer.
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { kRingPages = 128, kWantedBytes = 100000, kFlagsOffset = 40 };

static char zeros[8 << 20];
static volatile long sink;

// Without the C library, which keeps no frame pointer.
__attribute__((noipa)) static void inner(long fd) {
  long result = SYS_read;
  sink += *(volatile char*)__builtin_frame_address(0);
#ifdef __x86_64__
  __asm__ volatile("syscall" : "+a"(result) : "D"(fd), "S"(zeros), "d"(sizeof zeros) : "rcx", "r11", "memory");
#else
  result = syscall(result, fd, zeros, sizeof zeros);
#endif
  sink += result;
}

__attribute__((noipa)) static void outer(long fd) {
  inner(fd);
  sink++;
}

int main(void) {
  struct perf_event_attr attr = {
      .type = PERF_TYPE_SOFTWARE,
      .size = sizeof attr,
      .config = PERF_COUNT_SW_CPU_CLOCK,
      .sample_period = 250000,
      .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN,
      .mmap = 1,
      .mmap2 = 1,
      .sample_id_all = 1};
  ((unsigned char*)&attr)[kFlagsOffset + 4] |= 0xc0;  // bits 38 and 39: defer_callchain and defer_output
  const int event = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
  if (event < 0) return 77;
  const size_t page = (size_t)getpagesize();
  char* ring = mmap(NULL, (1 + kRingPages) * page, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
  if (ring == MAP_FAILED) return 1;
  const volatile struct perf_event_mmap_page* control = (void*)ring;

  // This makes the kernel announce the mapping of the code.
  void* code = (void*)((uintptr_t)inner & ~(page - 1));
  if (mprotect(code, page, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return 1;
  const int zero = open("/dev/zero", O_RDONLY);
  while (control->data_head < kWantedBytes) outer(zero);
  ioctl(event, PERF_EVENT_IOC_DISABLE, 0);

  const uint64_t header_size = 16;
  const struct perf_event_header attr_record = {.type = 64, .size = sizeof attr_record + sizeof attr};
  fputs("PERFILE2", stdout);
  fwrite(&header_size, sizeof header_size, 1, stdout);
  fwrite(&attr_record, sizeof attr_record, 1, stdout);
  fwrite(&attr, sizeof attr, 1, stdout);
  fwrite(ring + page, control->data_head, 1, stdout);
  return 0;
}
