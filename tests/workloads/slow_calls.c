// Calls whose time goes in known ways. For each kind it prints "KIND CALLS INSIDE AROUND": the nanoseconds that the
// calls measured of themselves, and those that their caller measured. A call's true time lies between the two.
//
//   slow_calls mixed MS    serve() is quick 200 times, and sleeps, spins and waits for a mutex for MS, twice each
//   slow_calls shapes MS   descend() is 4 deep round a sleep; forward() ends in a jump to one
//   slow_calls waiting MS  prints "ready", and does as mixed for each byte on stdin
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define NO_TAIL_CALL() __asm__ volatile("")

enum Kind { QUICK, SLEEP, SPIN, LOCK, KINDS };
static const char* const kind_names[KINDS] = {"quick", "sleep", "spin", "lock"};
static struct { long long calls, inside, around; } sums[KINDS];

static long amount_ms;
static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_held;
static atomic_int is_wanted;

static long long now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

KEPT void doze(long us) {
  usleep(us);
  NO_TAIL_CALL();
}

KEPT void crunch(void) {
  for (const long long end = now(CLOCK_THREAD_CPUTIME_ID) + amount_ms * 1000000; now(CLOCK_THREAD_CPUTIME_ID) < end;) {
    for (volatile int turn = 0; turn < 50000; ++turn) continue;
  }
}

KEPT void take_ledger(void) {
  is_wanted = 1;
  pthread_mutex_lock(&ledger);
  pthread_mutex_unlock(&ledger);
  is_wanted = 0;
}

static int first_thread_sleeps(void) {
  char text[512] = "";
  const int file = open("/proc/self/stat", O_RDONLY);
  if (read(file, text, sizeof text - 1) < 0) exit(1);
  close(file);
  return strstr(text, ") S ") != NULL;
}

KEPT void* hold_ledger(void* unused) {
  pthread_mutex_lock(&ledger);
  sem_post(&is_held);
  while (!is_wanted || !first_thread_sleeps()) usleep(200);
  usleep(amount_ms * 1000);
  pthread_mutex_unlock(&ledger);
  return unused;
}

KEPT void blink(void) {
  usleep(10);
  NO_TAIL_CALL();
}

KEPT void serve(enum Kind kind) {
  const long long start = now(CLOCK_MONOTONIC);
  if (kind == QUICK) blink();
  if (kind == SLEEP) doze(amount_ms * 1000);
  if (kind == SPIN) crunch();
  if (kind == LOCK) take_ledger();
  sums[kind].inside += now(CLOCK_MONOTONIC) - start;
}

static inline __attribute__((always_inline)) void request(enum Kind kind) {
  const long long start = now(CLOCK_MONOTONIC);
  serve(kind);
  sums[kind].around += now(CLOCK_MONOTONIC) - start;
  ++sums[kind].calls;
}

KEPT void from_web(enum Kind kind) { request(kind); }
KEPT void from_batch(enum Kind kind) { request(kind); }

KEPT void between_calls(void) {
  usleep(amount_ms * 1000);
  NO_TAIL_CALL();
}

KEPT void mixed(void) {
  for (int round = 0; round < 2; ++round) {
    for (int turn = 0; turn < 100; ++turn) from_web(QUICK);
    from_web(SLEEP);
    between_calls();
    from_batch(SPIN);
    pthread_t holder;
    pthread_create(&holder, NULL, hold_ledger, NULL);
    sem_wait(&is_held);
    from_batch(LOCK);
    pthread_join(holder, NULL);
  }
  for (int kind = 0; kind < KINDS; ++kind)
    printf("%s %lld %lld %lld\n", kind_names[kind], sums[kind].calls, sums[kind].inside, sums[kind].around);
  fflush(stdout);
}

KEPT void descend(int depth) {
  depth == 1 ? doze(amount_ms * 1000) : descend(depth - 1);
  NO_TAIL_CALL();
}

KEPT void forward(long ms) { doze(ms * 1000); }

KEPT void shapes(void) {
  descend(4);
  forward(amount_ms);
  NO_TAIL_CALL();
}

int main(int count, char** words) {
  if (count != 3) return 2;
  amount_ms = atol(words[2]);
  sem_init(&is_held, 0, 0);
  if (strcmp(words[1], "mixed") == 0) mixed();
  if (strcmp(words[1], "shapes") == 0) shapes();
  if (strcmp(words[1], "waiting") == 0) {
    puts("ready");
    fflush(stdout);
    for (char byte; read(0, &byte, 1) == 1;) mixed();
  }
  return 0;
}
