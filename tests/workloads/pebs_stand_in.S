// Stands in for the program of the corpus's PEBS recording, which is not to be had. The recording's stacks show how
// its hot function uses the stack, and this does the same at the same offsets in the file. It is never run.
  .text
  .p2align 16
  .org 0x8b50
  .type fib, @function
fib:
  .cfi_startproc
  .org 0x8b5a, 0x90
  push %r14
  .cfi_adjust_cfa_offset 8
  push %rbx
  .cfi_adjust_cfa_offset 8
  push %rax
  .cfi_adjust_cfa_offset 8
  .org 0x8b76, 0x90
  call fib
  .org 0x8b8c, 0x90
  add $8, %rsp
  .cfi_adjust_cfa_offset -8
  pop %rbx
  .cfi_adjust_cfa_offset -8
  pop %r14
  .cfi_adjust_cfa_offset -8
  ret
  .cfi_endproc
  .size fib, . - fib

  .org 0x8bb6, 0x90
  .type root, @function
root:
  .cfi_startproc
  .cfi_undefined rip
  call fib
  .cfi_endproc
  .size root, . - root
