// Waits below a frame as large as libuv's, with no frame pointer for the kernel to follow if it is built without.
#include <poll.h>

__attribute__((noinline)) int wait_for_events(void) {
  volatile char events[16 << 10];
  // The kernel's copy stops at a page that has never been touched.
  for (unsigned index = 0; index < sizeof events; index += 1024) events[index] = 0;
  return poll(0, 0, 5) + events[0];
}

int main(void) {
  int failed = 0;
  for (int turn = 0; turn < 10; ++turn) failed |= wait_for_events();
  return failed;
}
