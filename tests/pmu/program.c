// Two threads with every kind of branch, for the stepper. Tests know how often each function is called.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline))
#define TOGGLE_STEPPING() __asm__ volatile("int3" ::: "memory")

int library_fold(int (*callback)(int), int count);

static volatile int sink;
static jmp_buf escape;

FUNCTION int fibonacci(int n) {
  ++sink;
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

// Deeper than the 64 calls whose returns the processor can compress.
FUNCTION int descend(int depth) { return depth == 0 ? sink : descend(depth - 1) + sink; }

FUNCTION int twice(int n) { return 2 * n + sink; }
FUNCTION int square(int n) { return n * n + sink; }
FUNCTION int negate(int n) { return sink - n; }
static int (*volatile operations[])(int) = {twice, square, negate};

FUNCTION void dispatch(int count) {
  for (int index = 0; index < count; ++index) sink = operations[index % 3](index) & 1;
}

FUNCTION void fall(int depth) {
  if (depth > 0) fall(depth - 1);
  if (depth == 0) longjmp(escape, 1);
  ++sink;
}

FUNCTION void jump_out(void) {
  if (setjmp(escape) == 0) fall(5);
}

// PTWRITE of %rdi, which the stepper carries out, as few processors can.
FUNCTION void annotate(long value) { __asm__ volatile(".byte 0xf3, 0x48, 0x0f, 0xae, 0xe7" : : "D"(value)); }

FUNCTION void first_work(void) {
  for (int round = 0; round < 3; ++round) {
    sink = fibonacci(9);
    dispatch(60);
    jump_out();
    sink = getppid();
    annotate(0x1234500 + round);
    sink = library_fold(twice, 20);
  }
  sink = descend(80);
}

FUNCTION void second_work(void) {
  for (int round = 0; round < 4; ++round) {
    sink = library_fold(square, 50);
    sink = getppid();
    sink = fibonacci(8);
  }
}

static void* second_thread(void* argument) {
  TOGGLE_STEPPING();
  second_work();
  TOGGLE_STEPPING();
  return argument;
}

// Without the stepper, an int3 does nothing, and neither does a PTWRITE that the processor lacks.
static void carry_on(int signal_number, siginfo_t* info, void* context) {
  (void)info;
  if (signal_number == SIGILL) ((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP] += 5;
}

int main(void) {
  const struct sigaction action = {.sa_sigaction = carry_on, .sa_flags = SA_SIGINFO};
  sigaction(SIGTRAP, &action, NULL);
  sigaction(SIGILL, &action, NULL);
  TOGGLE_STEPPING();
  first_work();
  TOGGLE_STEPPING();
  pthread_t thread;
  return pthread_create(&thread, NULL, second_thread, NULL) || pthread_join(thread, NULL);
}
