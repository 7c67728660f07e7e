// Code that is not where its file says. It prints a line once the code is in place, and then spins.
//   moved_code MILLISECONDS anonymous|writable|late|memfd|mremap   moves its own text segment in that way
//   moved_code MILLISECONDS reuse LIBRARY                          generates code where a library's was
//   moved_code MILLISECONDS members ARCHIVE OFFSET...              maps libraries from inside a file, and calls each
// With -DLIBRARY=name it is such a library, which needs no relocation. Its entry point is `enter`.
#ifdef LIBRARY

__attribute__((noinline)) static void LIBRARY(void) {
  for (volatile int i = 0; i < 1000000; i++) {
  }
}

void enter(void) {
  LIBRARY();
  __asm__ volatile("");
}

#else

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

typedef void (*Function)(void);
enum { kPrivate = MAP_PRIVATE | MAP_ANONYMOUS, kWritable = PROT_READ | PROT_WRITE, kCode = PROT_READ | PROT_EXEC };

static uintptr_t page_of(uintptr_t address) { return address & -(uintptr_t)getpagesize(); }

__attribute__((noinline)) void leaf(void) {
  for (volatile int i = 0; i < 1000000; i++) {
  }
}

__attribute__((noinline)) void middle(void) {
  leaf();
  __asm__ volatile("");
}

struct Calls {
  void* (*map)(void*, size_t, int, int, int, off_t);
  int (*sleep)(useconds_t);
  void* (*copy)(void*, const void*, size_t);
  int (*protect)(void*, size_t, int);
};

// It runs from the copy, as the original is gone meanwhile.
__attribute__((noinline)) static void replace(const struct Calls* calls, char* text, char* copy, size_t size, int first,
                                              int last, useconds_t pause) {
  calls->map(text, size, first, kPrivate | MAP_FIXED, -1, 0);
  calls->sleep(pause);
  calls->copy(text, copy, size);
  if (last != first) calls->protect(text, size, last);
}

static void move_text(const char* how) {
  extern char _init[], etext[];
  char* const text = (char*)page_of((uintptr_t)_init);
  const size_t size = page_of((uintptr_t)etext + getpagesize() - 1) - (uintptr_t)text;
  char* const copy = mmap(NULL, size, kWritable, kPrivate, -1, 0);
  memcpy(copy, text, size);
  mprotect(copy, size, kCode);
  if (!strcmp(how, "mremap")) {
    mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, text);
  } else if (!strcmp(how, "memfd")) {
    const int fd = memfd_create("text", 0);
    if (write(fd, text, size) < 0) exit(1);
    if (mmap(text, size, kCode, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) exit(1);
  } else {
    const struct Calls calls = {mmap, usleep, memcpy, mprotect};
    __typeof__(&replace) copied = (__typeof__(&replace))(copy + ((char*)replace - text));
    const int late = !strcmp(how, "late");
    const int first = strcmp(how, "anonymous") ? kWritable | kCode : kWritable;
    copied(&calls, text, copy, size, first, late ? first : kCode, 50000);
  }
}

static Function reuse(const char* path) {
  void* const library = dlopen(path, RTLD_NOW);
  char* const old = dlsym(library, "enter");
  dlclose(library);
  char* const page = (char*)page_of((uintptr_t)old);
  if (mmap(page, getpagesize(), kWritable | kCode, kPrivate | MAP_FIXED, -1, 0) == MAP_FAILED) exit(1);
#ifdef __x86_64__
  const unsigned char loop[] = {0xb9, 0, 0, 0x10, 0, 0xff, 0xc9, 0x75, 0xfc, 0xc3};
#else
  const uint32_t loop[] = {0x52a00200, 0x71000400, 0x54ffffe1, 0xd65f03c0};
#endif
  memcpy(old, loop, sizeof loop);
  __builtin___clear_cache(old, old + sizeof loop);
  mprotect(page, getpagesize(), kCode);
  return (Function)old;
}

// A damaged member is laid out as the first one is.
static Function map_member(int fd, off_t first, off_t start) {
  const Elf64_Ehdr* header = mmap(NULL, getpagesize(), PROT_READ, MAP_PRIVATE, fd, first);
  const Elf64_Phdr* segments = (const Elf64_Phdr*)((const char*)header + header->e_phoff);
  char* const base = mmap(NULL, 1 << 20, PROT_NONE, kPrivate, -1, 0);
  for (const Elf64_Phdr* segment = segments; segment < segments + header->e_phnum; segment++) {
    if (segment->p_type != PT_LOAD) continue;
    const uintptr_t address = page_of(segment->p_vaddr);
    if (mmap(base + address, segment->p_vaddr + segment->p_filesz - address,
             segment->p_flags & PF_X ? kCode : PROT_READ, MAP_PRIVATE | MAP_FIXED, fd,
             start + page_of(segment->p_offset)) == MAP_FAILED)
      exit(1);
  }
  return (Function)(base + header->e_entry);
}

int main(int count, char** words) {
  Function functions[8] = {middle};
  int used = 1;
  if (!strcmp(words[2], "members")) {
    const int fd = open(words[3], O_RDONLY);
    for (used = 0; used < count - 4; used++) functions[used] = map_member(fd, atol(words[4]), atol(words[4 + used]));
  } else if (!strcmp(words[2], "reuse")) {
    functions[0] = reuse(words[3]);
  } else {
    move_text(words[2]);
  }
  puts("ready");
  fflush(stdout);
  for (int turn = 0; clock() / 1000 < atol(words[1]); turn++) functions[turn % used]();
  return 0;
}

#endif
