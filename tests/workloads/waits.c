// Threads that wait in known ways, and time themselves. Each prints "NAME.WHAT NANOSECONDS" lines.
//
//   waits mix MS        one thread for each kind of wait; the longest take about MS
//   waits pinned MS     two busy threads on one CPU
//   waits woken MS      a busy thread, and one on its CPU that takes 40 naps
//   waits parked        threads that block for good, and one that waits for a byte on stdin; prints "ready"
//   waits pingpong N    two threads on one CPU pass a byte to and fro N times
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noclone))
#define NO_TAIL_CALL() __asm__ volatile("")

static long amount;
static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER, queue = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
static int closing, there[2], back[2];

static long long now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

// Not with printf, whose lock would be a wait that nobody has timed.
static void tell(const char* name, const char* what, long long ns) {
  char line[80];
  if (write(1, line, snprintf(line, sizeof line, "%s%s %lld\n", name, what, ns)) < 0) exit(1);
}

#define TIMED(what, call)                         \
  do {                                            \
    const long long start = now(CLOCK_MONOTONIC); \
    call;                                         \
    tell(what, "", now(CLOCK_MONOTONIC) - start); \
  } while (0)

KEPT void spin(clockid_t clock, long ms) {
  for (const long long end = now(clock) + ms * 1000000LL; now(clock) < end;) {
    for (volatile int turn = 0; turn < 50000; ++turn) continue;
  }
}

KEPT void doze(long us) {
  usleep(us);
  NO_TAIL_CALL();
}

KEPT void tiny_sleeps(void) {
  for (int turn = 0; turn < 100; ++turn) usleep(50);
}

KEPT void take_lock(void) {
  pthread_mutex_lock(&held);
  pthread_mutex_unlock(&held);
  NO_TAIL_CALL();
}

KEPT void receive(int fd) {
  char byte;
  if (read(fd, &byte, 1) != 1) exit(1);
}

static void send_byte(int fd) {
  if (write(fd, "x", 1) != 1) exit(1);
}

KEPT void sync_writes(void) {
  const int fd = open("waits.tmp", O_WRONLY | O_CREAT | O_DSYNC, 0600);
  for (int turn = 0; turn < 5; ++turn) send_byte(fd);
  close(fd);
  unlink("waits.tmp");
}

static void spinner(void) {
  spin(CLOCK_THREAD_CPUTIME_ID, amount / 3);
  TIMED("spinner.sleep", doze(amount / 3 * 2000));
}
static void victim(void) {
  TIMED("victim.sleep", tiny_sleeps());
  send_byte(back[1]);
  TIMED("victim.lock", take_lock());
}
static void reader(void) { TIMED("reader.network", receive(there[0])); }
static void writer(void) { TIMED("writer.disk", sync_writes()); }
static void pool(void) {
  pthread_mutex_lock(&queue);
  while (!closing) pthread_cond_wait(&work, &queue);
  pthread_mutex_unlock(&queue);
}
static void busy(void) { spin(CLOCK_THREAD_CPUTIME_ID, amount / 2); }
// A batch thread preempts no one when it wakes. The scheduler's own figure is the second in schedstat.
static void napper(void) {
  sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
  for (int turn = 0; turn < 40; ++turn) doze(500);
  long long waited_ns = 0;
  FILE* file = fopen("/proc/thread-self/schedstat", "r");
  if (file && fscanf(file, "%*s %lld", &waited_ns) == 1) tell("napper", ".runnable", waited_ns);
  if (file) fclose(file);
}
static void sleeper(void) { doze(1000000000); }
static void waker(void) {
  receive(0);
  doze(1000000000);
}
static void ping(void) {
  for (long turn = 0; turn < amount; ++turn) send_byte(there[1]), receive(back[0]);
}
static void pong(void) {
  for (long turn = 0; turn < amount; ++turn) receive(there[0]), send_byte(back[1]);
}

static struct thread {
  const char* name;
  void (*run)(void);
  pthread_t id;
  long long born;
} threads[8];
static int thread_count;

static void* live(void* argument) {
  const struct thread* self = argument;
  pthread_setname_np(pthread_self(), self->name);
  self->run();
  tell(self->name, ".running", now(CLOCK_THREAD_CPUTIME_ID));
  tell(self->name, ".life", now(CLOCK_MONOTONIC) - self->born);
  return NULL;
}

static void start(const char* name, void (*run)(void)) {
  struct thread* thread = &threads[thread_count++];
  *thread = (struct thread){name, run, 0, now(CLOCK_MONOTONIC)};
  pthread_create(&thread->id, NULL, live, thread);
}

static void keep_to_one_cpu(void) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
}

int main(int argc, char** argv) {
  if (argc < 2 || pipe(there) != 0 || pipe(back) != 0) return 2;
  amount = argc > 2 ? atol(argv[2]) : 0;
  pthread_mutex_lock(&held);
  if (strcmp(argv[1], "mix") == 0) {
    start("pool", pool);
    start("victim", victim);
    start("reader", reader);
    start("writer", writer);
    start("spinner", spinner);
    receive(back[0]);
    doze(amount * 1000);
    pthread_mutex_unlock(&held);
    send_byte(there[1]);
    pthread_mutex_lock(&queue);
    closing = 1;
    pthread_mutex_unlock(&queue);
    pthread_cond_signal(&work);
  } else if (strcmp(argv[1], "pinned") == 0) {
    keep_to_one_cpu();
    start("left", busy);
    start("right", busy);
  } else if (strcmp(argv[1], "woken") == 0) {
    keep_to_one_cpu();
    start("left", busy);
    start("napper", napper);
  } else if (strcmp(argv[1], "parked") == 0) {
    start("pool", pool);
    start("stuck", take_lock);
    start("sleeper", sleeper);
    start("waker", waker);
    puts("ready");
    fflush(stdout);
  } else {
    keep_to_one_cpu();
    start("ping", ping);
    start("pong", pong);
  }
  for (int index = 0; index < thread_count; ++index) pthread_join(threads[index].id, NULL);
  return 0;
}
