#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>

#include "base/lone_thread.h"

namespace prof {
namespace {

thread_local unsigned lone_scopes = 0;

}  // namespace

LoneThread::LoneThread() { ++lone_scopes; }
LoneThread::~LoneThread() { --lone_scopes; }

size_t usable_cpus() {
  if (lone_scopes != 0) return 1;
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) return static_cast<size_t>(CPU_COUNT(&allowed));
  return std::max(1U, std::thread::hardware_concurrency());
}

void run_workers(size_t workers, const std::function<void(size_t)>& work) {
  std::vector<std::exception_ptr> failures(workers);
  const auto guarded = [&](size_t worker) {
    try {
      work(worker);
    } catch (...) {
      failures[worker] = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> threads;
    size_t next = 0;
    try {
      for (; next + 1 < workers; ++next) threads.emplace_back(guarded, next);
    } catch (const std::system_error&) {
      // No more threads are to be had: the remaining workers take turns on this one.
    }
    for (; next < workers; ++next) guarded(next);
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

void parallel_for(size_t count, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  run_workers(std::min(count, usable_cpus()), [&](size_t /*worker*/) {
    for (size_t index = next++; index < count; index = next++) work(index);
  });
}

}  // namespace prof
