// exec_chain OTHER COUNT: this program and OTHER execute each other COUNT times.
// Built at a fixed address with -DPADDED, it has code that never runs where the plain build calls execve.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef PADDED
__attribute__((used)) void never_runs(void) { __asm__(".rept 400000\nnop\n.endr"); }
#endif

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const int left = atoi(argv[2]);
  if (left == 0) return 0;
  char count[16];
  snprintf(count, sizeof count, "%d", left - 1);
  execl(argv[1], argv[1], argv[0], count, NULL);
  return 1;
}
