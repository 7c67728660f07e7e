// Does what its arguments say, one after the other. Each round of work makes 100 calls of tick(), 200 of
// shop::add(int, long), and 300 hits of the static probe shop:sale while its semaphore is raised.
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string_view>
#include <thread>

extern "C" {
__attribute__((section(".probes"))) volatile unsigned short sale_semaphore;
volatile long sum;
__attribute__((noipa)) void tick() { sum = sum + 1; }
__attribute__((noipa)) void tock() { sum = sum + 2; }

__attribute__((noipa)) void sell() {
  if (sale_semaphore == 0) return;
  asm volatile(R"(1: nop
    .pushsection .note.stapsdt, "", "note"
    .balign 4
    .4byte 8, 3f - 2f, 3
    .asciz "stapsdt"
2:  .8byte 1b, 0, sale_semaphore
    .asciz "shop", "sale", ""
3:  .balign 4
    .popsection)");
}
}

namespace shop {
__attribute__((noipa)) void add(int left, long right) { sum = left + right; }
__attribute__((noipa)) void add(double only) { sum = static_cast<long>(only); }
}  // namespace shop

extern "C" __attribute__((noipa)) void work() {
  for (int call = 0; call < 100; ++call) tick();
  for (int call = 0; call < 200; ++call) shop::add(call, 1);
  for (int call = 0; call < 300; ++call) sell();
  tock();
  shop::add(0.5);
}

static unsigned first_instruction() { return *reinterpret_cast<const volatile unsigned*>(&tick); }

static void spin() {
  long calls = 0;
  for (pollfd input{0, POLLIN, 0}; poll(&input, 1, 0) == 0; ++calls) tick();
  dprintf(1, "%ld\n", calls);
}

static void follow(char** words) {
  for (; *words != nullptr; ++words) {
    const std::string_view word = *words;
    if (word == "work") work();
    if (word == "thread") std::thread(work).join();
    if (word == "fork" && fork() == 0) work(), _exit(0);
    if (word == "vfork" && vfork() == 0) work(), _exit(0);
    if (word.ends_with("fork")) wait(nullptr);
    if (word == "helper" && fork() == 0) prctl(PR_SET_PDEATHSIG, SIGKILL), pause();
    if (word == "exec") execv("/proc/self/exe", words);
    if (word == "exec-in-thread") std::thread([=] { execv("/proc/self/exe", words); }).join();
    if (word == "first-thread-exits") std::thread(follow, words + 1).detach(), pthread_exit(nullptr);
    if (word == "state") dprintf(1, "%x %d\n", first_instruction(), sale_semaphore);
    char byte = 0;
    if (word == "wait" && read(0, &byte, 1) != 1) _exit(0);
    if (word == "spin") spin();
    if (word == "spin-in-thread") std::thread(spin).join();
  }
  _exit(0);
}

int main(int /*count*/, char** arguments) { follow(arguments + 1); }
