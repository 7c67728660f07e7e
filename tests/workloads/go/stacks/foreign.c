void calledBack(void);  // in foreign.go

static volatile long c_sink;

__attribute__((noinline)) void c_leaf(long count) {
#if defined(__x86_64__) && defined(SPOIL_RBP)
  // As any large function does that is built without frame pointers.
  __asm__ volatile("xor %%ebp, %%ebp" ::: "rbp");
#endif
  for (long index = 0; index < count; ++index) c_sink += index;
}

long c_outer(long count) {
  c_leaf(count);
  return c_sink;
}

void c_calls_back(void) {
  calledBack();
  ++c_sink;
}
