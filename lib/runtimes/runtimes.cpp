#include "runtimes/go/go_runtime.h"
#include "runtimes/runtime.h"

namespace prof {

std::span<const Runtime* const> runtimes() {
  static const Runtime* const kAll[] = {&go::runtime()};
  return kAll;
}

std::unique_ptr<RuntimeFile> open_runtime_file(const ElfFile& file) {
  for (const Runtime* runtime : runtimes()) {
    if (auto opened = runtime->open_file(file)) return opened;
  }
  return nullptr;
}

}  // namespace prof
