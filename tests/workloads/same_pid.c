// same_pid SECONDS PROGRAM...: runs each `PROGRAM SECONDS` in turn, all under one pid, which it prints. It needs root.
#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char** argv) {
  pid_t pid = 0;
  for (int index = 2; index < argc; ++index) {
    struct clone_args args = {.exit_signal = SIGCHLD, .set_tid = pid ? (uintptr_t)&pid : 0, .set_tid_size = pid != 0};
    const pid_t child = (pid_t)syscall(SYS_clone3, &args, sizeof args);
    if (child == 0) {
      execl(argv[index], argv[index], argv[1], NULL);
      _exit(127);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0) {
      perror(argv[index]);
      return 1;
    }
    pid = child;
  }
  printf("%d\n", pid);
  return 0;
}
