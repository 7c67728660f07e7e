// Ways of using a CPU that a profiler's own events could distort. Each prints the microseconds of CPU time that it
// took.
//   spin MS          computes for that much CPU time
//   join FILE MS     computes for 50 ms, writes itself into a cgroup's FILE, and computes for MS more
//   pair MS          two named threads; each computes for MS once a line comes on stdin
//   starts N US      starts N threads, one after another, that each compute for US
//   talk N           two processes pass a byte to and fro N times, and sleep in between
//   faults N         N rounds of 90 page faults in many() and 10 in few()
//   gaps MS          watches the clock for MS, and prints instead the microseconds that interrupts took
//   idle N           N threads that wait, and one that computes until it is killed
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static long cpu_us(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

__attribute__((noinline)) void* compute(void* us) {
  if (us == NULL) return NULL;
  for (const long end = cpu_us(CLOCK_THREAD_CPUTIME_ID) + *(long*)us; cpu_us(CLOCK_THREAD_CPUTIME_ID) < end;) {
    for (volatile int step = 0; step < 10000; ++step) continue;
  }
  return NULL;
}

static void compute_ms(long ms) { compute(&(long){ms * 1000}); }

static inline __attribute__((always_inline)) void touch(size_t pages) {
  const size_t page = (size_t)getpagesize();
  volatile char* memory = mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (size_t index = 0; index < pages; ++index) memory[index * page] = 1;
  munmap((void*)memory, pages * page);
}
__attribute__((noinline)) void many(void) { touch(90); }
__attribute__((noinline)) void few(void) { touch(10); }

static void* wait_for_good(void* unused) {
  pause();
  return unused;
}

static pthread_barrier_t go;
static void* second(void* us) {
  prctl(PR_SET_NAME, "second");
  pthread_barrier_wait(&go);
  return compute(us);
}

static void pair(long ms) {
  long us = ms * 1000;
  pthread_t thread;
  pthread_barrier_init(&go, NULL, 2);
  pthread_create(&thread, NULL, second, &us);
  getchar();
  pthread_barrier_wait(&go);
  compute(&us);
  pthread_join(thread, NULL);
}

static int talk(long trips) {
  int there[2];
  int back[2];
  char byte = 0;
  if (pipe(there) != 0 || pipe(back) != 0) return 1;
  if (fork() == 0) {
    close(there[1]);
    while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) continue;
    _exit(0);
  }
  while (trips-- > 0 && write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1) continue;
  return 0;
}

static long gaps_us(long ms) {
  long lost_ns = 0;
  struct timespec last;
  clock_gettime(CLOCK_MONOTONIC, &last);
  for (long left_ns = ms * 1000000; left_ns > 0;) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const long step_ns = (now.tv_sec - last.tv_sec) * 1000000000 + now.tv_nsec - last.tv_nsec;
    // A longer one is another task's turn.
    if (step_ns > 300 && step_ns < 100000) lost_ns += step_ns;
    left_ns -= step_ns;
    last = now;
  }
  return lost_ns / 1000;
}

int main(int count, char** words) {
  if (count < 3) return 2;
  const char* mode = words[1];
  const long first = strtol(words[2], NULL, 10);
  long last = strtol(words[count - 1], NULL, 10);
  pthread_t thread;
  if (strcmp(mode, "spin") == 0) compute_ms(first);
  if (strcmp(mode, "pair") == 0) pair(first);
  if (strcmp(mode, "talk") == 0 && talk(first) != 0) return 1;
  if (strcmp(mode, "join") == 0) {
    compute_ms(50);
    FILE* file = fopen(words[2], "w");
    if (file == NULL || fputs("0", file) < 0 || fclose(file) != 0) return 1;
    compute_ms(last);
  }
  for (long done = 0; strcmp(mode, "starts") == 0 && done < first; ++done) {
    pthread_create(&thread, NULL, compute, last == 0 ? NULL : &last);
    pthread_join(thread, NULL);
  }
  for (long done = 0; strcmp(mode, "faults") == 0 && done < first; ++done) {
    many();
    few();
  }
  if (strcmp(mode, "idle") == 0) {
    for (long done = 0; done < first; ++done) pthread_create(&thread, NULL, wait_for_good, NULL);
    puts("ready");
    fflush(stdout);
    for (;;) compute_ms(1000);
  }
  printf("%ld\n", strcmp(mode, "gaps") == 0 ? gaps_us(first) : cpu_us(CLOCK_PROCESS_CPUTIME_ID));
  return 0;
}
