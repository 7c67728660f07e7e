// For LD_PRELOAD: the wall clock is an hour slow for as long as a file called "shifted" exists.
#include <linux/time.h>
#include <sys/syscall.h>
#include <unistd.h>

int clock_gettime(int clock, struct timespec* time) {
  const int status = (int)syscall(SYS_clock_gettime, clock, time);
  if (status == 0 && clock == CLOCK_REALTIME && syscall(SYS_faccessat, -100, "shifted", F_OK) == 0)
    time->tv_sec -= 3600;
  return status;
}
