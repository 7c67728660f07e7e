// The names and lines of Java methods, by the address of the VM's Method.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "base/cursor.h"
#include "runtimes/hotspot/loaders.h"
#include "runtimes/hotspot/paged_memory.h"
#include "runtimes/hotspot/tenancy.h"
#include "runtimes/source_functions.h"

namespace prof::hotspot {

struct Method {
  SourceFunctionRef function;
  u64 bytecode = 0;  // its address
  u32 bytecode_size = 0;
  std::vector<std::pair<u32, u32>> lines;  // by the first bytecode index of each
  u64 pool = 0;                            // of its class's constants
  u16 name_index = 0;
  Lifetime lifetime = Lifetime::Brief;
  u64 known_from_ns = 0;  // an earlier sample may be another method's

  bool holds(u64 address) const { return address - bytecode <= bytecode_size; }
  SourceAddress at(u64 index) const;
};

// As the VM's CompressedStream has it.
u32 read_compressed(Cursor& in, const Layout& layout);

// "com.shop.Cart" for "com/shop/Cart", without what differs from run to run in the names of generated classes.
std::string class_name_of(std::string_view internal);

// One thread at a time may use it.
class Methods {
 public:
  // `memory` must have been renewed for each sample.
  Methods(const Layout& layout, const PagedMemory& memory, SourceFunctions& functions)
      : layout_(layout), memory_(memory), functions_(functions), loaders_(layout, memory) {}

  // The one that was running at `time_ns`; null if that cannot be told. It lasts until the next call.
  const Method* find(u64 address, u64 time_ns);

 private:
  struct Entry {
    Method method, previous;
    Tenancy tenancy, previous_tenancy;
    u64 read_ns = 0;
    u64 ran_ns = 0;       // the time of its latest sample
    u32 collections = 0;  // how many had begun when it was last known to be loaded
  };

  struct Class {
    std::string name, file;
    u32 constants = 0;
    Lifetime lifetime = Lifetime::Brief;
  };

  void trim(u64 time_ns);
  void count_collections();
  // Nothing tells what replaced it in the last moments of a VM.
  bool is_lost(const Method& method) const { return has_gone_ && method.lifetime == Lifetime::Brief; }
  void refresh(Entry& entry, u64 address, u64 time_ns);
  bool is_in_place(const Method& method, u64 address) const;
  Method read(u64 address, u64 time_ns);
  Class read_class(u64 pool_address);
  std::string read_constant(u64 pool_address, u32 constants, u16 index) const;
  std::string read_name(u64 pointer) const;
  void read_lines(const Fields& body, u64 address, Method& method) const;

  const Layout& layout_;
  const PagedMemory& memory_;
  SourceFunctions& functions_;
  Loaders loaders_;
  absl::flat_hash_map<u64, Entry> entries_;
  absl::flat_hash_map<u64, Class> classes_;  // by their pools; some that have run since the latest collection began
  u64 classes_since_ns_ = 0;
  size_t bytes_ = 0;
  u64 trimmed_ns_ = 0;
  Turnover turnover_;
  u64 unloaded_ns_ = 0;  // when a method was last found to have gone
  u64 heap_ = 0;
  bool is_uncounted_ = false;  // Shenandoah does not count its collections, so one is assumed at every look
  bool has_gone_ = false;
  u32 collections_ = 0;
  u64 counted_ns_ = 0;
  u64 collected_ns_ = 0;  // no collection has begun between this and `counted_ns_`
};

}  // namespace prof::hotspot
