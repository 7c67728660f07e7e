// A thread with a name of its own takes one page fault under each of 2^DEPTH different stacks.
// Usage: branching DEPTH
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

static volatile char* page;

__attribute__((noipa)) static int branch(long depth) {
  if (depth > 0) return branch(depth - 1) - branch(depth - 1) + 1;  // NOLINT(misc-redundant-expression)
  madvise((void*)page, 1, MADV_DONTNEED);
  return *page = 1;
}

static void* work(void* depth) {
  pthread_setname_np(pthread_self(), "worker");
  branch((long)depth);
  return NULL;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  pthread_t thread;
  if (page == MAP_FAILED || pthread_create(&thread, NULL, work, (void*)atol(argv[1])) != 0) return 1;
  return pthread_join(thread, NULL);
}
