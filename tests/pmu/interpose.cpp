// The C library's functions that LD_PRELOAD replaces. They pass on whatever is not about a simulated event.
#include <dlfcn.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdarg>
#include <thread>

#include "machine.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))
#define NEXT(name) static const auto next = reinterpret_cast<decltype(&(name))>(::dlsym(RTLD_NEXT, #name))

namespace pmu {
namespace {

// Read without the mutex, which a forked child may have copied while it was held.
std::array<std::atomic<bool>, 1 << 16> simulated_descriptors;
Machine* machine;  // never destroyed, as the player may outlive main()

bool is_simulated(int fd) {
  return static_cast<size_t>(fd) < simulated_descriptors.size() && simulated_descriptors[fd];
}

std::unique_lock<std::mutex> enter() {
  ++machine->callers_waiting;
  std::unique_lock lock(machine->mutex);
  --machine->callers_waiting;
  return lock;
}

long with_errno(long result) {
  if (result >= 0) return result;
  errno = static_cast<int>(-result);
  return -1;
}

void start_player() {
  // It must not take the signals that the program waits for.
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread([] { play(*machine); }).detach();
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

std::optional<long> open_event(const std::array<long, 6>& arguments) {
  const auto lock = enter();
  const std::optional<long> fd =
      machine->open(*reinterpret_cast<const perf_event_attr*>(arguments[0]), static_cast<int>(arguments[1]),
                    static_cast<int>(arguments[2]), static_cast<int>(arguments[3]), arguments[4]);
  if (!fd || *fd < 0) return fd;
  simulated_descriptors.at(*fd) = true;
  static std::once_flag started;
  std::call_once(started, start_player);
  return fd;
}

__attribute__((constructor)) void set_up() {
  if (const char* directory = std::getenv("SIMULATED_PMU")) machine = new Machine(directory);
  ::unsetenv("SIMULATED_PMU");
  ::unsetenv("LD_PRELOAD");
}

}  // namespace

long real_call(long number, long a, long b, long c, long d, long e, long f) {
  NEXT(syscall);
  const long result = next(number, a, b, c, d, e, f);
  return result == -1 ? -errno : result;
}

}  // namespace pmu

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
EXPORTED long syscall(long number, ...) noexcept {
  std::array<long, 6> words{};
  va_list list;
  va_start(list, number);
  for (long& word : words) word = va_arg(list, long);
  va_end(list);
  if (number == SYS_perf_event_open && pmu::machine != nullptr) {
    if (const std::optional<long> fd = pmu::open_event(words)) return pmu::with_errno(*fd);
  }
  NEXT(syscall);
  return next(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

EXPORTED int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list list;
  va_start(list, request);
  const unsigned long argument = va_arg(list, unsigned long);
  va_end(list);
  NEXT(ioctl);
  if (!pmu::is_simulated(fd)) return next(fd, request, argument);
  const auto lock = pmu::enter();
  return static_cast<int>(pmu::with_errno(pmu::machine->control(fd, static_cast<pmu::u32>(request), argument)));
}

EXPORTED void* mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset) noexcept {
  NEXT(mmap);
  if (!pmu::is_simulated(fd)) return next(address, size, protection, flags, fd, offset);
  const auto lock = pmu::enter();
  pmu::Event& event = pmu::machine->events.at(fd);
  const long result = pmu::machine->map(event, size, protection, flags, offset);
  pmu::machine->log(
      "mmap", &event,
      pmu::member("aux", offset != 0) + pmu::member("pages", static_cast<long>(size / pmu::kPage) - (offset == 0)) +
          pmu::member("writable", (protection & PROT_WRITE) != 0) + pmu::member("error", result < 0 ? -result : 0));
  return reinterpret_cast<void*>(pmu::with_errno(result));
}

EXPORTED void* mmap64(void* address, size_t size, int protection, int flags, int fd, off_t offset) noexcept {
  return mmap(address, size, protection, flags, fd, offset);
}

EXPORTED ssize_t read(int fd, void* into, size_t size) {
  NEXT(read);
  if (!pmu::is_simulated(fd)) return next(fd, into, size);
  const auto lock = pmu::enter();
  const std::string counts = pmu::machine->events.at(fd).counts().bytes;
  if (size < counts.size()) return pmu::with_errno(-ENOSPC);
  return static_cast<ssize_t>(counts.copy(static_cast<char*>(into), size));
}

EXPORTED int close(int fd) {
  NEXT(close);
  if (pmu::is_simulated(fd)) {
    const auto lock = pmu::enter();
    pmu::simulated_descriptors[fd] = false;
    pmu::machine->events.erase(fd);
  }
  return next(fd);
}

EXPORTED int ppoll(pollfd* given, nfds_t count, const timespec* timeout, const sigset_t* mask) {
  NEXT(ppoll);
  std::vector<pollfd> polled(given, given + count);
  for (pollfd& one : polled) {
    if (!pmu::is_simulated(one.fd)) continue;
    const auto lock = pmu::enter();
    if (const auto& ring = pmu::machine->events.at(one.fd).ring) one.fd = ring->readiness;
  }
  const int ready = next(polled.data(), count, timeout, mask);
  for (nfds_t index = 0; index < count; ++index) {
    given[index].revents = polled[index].revents;
    // Polling takes a ring's readiness away.
    if (eventfd_t wakeups = 0; polled[index].fd != given[index].fd && polled[index].revents != 0)
      ::eventfd_read(polled[index].fd, &wakeups);
  }
  return ready;
}

EXPORTED int poll(pollfd* given, nfds_t count, int timeout_ms) {
  const timespec timeout{timeout_ms / 1000, timeout_ms % 1000 * 1'000'000L};
  return ppoll(given, count, timeout_ms < 0 ? nullptr : &timeout, nullptr);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
