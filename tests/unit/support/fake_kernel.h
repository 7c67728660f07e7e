// A kernel whose age, PMUs and limits a test chooses. Its descriptors are real, and its rings are plain memory.
#pragma once

#include <functional>
#include <map>

#include "events/kernel.h"

namespace prof {

class FakeKernel : public Kernel {
 public:
  struct Event {
    Attr attr{};
    int pid = -1;
    int cpu = -1;
    int group = -1;
    unsigned long flags = 0;
    u64 id = 0;
    bool enabled = false;
    int output = -1;
    std::string filter;
    size_t locked_pages = 0;
    bool writable = false;
    bool aux_writable = false;
    std::vector<u64> reading;
  };

  // The errno for an open, or 0 to allow it.
  std::function<int(const Event&)> refuse = [](const Event& /*event*/) { return 0; };
  size_t lockable_pages = SIZE_MAX;
  size_t open_calls = 0;

  // What was last opened under this descriptor.
  Event& event(int fd) { return events_.at(fd); }

  Result<Fd> open(Attr& attr, int pid, int cpu, int group, unsigned long flags) override;
  Status control(int fd, unsigned long request, unsigned long argument) override;
  Result<MemoryMap> map(int fd, size_t size, bool writable, u64 offset) override;
  Result<size_t> read(int fd, std::span<u8> into) override;

 private:
  std::map<int, Event> events_;
  std::map<int, u64> inodes_;
};

}  // namespace prof
