#include "runtimes/target_memory.h"

#include <unistd.h>

#include "base/file.h"

namespace prof {
namespace {

class ProcfsMemory : public TargetMemory {
 public:
  explicit ProcfsMemory(Fd fd) : fd_(std::move(fd)) {}

  bool read(u64 address, std::span<u8> into) const override {
    return ::pread(fd_.get(), into.data(), into.size(), static_cast<off_t>(address)) == std::ssize(into);
  }

 private:
  const Fd fd_;
};

}  // namespace

Result<std::unique_ptr<TargetMemory>> open_target_memory(const Roots& roots, u32 pid) {
  return std::make_unique<ProcfsMemory>(PROF_TRY(open_file(fmt::format("{}/{}/mem", roots.proc, pid))));
}

}  // namespace prof
