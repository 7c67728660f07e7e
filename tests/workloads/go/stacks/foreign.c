#include "_cgo_export.h"

static volatile long c_sink;

__attribute__((noinline)) void c_leaf(long count) {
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
