// Spends its time all over the C library: in the main thread, in another, and in a signal handler.
#include <pthread.h>
#include <regex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define APART __attribute__((noinline))

static volatile long sink;

APART void prints(void) {
  char text[64];
  for (int index = 0; index < 300; ++index) {
    double number = 0;
    // NOLINTBEGIN(bugprone-signal-handler): the signal comes only from the thread itself
    snprintf(text, sizeof text, "%f %d %s", index * .37, index, "text");
    sink += sscanf(text, "%lf", &number);
    // NOLINTEND(bugprone-signal-handler)
  }
}

APART void allocates(void) {
  void* volatile blocks[500];
  for (int index = 0; index < 500; ++index) blocks[index] = calloc(1, index * 7 % 900 + 1);
  for (int index = 0; index < 500; ++index) free(realloc(blocks[index], index + 1));
}

static int compare(const void* a, const void* b) { return *(const int*)a - *(const int*)b; }

APART void sorts(void) {
  int numbers[1000];
  for (int index = 0; index < 1000; ++index) numbers[index] = index * 7919 % 1009;
  qsort(numbers, 1000, sizeof *numbers, compare);
  sink += numbers[0];
}

APART void matches(void) {
  regex_t pattern;
  if (regcomp(&pattern, "([a-z]+[0-9]*|x{2,5})+@(one|two)\\.[a-z]{2,3}$", REG_EXTENDED) != 0) abort();
  regmatch_t groups[3];
  for (int index = 0; index < 20; ++index) sink += regexec(&pattern, "write to some12body@two.org", 3, groups, 0);
  regfree(&pattern);
}

APART void asks_kernel(void) {
  for (int index = 0; index < 50; ++index) {
    struct stat status;
    FILE* file = fopen("/dev/zero", "r");
    sink += fgetc(file) + stat("/", &status);
    fclose(file);
  }
}

// It runs only within raise, so it may call anything.
static void handler(int number) {
  prints();
  sink += number;
}

APART void* work(void* unused) {
  while (clock() < CLOCKS_PER_SEC / 2) {
    prints();
    allocates();
    sorts();
    matches();
    asks_kernel();
    raise(SIGUSR1);
  }
  return unused;
}

int main(void) {
  pthread_t thread;
  if (signal(SIGUSR1, handler) == SIG_ERR || pthread_create(&thread, NULL, work, NULL) != 0) return 1;
  work(NULL);
  return pthread_join(thread, NULL);
}
