// Waits whose locks, holders and wakers are known. Each holder lets go only once its waiters are asleep.
// The asm statements keep calls from being tail calls, which would leave no frame.
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noipa))
#define KEEP_FRAME() __asm__ volatile("")

pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t convoy_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
  char rows[64];
  pthread_mutex_t lock;
} table = {.lock = PTHREAD_MUTEX_INITIALIZER};
static pthread_mutex_t ready_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ready = PTHREAD_COND_INITIALIZER;

struct waiter {
  void (*wait)(void*);
  void* on;
  pthread_t thread;
  atomic_int tid;
};

static void* run_waiter(void* argument) {
  struct waiter* waiter = argument;
  prctl(PR_SET_NAME, "waiter");
  waiter->tid = gettid();
  waiter->wait(waiter->on);
  return NULL;
}

static void until_asleep_in(int tid, const char* kernel_function) {
  char path[64], where[128] = "";
  snprintf(path, sizeof path, "/proc/%d/wchan", tid);
  while (!strstr(where, kernel_function)) {
    usleep(200);
    int file = open(path, O_RDONLY);
    memset(where, 0, sizeof where);
    if (read(file, where, sizeof where - 1) < 0) abort();
    close(file);
  }
}

static void start(struct waiter* waiter) {
  pthread_create(&waiter->thread, NULL, run_waiter, waiter);
  while (!waiter->tid) usleep(200);
  until_asleep_in(waiter->tid, "futex");
}

#define WAITER(name)            \
  NAMED void name(void* lock) { \
    pthread_mutex_lock(lock);   \
    pthread_mutex_unlock(lock); \
    KEEP_FRAME();               \
  }
WAITER(look_up_price)
WAITER(find_row)
WAITER(touch_session)
WAITER(pass_through)

#define HOLDER(name)                                                                       \
  NAMED void name(pthread_mutex_t* lock, void (*wait)(void*), int count, int ms) {         \
    struct waiter waiters[3] = {{wait, lock}, {wait, lock}, {wait, lock}};                 \
    pthread_mutex_lock(lock);                                                              \
    for (int index = 0; index < count; ++index) start(&waiters[index]);                    \
    usleep(1000 * ms);                                                                     \
    pthread_mutex_unlock(lock);                                                            \
    for (int index = 0; index < count; ++index) pthread_join(waiters[index].thread, NULL); \
  }
HOLDER(refresh_cache)
HOLDER(rebuild_table)
HOLDER(expire_session)
HOLDER(hold_up_convoy)

NAMED void expect_news(void* unused) {
  pthread_mutex_lock(&ready_lock);
  pthread_cond_wait(&ready, &ready_lock);
  pthread_mutex_unlock(&ready_lock);
  KEEP_FRAME();
}

NAMED void announce_news(void) {
  struct waiter waiter = {expect_news};
  start(&waiter);
  pthread_cond_signal(&ready);
  pthread_join(waiter.thread, NULL);
}

NAMED void expect_byte(int file) {
  char byte;
  if (read(file, &byte, 1) != 1) abort();
}

NAMED void feed_child(void) {
  int ends[2];
  if (pipe(ends) != 0) abort();
  int child = fork();
  if (child == 0) {
    expect_byte(ends[0]);
    _exit(0);
  }
  until_asleep_in(child, "pipe");
  if (write(ends[1], "x", 1) != 1) abort();
  waitpid(child, NULL, 0);
}

static atomic_int napped;

NAMED void* take_naps(void* unused) {
  for (int nap = 0; nap < 5; ++nap) usleep(5000);
  napped = 1;
  return NULL;
}

// On one CPU, the timers interrupt this.
NAMED void innocent_spin(void) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  pthread_t napper;
  pthread_create(&napper, NULL, take_naps, NULL);
  while (!napped) continue;
  pthread_join(napper, NULL);
}

// It holds cache_lock, with a thread waiting, until a byte comes.
NAMED void hang(void) {
  struct waiter waiter = {look_up_price, &cache_lock};
  pthread_mutex_lock(&cache_lock);
  start(&waiter);
  puts("ready");
  fflush(stdout);
  expect_byte(0);
  pthread_mutex_unlock(&cache_lock);
  pthread_join(waiter.thread, NULL);
}

int main(int argc, char** argv) {
  if (argc > 1) {
    hang();
    return 0;
  }
  pthread_mutex_t* session_lock = calloc(1, sizeof *session_lock);
  printf("%p\n", (void*)session_lock);
  fflush(stdout);
  for (int round = 0; round < 3; ++round) refresh_cache(&cache_lock, look_up_price, 1, round == 1 ? 60 : 20);
  for (int round = 0; round < 5; ++round) rebuild_table(&table.lock, find_row, 1, 4);
  expire_session(session_lock, touch_session, 1, 10);
  hold_up_convoy(&convoy_lock, pass_through, 3, 30);
  announce_news();
  feed_child();
  innocent_spin();
  return 0;
}
