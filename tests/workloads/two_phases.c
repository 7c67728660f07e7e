// Spins on a shallow stack of frame pointers until SIGUSR1 comes, then on a deep one that has none until it comes
// again. Prints its pid at the start, and at the end the milliseconds of CPU time that it took.
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;
static volatile sig_atomic_t signals;

static void count_signal(int number) { signals += number == SIGUSR1; }

__attribute__((noipa)) static void spin(int until_signals) {
  while (signals < until_signals) sink++;
}

__attribute__((noipa, optimize("omit-frame-pointer"))) static void descend(int depth) {
  volatile char room[1000];
  room[depth] = 1;
  if (depth == 0) {
    spin(2);
  } else {
    descend(depth - 1);
  }
  sink += (unsigned long)room[depth];
}

int main(void) {
  signal(SIGUSR1, count_signal);
  printf("%d\n", getpid());
  fflush(stdout);
  spin(1);
  descend(10);
  printf("%ld\n", clock() / (CLOCKS_PER_SEC / 1000));
  return 0;
}
