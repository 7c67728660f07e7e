// An exception that passes a destructor on its way to a handler, and a call into the vdso, for the stepper.
#include <ctime>

#define FUNCTION extern "C" __attribute__((noinline))
#define TOGGLE_STEPPING() __asm__ volatile("int3" ::: "memory")

static volatile long sink;

FUNCTION void cleaned() { sink = 1; }
FUNCTION void caught() { sink = 2; }
FUNCTION void finished() { sink = std::time(nullptr); }

FUNCTION void thrower(int depth) {
  if (depth == 0) throw depth;
  if (depth > 0) thrower(depth - 1);
  sink = 3;
}

FUNCTION void cleaner() {
  struct Guard {
    ~Guard() { cleaned(); }
  } guard;
  thrower(1);
}

FUNCTION void catcher() {
  try {
    cleaner();
  } catch (int) {
    caught();
  }
}

int main() {
  // Symbols are bound at their first use, which takes many steps.
  catcher();
  finished();
  TOGGLE_STEPPING();
  catcher();
  finished();
  TOGGLE_STEPPING();
}
