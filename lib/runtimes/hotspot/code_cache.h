// Which generated code was at an address when a sample was taken.
#pragma once

#include <deque>
#include <map>

#include "runtimes/hotspot/blob.h"

namespace prof::hotspot {

// One thread at a time may use it.
class CodeCache {
 public:
  CodeCache(const Layout& layout, const TargetMemory& memory, SourceFunctions& functions)
      : layout_(layout), memory_(memory), blob_pages_(memory), functions_(functions) {}

  // False until the VM has made its first code. Nothing is found before it has been true.
  bool open();

  bool holds(u64 address) const { return heap_of(address) != nullptr; }
  // Where a Java method returns to when the VM has called it.
  u64 call_stub_return() const { return call_stub_return_; }
  // Null if it cannot be told. The result lasts until trim().
  Blob* find(u64 pc, u64 time_ns);
  // Keeps the memory in use bounded.
  void trim(u64 time_ns);

  // In the interpreter's entries to a method, the address at which the frame pointer becomes the new frame's.
  std::optional<u64> frame_start_in_entry(u64 pc) const;

 private:
  struct Heap {
    u64 start = 0, end = 0, segment_map = 0;
    u32 segment_shift = 0;
  };
  struct Tenant {
    std::unique_ptr<Blob> blob;
    Tenancy tenancy;
  };
  struct Answer {
    u64 pc = 0, time_ns = 0;
    Blob* blob = nullptr;
  };
  struct MethodEntry {
    u64 start = 0, end = 0, frame_start = 0;
  };
  using Tenants = std::map<u64, Tenant>;  // by their ends

  const Heap* heap_of(u64 address) const;
  std::optional<u64> start_of_blob(const Heap& heap, u64 pc) const;
  Blob* look_up(const Heap& heap, u64 pc, u64 time_ns);
  Blob* find_anew(const Heap& heap, u64 pc, u64 time_ns);
  Tenants::iterator retire(Tenants::iterator tenant);
  void drop_unused(u64 time_ns);
  void read_method_entries();

  const Layout& layout_;
  const TargetMemory& memory_;
  PagedMemory blob_pages_;
  SourceFunctions& functions_;
  std::vector<Heap> heaps_;
  u64 call_stub_return_ = 0;
  Tenants tenants_;
  std::array<Answer, 251> answers_;  // a sample asks for each of its frames three times
  std::deque<Tenant> retired_;       // the latest first
  size_t bytes_ = 0;
  u64 trimmed_ns_ = 0;
  u64 searched_ns_ = 0;  // the time of the latest sample that needed a search
  u32 vain_searches_ = 0;
  Turnover turnover_;
  std::unique_ptr<Blob> interpreter_;
  std::vector<MethodEntry> method_entries_;
};

}  // namespace prof::hotspot
