// Threads that block for good, each for a purpose that only its functions' names tell.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noclone))
#define NO_TAIL_CALL() __asm__ volatile("")

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

KEPT void WaitLatch(void) {
  struct epoll_event event;
  for (const int set = epoll_create1(0);;) epoll_wait(set, &event, 1, -1);
}

KEPT void LockAcquire(void) {
  WaitLatch();
  NO_TAIL_CALL();
}

KEPT void cond_wait(void) {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t never = PTHREAD_COND_INITIALIZER;
  for (pthread_mutex_lock(&mutex);;) pthread_cond_wait(&never, &mutex);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define THREAD(function, name, call)          \
  KEPT void* function(void* unused) {         \
    pthread_setname_np(pthread_self(), name); \
    call;                                     \
    NO_TAIL_CALL();                           \
    return unused;                            \
  }
// NOLINTEND(bugprone-macro-parentheses)

static int ends[2];
static char byte;

THREAD(update_row, "writer", LockAcquire())
THREAD(event_loop, "looper", WaitLatch())
THREAD(pool_worker, "pooled", cond_wait())
THREAD(stuck_worker, "stuck", pthread_mutex_lock(&held))
THREAD(ask_server, "asker", recv(ends[0], &byte, 1, 0))
THREAD(wait_for_reply, "caller", cond_wait())

int main(void) {
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) return 1;
  pthread_mutex_lock(&held);
  void* (*const bodies[])(void*) = {update_row,  update_row,   event_loop, pool_worker,
                                    pool_worker, stuck_worker, ask_server, wait_for_reply};
  pthread_t thread;
  for (size_t index = 0; index < sizeof bodies / sizeof *bodies; ++index)
    pthread_create(&thread, NULL, bodies[index], NULL);
  pthread_join(thread, NULL);
  return 0;
}
