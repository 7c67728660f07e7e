// Crashes, and then waits for ever in its handler, which is on an alternate stack.
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static void on_crash(int number) { pause(); }

static void crash(void) { *(volatile int*)NULL = 1; }

static void serve(void) { crash(); }

int main(void) {
  const stack_t stack = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
  const struct sigaction action = {.sa_handler = on_crash, .sa_flags = SA_ONSTACK};
  if (sigaltstack(&stack, NULL) != 0 || sigaction(SIGSEGV, &action, NULL) != 0) return 1;
  serve();
  return 0;
}
