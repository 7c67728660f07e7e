// Executes a known number of aarch64 instructions, for tests of a PMU.
// Usage: arm64_loop INSTRUCTIONS
#include <stdlib.h>

// Its frame is described by an expression, so only libunwind can leave it.
void count_down(unsigned long rounds);
__asm__(
    ".text\n"
    ".type count_down, %function\n"
    "count_down:\n"
    "  .cfi_startproc\n"
    "  stp x29, x30, [sp, -16]!\n"
    "  .cfi_escape 0x0f, 4, 0x8f, 8, 0x38, 0x22\n"  // the CFA is (sp + 8) + 8
    "  .cfi_offset x29, -16\n"
    "  .cfi_offset x30, -8\n"
    "  mov x29, 1\n"
    "  mov x30, 1\n"
    "1:subs x0, x0, 1\n"
    "  b.ne 1b\n"
    "  ldp x29, x30, [sp], 16\n"
    "  .cfi_def_cfa sp, 0\n"
    "  .cfi_restore x29\n"
    "  .cfi_restore x30\n"
    "  ret\n"
    "  .cfi_endproc\n"
    ".size count_down, . - count_down\n");

int main(int argc, char** argv) {
  const unsigned long rounds = argc == 2 ? strtoul(argv[1], NULL, 10) / 2 : 0;
  if (rounds == 0) return 2;
  count_down(rounds);
  return 0;
}
