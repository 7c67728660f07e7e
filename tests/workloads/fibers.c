// Stacks that start in the ways that coroutine libraries start them, and stacks that only look so. x86-64 only.
// Usage: fibers CASE...
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, noipa, used))
#define NO_TAIL_CALL __asm__ volatile("")

enum { kStackSize = 256 << 10, kPage = 4096 };

KEEP void leaf(void) {
  for (volatile int i = 0; i < 300000; ++i) continue;
}

KEEP void work(void) {
  for (const clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 40;) leaf();
  _exit(0);
}

KEEP void descend(int depth) {
  volatile char room[1000];
  room[0] = 0;
  depth == 0 ? work() : descend(depth - 1);
  room[1] = room[0];
}

#define ENTRY(name, call)     \
  KEEP void in_##name(void) { \
    call;                     \
    NO_TAIL_CALL;             \
  }
ENTRY(zero, work())
ENTRY(function, work())
ENTRY(fcontext, work())
ENTRY(junk, work())
ENTRY(called, work())
ENTRY(linked, work())
ENTRY(edge, work())
ENTRY(context, work())
ENTRY(deep, descend(60))

KEEP void must_not_return(void) { abort(); }

// Each takes the new stack pointer, the function, and the frame pointer.
void jump_on(void*, void (*)(void), uintptr_t), call_on(void*, void (*)(void), uintptr_t),
    link_on(void*, void (*)(void), uintptr_t), fcontext_exit(void), with_wrong_table(void (*)(void)),
    with_no_table(void (*)(void));
__asm__(
    ".text\n"
    "jump_on: mov %rdi, %rsp; mov %rdx, %rbp; jmp *%rsi\n"
    ".type call_on, @function\n"
    "call_on: mov %rdi, %rsp; mov %rdx, %rbp; call *%rsi; ud2\n"
    ".size call_on, . - call_on\n"
    ".type link_on, @function\n"
    "link_on: .cfi_startproc; mov %rsp, %rbx; .cfi_def_cfa_register rbx\n"
    "  mov %rdi, %rsp; mov %rdx, %rbp; call *%rsi; int3; .cfi_endproc\n"
    ".size link_on, . - link_on\n"
    ".type make_fcontext, @function\n"
    "make_fcontext: .fill 8, 1, 0x90\n"
    "fcontext_exit: xor %rdi, %rdi; call _exit@PLT; hlt\n"
    ".size make_fcontext, . - make_fcontext\n"
    ".type with_wrong_table, @function\n"
    "with_wrong_table: .cfi_startproc; push $0; .cfi_adjust_cfa_offset 8; push $0; push $0\n"
    "  xor %ebp, %ebp; call *%rdi; ud2; .cfi_endproc\n"
    ".size with_wrong_table, . - with_wrong_table\n"
    ".type with_no_table, @function\n"
    "with_no_table: pop %rax; push %rax; push $0; and $-16, %rsp; xor %ebp, %ebp; call *%rdi; ud2\n"
    ".size with_no_table, . - with_no_table\n");

ENTRY(wrong_table, work())
ENTRY(no_table, work())

KEEP void in_overwritten(void) {
  ((void* volatile*)__builtin_frame_address(0))[0] = 0;
  ((void* volatile*)__builtin_frame_address(0))[1] = 0;
  work();
  NO_TAIL_CALL;
}

KEEP void run(const char* name) {
  char* const memory = mmap(0, kStackSize + kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(memory, 0, kStackSize);
  mprotect(memory + kStackSize, kPage, PROT_NONE);
  uintptr_t* const end = (uintptr_t*)(memory + kStackSize);
  uintptr_t* const slot = end - 513;
#define IS(text) (strcmp(name, text) == 0)
  if (IS("zero")) jump_on(slot, in_zero, 1);
  if (IS("deep")) jump_on(slot, in_deep, 0);
  if (IS("function")) *slot = (uintptr_t)must_not_return, jump_on(slot, in_function, 1);
  if (IS("fcontext")) *slot = (uintptr_t)fcontext_exit, jump_on(slot, in_fcontext, *slot);
  if (IS("junk")) *slot = 0xdeaddeaddeaddead, jump_on(slot, in_junk, 0);
  if (IS("called")) call_on(slot + 1, in_called, 0);
  if (IS("linked")) link_on(slot + 1, in_linked, 0);
  if (IS("edge")) call_on(end, in_edge, 0);
  if (IS("context")) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = memory, .ss_size = kStackSize};
    makecontext(&context, in_context, 0);
    setcontext(&context);
  }
  if (IS("wrong_table")) with_wrong_table(in_wrong_table);
  if (IS("no_table")) with_no_table(in_no_table);
  if (IS("overwritten")) in_overwritten();
  abort();
}

int main(int count, char** cases) {
  for (int index = 1, status = 0; index < count; ++index) {
    if (fork() == 0) run(cases[index]);
    if (wait(&status) < 0 || status != 0) return 1;
  }
}
