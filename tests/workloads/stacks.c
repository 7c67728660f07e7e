// Stacks that are hard to unwind, and whose shape is known. Each named case runs in the function of that name.
// Usage: stacks CPU_SECONDS_EACH CASE...
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

static volatile unsigned long sink;
static double seconds;
static clock_t deadline;

static int has_time(void) { return clock() < deadline; }

// Never in step with the sampler.
static unsigned long unit(void) { return 100000 + (unsigned long)rand() % 100000; }

APART void leaf(unsigned long rounds) {
  for (unsigned long x = 1; rounds > 0; --rounds) {
    x = x * 6364136223846793005UL + 1;
    __asm__ volatile("" : "+r"(x));
  }
}

// Keeps the call before it from becoming a jump.
#define AFTER() (++sink)

APART void spin(void) {
  while (has_time()) leaf(unit());
}

APART void heavy(unsigned long rounds) { leaf(3 * rounds), AFTER(); }
APART void light(unsigned long rounds) { leaf(rounds), AFTER(); }
APART void two_callers(void) {
  while (has_time()) heavy(unit()), light(unit());
}

static char from[1 << 18], to[1 << 18];
static char* volatile target = to;
APART void copy_much(size_t size) {
  for (int i = 0; i < 3; ++i) memcpy(target, from, size), AFTER();
}
APART void copy_little(size_t size) { memcpy(target, from, size), AFTER(); }
APART void copies(void) {
  while (has_time()) {
    for (int i = 0; i < 20; ++i) copy_much(unit()), copy_little(unit());
  }
}

APART void nothing(void) { __asm__ volatile(""); }
APART void all_prologue(void) { nothing(), AFTER(); }
APART void prologues(void) {
  while (has_time()) {
    for (int i = 0; i < 100000; ++i) all_prologue();
  }
}

APART void read_clock(void) {
  struct timespec now;
  for (int i = 0; i < 10000; ++i) clock_gettime(CLOCK_MONOTONIC, &now);
}
APART void vdso(void) {
  while (has_time()) read_clock();
}

APART void through_plt(const char* volatile text) {
  for (int i = 0; i < 100000; ++i) sink += strlen(text);
}
APART void plt(void) {
  while (has_time()) through_plt("");
}

static volatile sig_atomic_t handled;
APART void handler(int number) { spin(), handled = number; }
APART void interrupted(int flags) {
  const struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
  sigaction(SIGUSR1, &action, NULL);
  raise(SIGUSR1), AFTER();
}
APART void in_handler(void) { interrupted(0), AFTER(); }
APART void on_other_stack(void) {
  const stack_t stack = {.ss_sp = from, .ss_size = sizeof from};
  sigaltstack(&stack, NULL);
  interrupted(SA_ONSTACK), AFTER();
}

APART __attribute__((noreturn)) void never_returns(void) { spin(), exit(0); }
APART void last_call(void) { AFTER(), never_returns(); }

APART void called_back(void) { spin(), AFTER(); }
// Two generated functions with frame pointers: the first calls the second, which calls its argument.
APART void jit(void) {
#ifdef __x86_64__
  static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xe8, 2,    0,    0,    0,   0x5d,
                                       0xc3, 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
  static const unsigned code[] = {0xa9be7bfd, 0x910003fd, 0x94000003, 0xa8c27bfd, 0xd65f03c0,
                                  0xa9be7bfd, 0x910003fd, 0xd63f0000, 0xa8c27bfd, 0xd65f03c0};
#endif
  char* memory = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(memory, code, sizeof code);
  __builtin___clear_cache(memory, memory + sizeof code);
  ((void (*)(void (*)(void)))memory)(called_back), AFTER();
}

// 100 levels are far more than a copy of the stack holds.
APART void descend(int levels) {
  volatile char room[1024];
  room[0] = 0;
  if (levels == 0) {
    leaf(unit());
  } else {
    descend(levels - 1);
  }
  sink += room[0];
}
// The two have equal frames, so descend() is at the same addresses under both. Only one is ever sampled shallow.
APART void seen_shallow(int levels) { descend(levels), AFTER(); }
APART void only_deep(int levels) { descend(levels), AFTER(); }
APART void recursion(void) {
  while (has_time()) seen_shallow(10), only_deep(100);
}

APART void* thread_main(void* unused) { return spin(), unused; }
APART void thread(void) {
  pthread_t started;
  if (pthread_create(&started, NULL, thread_main, NULL) == 0) pthread_join(started, NULL);
}

APART void coroutine(void) { spin(), AFTER(); }
APART void context(void) {
  static ucontext_t outer, inner;
  getcontext(&inner);
  inner.uc_stack = (stack_t){.ss_sp = to, .ss_size = sizeof to};
  inner.uc_link = &outer;
  makecontext(&inner, coroutine, 0);
  swapcontext(&outer, &inner);
}

#define CASE(name) \
  { #name, name }

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } cases[] = {CASE(two_callers),    CASE(copies),    CASE(prologues), CASE(vdso),      CASE(plt),    CASE(in_handler),
               CASE(on_other_stack), CASE(last_call), CASE(jit),       CASE(recursion), CASE(thread), CASE(context)};
  seconds = argc > 1 ? strtod(argv[1], NULL) : 0;
  for (int word = 2; word < argc; ++word) {
    size_t index = 0;
    while (strcmp(cases[index].name, argv[word]) != 0) {
      if (++index == sizeof cases / sizeof *cases) return 2;
    }
    deadline = clock() + (clock_t)(seconds * CLOCKS_PER_SEC);
    cases[index].run();
  }
  return 0;
}
