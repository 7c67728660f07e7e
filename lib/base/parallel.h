// Spreading work over the CPUs this process may use.
#pragma once

#include <functional>

#include "base/types.h"

namespace prof {

size_t usable_cpus();

// Runs `work(worker)` for each worker below `workers`, one of them on the calling thread, and waits for all.
// An exception (in practice std::bad_alloc) is passed on to the caller.
void run_workers(size_t workers, const std::function<void(size_t worker)>& work);

// Runs `work(index)` for each index below `count`. Indexes are started in ascending order.
void parallel_for(size_t count, const std::function<void(size_t index)>& work);

}  // namespace prof
