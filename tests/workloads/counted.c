// Does a known number of countable things. Built with -no-pie, so that a breakpoint can name `watched`.
//   counted faults|syscalls|writes|sleeps N
//   counted threads N     a thread named "toucher" faults N pages once stdin ends, and "idler" does nothing
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

volatile long watched;
static long count;
static pthread_barrier_t named;

static void touch_pages(void) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  const size_t size = (size_t)(count + 1) * page;
  char* memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) abort();
  madvise(memory, size, MADV_NOHUGEPAGE);
  for (long i = 0; i < count; ++i) ((volatile char*)memory)[(size_t)i * page] = 1;
}

static void* run_thread(void* name) {
  prctl(PR_SET_NAME, name);
  pthread_barrier_wait(&named);
  if (strcmp(name, "idler") == 0) pause();
  while (getchar() != EOF) continue;
  touch_pages();
  return NULL;
}

static void run_threads(void) {
  pthread_t toucher;
  pthread_t idler;
  pthread_barrier_init(&named, NULL, 3);
  pthread_create(&toucher, NULL, run_thread, "toucher");
  pthread_create(&idler, NULL, run_thread, "idler");
  pthread_barrier_wait(&named);
  puts("ready");
  fflush(stdout);
  pthread_join(toucher, NULL);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  count = atol(argv[2]);
  if (strcmp(argv[1], "faults") == 0) touch_pages();
  if (strcmp(argv[1], "threads") == 0) run_threads();
  for (long i = 0; i < count; ++i) {
    if (strcmp(argv[1], "syscalls") == 0) getppid();
    if (strcmp(argv[1], "writes") == 0) watched = i;
    if (strcmp(argv[1], "sleeps") == 0) usleep(1000);
  }
  return 0;
}
