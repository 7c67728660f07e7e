#include <unistd.h>

void calledBack(void);

void hang(void) {
  // Optimised C may keep anything in the frame pointer's register.
  __asm__ volatile("mov $1, %%ebp" : : : "rbp");
  for (;;) pause();
}

void call_back(void) { calledBack(); }
