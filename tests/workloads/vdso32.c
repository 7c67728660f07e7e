// A 32-bit x86 process that makes system calls through its vdso. Built with -m32 -nostdlib -static, so it needs no
// 32-bit libraries.
#ifndef CALLS
#define CALLS 1000000
#endif
enum { kAtSysinfo = 32, kExit = 1, kGetppid = 64 };

__attribute__((used)) static void run(unsigned long* stack) {
  unsigned long* word = stack + stack[0] + 2;
  while (*word++ != 0) continue;
  while (word[0] != 0 && word[0] != kAtSysinfo) word += 2;
  for (long i = 0; word[0] != 0 && i < CALLS; ++i) {
    long number = kGetppid;
    __asm__ volatile("call *%1" : "+a"(number) : "S"(word[1]) : "memory");
  }
  __asm__ volatile("int $0x80" : : "a"(kExit), "b"(word[0] == 0));
}

__asm__(".globl _start\n_start:\n  push %esp\n  call run");
