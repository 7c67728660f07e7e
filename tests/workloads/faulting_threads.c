// faulting_threads THREADS PAGES [churn]
// Starts THREADS threads and prints "ready". After a line on stdin, each takes PAGES page faults, and so does one
// thread started then. With "churn", the threads start one by one after "ready", to race with whatever attaches.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t pages;
static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;

static void* fault(void* unused) {
  pthread_rwlock_rdlock(&gate);
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char* memory = mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) abort();
  madvise(memory, pages * page, MADV_NOHUGEPAGE);
  for (size_t index = 0; index < pages; ++index) memory[index * page] = 1;
  munmap(memory, pages * page);
  return unused;
}

static void say_ready(void) {
  puts("ready");
  fflush(stdout);
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const size_t count = strtoul(argv[1], NULL, 10);
  pages = strtoul(argv[2], NULL, 10);
  const int churn = argc > 3;
  pthread_t* threads = calloc(count + 1, sizeof *threads);
  pthread_attr_t small_stack;
  pthread_attr_init(&small_stack);
  pthread_attr_setstacksize(&small_stack, 1 << 17);

  pthread_rwlock_wrlock(&gate);
  if (churn) say_ready();
  for (size_t index = 0; index < count; ++index) {
    if (pthread_create(&threads[index], &small_stack, fault, NULL) != 0) abort();
    if (churn) usleep(500);
  }
  if (!churn) say_ready();
  getchar();
  pthread_rwlock_unlock(&gate);
  if (pthread_create(&threads[count], &small_stack, fault, NULL) != 0) abort();
  for (size_t index = 0; index <= count; ++index) pthread_join(threads[index], NULL);
  free(threads);
  return 0;
}
