// How long the classes of a class loader last, which decides how far a late read of them can be trusted.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "runtimes/hotspot/layout.h"

namespace prof::hotspot {

enum class Lifetime : u8 {
  Brief,      // it may have taken the place of another since a sample
  Long,       // it can be unloaded, but is the VM's own or has too many classes to be new
  Permanent,  // it is never unloaded
};

class Loaders {
 public:
  Loaders(const Layout& layout, const TargetMemory& memory) : layout_(layout), memory_(memory) {}

  Lifetime lifetime_of_class(u64 address);
  // Whenever classes may have been unloaded.
  void forget();

 private:
  Lifetime read(u64 loader) const;
  bool is_built_in(u64 loader) const;

  const Layout& layout_;
  const TargetMemory& memory_;
  absl::flat_hash_map<u64, Lifetime> known_;
};

}  // namespace prof::hotspot
