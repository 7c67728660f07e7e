// Threads that wait for ever, each in a frame that two registers cannot unwind. It prints "ready" once all have
// started.
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold;
static volatile size_t varying = 200;

FRAME static void name_and_pause(const char* name) {
  char* buffer = alloca(varying);
  pthread_setname_np(pthread_self(), name);
  pause();
  KEEP(buffer);
}

FRAME static void take_both(const char* name, pthread_mutex_t* held, pthread_mutex_t* wanted) {
  char buffer[varying];
  pthread_mutex_lock(held);
  pthread_barrier_wait(&both_hold);
  pthread_setname_np(pthread_self(), name);
  pthread_mutex_lock(wanted);
  KEEP(buffer);
}

FRAME static void* forwards(void* unused) {
  take_both("forwards", &first, &second);
  return unused;
}

FRAME static void* backwards(void* unused) {
  take_both("backwards", &second, &first);
  return unused;
}

FRAME static void descend(int depth) {
  char buffer[4000];
  depth > 1 ? descend(depth - 1) : name_and_pause("deep");
  KEEP(buffer);
}

FRAME static void* deep(void* unused) {
  descend(300);
  return unused;
}

FRAME static void on_signal(int number) {
  name_and_pause("handling");
  KEEP(number);
}

FRAME static void* handling(void* unused) {
  const struct sigaction action = {.sa_handler = on_signal};
  sigaction(SIGUSR1, &action, NULL);
  raise(SIGUSR1);
  return unused;
}

int main(void) {
  void* (*const bodies[])(void*) = {forwards, backwards, deep, handling};
  pthread_barrier_init(&both_hold, NULL, 2);
  for (size_t index = 0; index < sizeof bodies / sizeof *bodies; ++index) {
    pthread_t thread;
    pthread_create(&thread, NULL, bodies[index], NULL);
  }
  puts("ready");
  fflush(stdout);
  name_and_pause("main");
}
