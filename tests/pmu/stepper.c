// Usage: stepper PROGRAM
// Single-steps each thread from one int3 to its next, and prints the mappings and a line for every branch instruction:
// the thread's number, then the fields of Step in simulated_pmu.py.
#include <capstone/capstone.h>
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kMostThreads = 16, kLongestInstruction = 15 };
static const uint8_t kPtwriteRdi[] = {0xf3, 0x48, 0x0f, 0xae, 0xe7};

struct Thread {
  pid_t tid;
  bool stepping;
  const char* kind;  // of the instruction being stepped; NULL if it is no branch
  unsigned long long start, source, next, count;
};

static struct Thread threads[kMostThreads];
static csh disassembler;
static int memory;

static struct Thread* find_thread(pid_t tid) {
  for (struct Thread* thread = threads; thread < threads + kMostThreads; ++thread) {
    if (thread->tid == 0) thread->tid = tid;
    if (thread->tid == tid) return thread;
  }
  errx(1, "too many threads");
}

static int open_proc(pid_t pid, const char* name) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
  const int fd = open(path, O_RDONLY);
  if (fd < 0) err(1, "%s", path);
  return fd;
}

static void print_mappings(pid_t pid) {
  FILE* maps = fdopen(open_proc(pid, "maps"), "r");
  for (char line[4400]; fgets(line, sizeof line, maps);) printf("map %s", line);
  fclose(maps);
}

static const char* classify(const cs_insn* instruction) {
  const bool direct = instruction->detail->x86.operands[0].type == X86_OP_IMM;
  switch (instruction->id) {
    case X86_INS_CALL:
      return direct ? "call" : "indirect_call";
    case X86_INS_JMP:
      return direct ? "jump" : "indirect_jump";
    case X86_INS_RET:
      return "return";
    case X86_INS_SYSCALL:
      return "syscall";
    default:
      return cs_insn_group(disassembler, instruction, CS_GRP_JUMP) ? "taken" : NULL;
  }
}

static void finish_instruction(struct Thread* thread, unsigned long long target, unsigned long long payload) {
  // A string instruction traps after each repetition.
  if (!thread->kind && target == thread->source) return;
  ++thread->count;
  if (!thread->kind) {
    if (target - thread->source > kLongestInstruction) errx(1, "an unknown branch at %llx", thread->source);
    return;
  }
  const bool fell_through = strcmp(thread->kind, "taken") == 0 && target == thread->next;
  printf("%td %s %llu %llu %llu %llu %llu %llu\n", thread - threads, fell_through ? "not_taken" : thread->kind,
         thread->start, thread->source, thread->next, target, thread->count, payload);
  thread->start = target;
  thread->count = 0;
}

static void begin_instruction(struct Thread* thread, struct user_regs_struct* registers) {
  uint8_t code[kLongestInstruction] = {0};
  if (pread(memory, code, sizeof code, (off_t)registers->rip) <= 0) err(1, "cannot read code");
  thread->source = registers->rip;
  thread->kind = NULL;
  cs_insn* instruction = NULL;
  if (memcmp(code, kPtwriteRdi, sizeof kPtwriteRdi) == 0) {
    thread->kind = "ptwrite";
    thread->next = registers->rip += sizeof kPtwriteRdi;
    ptrace(PTRACE_SETREGS, thread->tid, NULL, registers);
    finish_instruction(thread, thread->next, registers->rdi);
    begin_instruction(thread, registers);
  } else if (code[0] == 0xcc) {
    ++registers->rip;
    ptrace(PTRACE_SETREGS, thread->tid, NULL, registers);
    thread->stepping = false;
    if (thread == threads) print_mappings(thread->tid);
  } else if (cs_disasm(disassembler, code, sizeof code, registers->rip, 1, &instruction) == 1) {
    thread->kind = classify(instruction);
    thread->next = registers->rip + instruction->size;
    cs_free(instruction, 1);
  }
}

static void take_trap(struct Thread* thread) {
  struct user_regs_struct registers;
  if (ptrace(PTRACE_GETREGS, thread->tid, NULL, &registers) != 0) err(1, "cannot read registers");
  if (thread->stepping) {
    finish_instruction(thread, registers.rip, 0);
  } else {
    *thread = (struct Thread){.tid = thread->tid, .stepping = true, .start = registers.rip};
  }
  begin_instruction(thread, &registers);
}

int main(int argc, char** argv) {
  if (argc < 2) errx(2, "usage: stepper PROGRAM");
  if (cs_open(CS_ARCH_X86, CS_MODE_64, &disassembler) != CS_ERR_OK) errx(1, "Capstone lacks x86");
  cs_option(disassembler, CS_OPT_DETAIL, CS_OPT_ON);
  // On one CPU, a step costs no interrupt between processors.
  cpu_set_t here;
  CPU_ZERO(&here);
  CPU_SET(sched_getcpu(), &here);
  sched_setaffinity(0, sizeof here, &here);

  const pid_t pid = fork();
  if (pid == 0) {
    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0) execv(argv[1], argv + 1);
    err(1, "%s", argv[1]);
  }
  int status = 0;
  if (waitpid(pid, &status, 0) != pid || !WIFSTOPPED(status)) return 1;
  find_thread(pid);
  memory = open_proc(pid, "mem");
  ptrace(PTRACE_SETOPTIONS, pid, NULL, PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL);
  ptrace(PTRACE_CONT, pid, NULL, NULL);
  for (pid_t tid; (tid = waitpid(-1, &status, __WALL)) > 0;) {
    if (!WIFSTOPPED(status)) continue;
    struct Thread* thread = find_thread(tid);
    if (status >> 8 == SIGTRAP) take_trap(thread);
    if (WSTOPSIG(status) != SIGTRAP && WSTOPSIG(status) != SIGSTOP) errx(1, "signal %d", WSTOPSIG(status));
    ptrace(thread->stepping ? PTRACE_SINGLESTEP : PTRACE_CONT, tid, NULL, NULL);
  }
  return status != 0;
}
