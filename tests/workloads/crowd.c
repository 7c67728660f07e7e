// Many tasks, each of which does a known amount of work.
// Usage: crowd threads COUNT MICROSECONDS FIFO   all alive at once; they start when FIFO has been written, and it is
//                                                opened for writing when they have finished. It never exits.
//        crowd processes COUNT MICROSECONDS      two at a time, and every fifth is executed afresh
//        crowd cgroups DIRECTORY...              a process in each, the Nth of which faults in 32 N pages
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static pthread_barrier_t barrier;
static long work_us;

static void require(int done, const char* what) {
  if (done) return;
  perror(what);
  exit(1);
}

static long cpu_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

__attribute__((noipa)) static void burn(void) {
  for (const long end_us = cpu_us() + work_us; cpu_us() < end_us;) {
    for (int i = 0; i < 50000; i++) __asm__ volatile("");
  }
}

static void* work(void* unused) {
  pthread_barrier_wait(&barrier);
  burn();
  pthread_barrier_wait(&barrier);
  return unused;
}

static void run_threads(int count, const char* fifo) {
  pthread_barrier_init(&barrier, NULL, count + 1);
  for (int i = 0; i < count; i++) {
    pthread_t thread;
    require(pthread_create(&thread, NULL, work, NULL) == 0, "pthread_create");
  }
  puts("ready");
  fflush(stdout);
  const int start = open(fifo, O_RDONLY);
  require(start >= 0, fifo);
  for (char byte; read(start, &byte, 1) > 0;) continue;
  close(start);
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  require(close(open(fifo, O_WRONLY)) == 0, fifo);
  pause();
}

static void reap(void) {
  int status;
  require(wait(&status) > 0 && status == 0, "a child");
}

static void run_processes(int count, char** argv) {
  for (int i = 0; i < count; i++) {
    if (fork() == 0) {
      if (i % 5 == 0) require(execl(argv[0], argv[0], "one", "1", argv[3], NULL) == 0, argv[0]);
      burn();
      _exit(0);
    }
    if (i > 0) reap();
  }
  reap();
}

static void fault_in(const char* cgroup, long pages) {
  const long page = sysconf(_SC_PAGESIZE);
  volatile char* memory = mmap(NULL, pages * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "mmap");
  madvise((void*)memory, pages * page, MADV_NOHUGEPAGE);
  require(chdir(cgroup) == 0 && write(open("cgroup.procs", O_WRONLY), "0", 1) == 1, cgroup);
  for (long i = 0; i < pages; i++) memory[i * page] = 1;
}

static void run_in_cgroups(int count, char** cgroups) {
  for (int i = 0; i < count; i++) {
    if (fork() == 0) {
      fault_in(cgroups[i], 32 * (i + 1));
      _exit(0);
    }
    reap();
  }
}

int main(int argc, char** argv) {
  if (argc > 2 && strcmp(argv[1], "cgroups") == 0) {
    run_in_cgroups(argc - 2, argv + 2);
    return 0;
  }
  if (argc < 4) return 2;
  work_us = atol(argv[3]);
  if (strcmp(argv[1], "threads") == 0 && argc == 5) {
    run_threads(atoi(argv[2]), argv[4]);
  } else if (strcmp(argv[1], "processes") == 0) {
    run_processes(atoi(argv[2]), argv);
  } else if (strcmp(argv[1], "one") == 0) {
    burn();
  } else {
    return 2;
  }
  return 0;
}
