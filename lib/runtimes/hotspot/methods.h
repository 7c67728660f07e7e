// The names and lines of Java methods, by the address of the VM's Method.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "base/cursor.h"
#include "runtimes/hotspot/layout.h"
#include "runtimes/hotspot/tenancy.h"
#include "runtimes/source_functions.h"

namespace prof::hotspot {

struct Method {
  SourceFunctionRef function;
  u64 bytecode = 0;  // its address
  u32 bytecode_size = 0;
  std::vector<std::pair<u32, u32>> lines;  // by the first bytecode index of each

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
  Methods(const Layout& layout, const TargetMemory& memory, SourceFunctions& functions)
      : layout_(layout), memory_(memory), functions_(functions) {}

  // The one that was running at `time_ns`; null if that cannot be told. It lasts until the next call.
  const Method* find(u64 address, u64 time_ns);

 private:
  struct Entry {
    Method method, previous;
    Tenancy tenancy, previous_tenancy;
    u64 read_ns = 0;
    u64 ran_ns = 0;  // the time of its latest sample
  };

  struct Class {
    std::string name, file;
    u32 constants = 0;
  };

  void count_collections(u64 time_ns);
  void refresh(Entry& entry, u64 address, u64 time_ns);
  Method read(u64 address, u64 time_ns);
  Class read_class(u64 pool_address) const;
  std::string read_constant(u64 pool_address, u32 constants, u16 index) const;
  std::string read_symbol(u64 pointer) const;
  void read_lines(const Fields& body, u64 address, Method& method) const;

  const Layout& layout_;
  const TargetMemory& memory_;
  SourceFunctions& functions_;
  absl::flat_hash_map<u64, Entry> entries_;
  absl::flat_hash_map<u64, Class> classes_;  // by their pools; some that have run since the latest collection began
  u64 classes_since_ns_ = 0;
  size_t bytes_ = 0;
  Turnover turnover_;
  u32 collections_ = 0;
  u64 counted_ns_ = 0;
  u64 collected_ns_ = 0;  // no collection has begun between this and `counted_ns_`
};

}  // namespace prof::hotspot
