#include "runtimes/go/go_runtime.h"
#include "runtimes/hotspot/hotspot_runtime.h"
#include "runtimes/live_runtime.h"
#include "runtimes/python/python_runtime.h"
#include "runtimes/runtime.h"
#include "runtimes/v8/v8_runtime.h"

namespace prof {

std::span<const Runtime* const> runtimes() {
  static const Runtime* const kAll[] = {&go::runtime(), &python::runtime(), &hotspot::runtime(), &v8::runtime()};
  return kAll;
}

std::unique_ptr<RuntimeFile> open_runtime_file(const ElfFile& file) {
  for (const Runtime* runtime : runtimes()) {
    if (auto opened = runtime->open_file(file)) return opened;
  }
  return nullptr;
}

std::unique_ptr<LiveRuntime> Runtime::start(const RuntimeContext& /*context*/) const { return nullptr; }

std::vector<std::unique_ptr<LiveRuntime>> start_live_runtimes(const RuntimeContext& context) {
  std::vector<std::unique_ptr<LiveRuntime>> started;
  for (const Runtime* runtime : runtimes()) {
    if (auto live = runtime->start(context)) started.push_back(std::move(live));
  }
  return started;
}

}  // namespace prof
