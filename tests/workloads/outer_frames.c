// Stacks whose outer frames are hard to reach, for 32 and 64 bits. Usage: outer_frames CASE...
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, noipa))
#define NO_TAIL_CALL __asm__ volatile("")
#define FOR_A_WHILE for (const clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 25;)

KEEP void leaf(void) {
  for (volatile int i = 0; i < 300000; ++i) continue;
}

// NOLINTNEXTLINE(bugprone-signal-handler): the signal comes only from raise()
KEEP void work(void) { FOR_A_WHILE leaf(); }

KEEP void big(void) {
  char room[100000];
  memset(room, 1, sizeof room);
  work();
  __asm__ volatile("" : : "r"(room) : "memory");
}

KEEP void* in_thread(void* is_big) {
  is_big ? big() : work();
  return 0;
}

KEEP void at_exit(void) {
  big();
  NO_TAIL_CALL;
}

KEEP void handler(int number) {
  work();
  NO_TAIL_CALL;
}

KEEP void system_calls(void) { FOR_A_WHILE for (int i = 0; i < 1000; ++i) getppid(); }

KEEP void in_context(void) {
  work();
  NO_TAIL_CALL;
}

KEEP void on_own_stack(void) {
  static ucontext_t fiber, back;
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = malloc(1 << 20), .ss_size = 1 << 16};
  fiber.uc_link = &back;
  makecontext(&fiber, in_context, 0);
  swapcontext(&back, &fiber);
}

int main(int count, char** cases) {
  for (int index = 1; index < count; ++index) {
#define IS(text) (strcmp(cases[index], text) == 0)
    pthread_t thread;
    if (IS("plain")) work();
    if (IS("big")) big();
    if (IS("system_calls")) system_calls();
    if (IS("signal")) signal(SIGUSR1, handler), raise(SIGUSR1);
    if (IS("rt_signal")) {
      sigaction(SIGUSR2, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_SIGINFO}, 0);
      raise(SIGUSR2);
    }
    if (IS("context")) on_own_stack();
    if (IS("at_exit")) atexit(at_exit);
    if (IS("thread") || IS("big_thread")) {
      pthread_create(&thread, 0, in_thread, IS("thread") ? 0 : &thread);
      pthread_join(thread, 0);
    }
  }
}
