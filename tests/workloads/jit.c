// A JIT that does as it is told. Its code has slots of 256 bytes, in a mapping that is the same in every run.
// Usage: jit STEP...
//
//   map SLOT NAME     adds a line to /tmp/perf-PID.map
//   load SLOT NAME    logs the slot in ./jit-PID.dump, as line 10 + SLOT of NAME.src
//   move FROM TO      logs that the code last loaded at FROM is now at TO
//   run SLOT MS       spends that much CPU time in the slot
//   sh COMMAND        runs it, with the map's path in $MAP
//   fork              the child takes the steps up to "exit", and the parent waits for it and takes the rest
//   protect           calls mprotect on the code, which announces it again
//   memfd             maps the code anew, from a memfd
//   tsc               says that the dump's times are the CPU's counter
//   wait FILE         until it exists, for at most half a minute
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { kSlot = 256, kSlots = 16, kAccess = PROT_READ | PROT_WRITE | PROT_EXEC };

// Counts its argument down to 0.
#if defined(__x86_64__)
static const uint8_t kLoop[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#elif defined(__aarch64__)
static const uint32_t kLoop[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#endif

static char* const code = (char*)0x2000000000;
static FILE* dump;
static uint64_t dump_flags, loads, index_at[kSlots];

static void check(int good, const char* what) {
  if (good) return;
  perror(what);
  exit(1);
}

static uint64_t now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static uint64_t address(int slot) { return (uint64_t)(code + slot * kSlot); }

static void make_code(int flags, int fd) {
  check(mmap(code, kSlot * kSlots, kAccess, flags | MAP_FIXED, fd, 0) == code, "mmap");
  for (int slot = 0; slot < kSlots; ++slot) memcpy(code + slot * kSlot, kLoop, sizeof kLoop);
  __builtin___clear_cache(code, code + kSlot * kSlots);
}

static void put32(uint32_t value) { fwrite(&value, 4, 1, dump); }
static void put64(uint64_t value) { fwrite(&value, 8, 1, dump); }

static void begin_record(uint32_t type, size_t body_size) {
  if (dump == NULL) {
    char path[64];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    dump = fopen(path, "w+");
    check(dump != NULL && mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) != MAP_FAILED, path);
    const uint32_t header[] = {0x4A695444, 1, 40, 0, 0, getpid()};
    fwrite(header, sizeof header, 1, dump);
    put64(now(CLOCK_MONOTONIC));
    put64(dump_flags);
  }
  put32(type);
  put32(16 + body_size);
  put64(now(CLOCK_MONOTONIC));
}

static void load(int slot, const char* name) {
  begin_record(2, 32 + strlen(name) + sizeof ".src");
  put64(address(slot));
  put64(1);
  put64(address(slot));
  put64(10 + slot);
  fprintf(dump, "%s.src%c", name, 0);

  begin_record(0, 40 + strlen(name) + 1 + kSlot);
  put32(getpid());
  put32(getpid());
  const uint64_t fields[] = {address(slot), address(slot), kSlot, index_at[slot] = ++loads};
  fwrite(fields, sizeof fields, 1, dump);
  fprintf(dump, "%s%c", name, 0);
  fwrite(code + slot * kSlot, kSlot, 1, dump);
}

static void move(int from, int to) {
  begin_record(1, 48);
  put32(getpid());
  put32(getpid());
  const uint64_t fields[] = {address(to), address(from), address(to), kSlot, index_at[to] = index_at[from]};
  fwrite(fields, sizeof fields, 1, dump);
}

static void run(int slot, uint64_t ms) {
  const uint64_t end = now(CLOCK_THREAD_CPUTIME_ID) + ms * 1000000;
  while (now(CLOCK_THREAD_CPUTIME_ID) < end) ((void (*)(uint64_t))address(slot))(1000000);
}

static char** take_step(char** words) {
  const char* step = *words++;
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  if (strcmp(step, "map") == 0) {
    FILE* map = fopen(path, "a");
    check(map != NULL, path);
    fprintf(map, "%lx %x %s\n", address(atoi(words[0])), kSlot, words[1]);
    fclose(map);
    return words + 2;
  }
  if (strcmp(step, "load") == 0) return load(atoi(words[0]), words[1]), words + 2;
  if (strcmp(step, "move") == 0) return move(atoi(words[0]), atoi(words[1])), words + 2;
  if (strcmp(step, "run") == 0) return run(atoi(words[0]), atoi(words[1])), words + 2;
  if (strcmp(step, "sh") == 0) {
    setenv("MAP", path, 1);
    check(system(*words) == 0, *words);
    return words + 1;
  }
  if (strcmp(step, "wait") == 0) {
    for (int tries = 0; access(*words, F_OK) != 0; usleep(5000)) check(++tries < 6000, *words);
    return words + 1;
  }
  if (strcmp(step, "fork") == 0) {
    if (fork() == 0) {
      dump = NULL;
    } else {
      wait(NULL);
      while (strcmp(*words++, "exit") != 0) continue;
    }
  } else if (strcmp(step, "protect") == 0) {
    check(mprotect(code, kSlot * kSlots, PROT_READ | PROT_EXEC) == 0, "mprotect");
  } else if (strcmp(step, "memfd") == 0) {
    const int fd = memfd_create("doublemapper", 0);
    check(ftruncate(fd, kSlot * kSlots) == 0, "memfd");
    make_code(MAP_SHARED, fd);
  } else if (strcmp(step, "tsc") == 0) {
    dump_flags = 1;
  } else {
    exit(strcmp(step, "exit") == 0 ? 0 : 2);
  }
  return words;
}

int main(int count, char** words) {
  (void)count;
  make_code(MAP_PRIVATE | MAP_ANONYMOUS, -1);
  for (++words; *words != NULL; fflush(NULL)) words = take_step(words);
  return 0;
}
