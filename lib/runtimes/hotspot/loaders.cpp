#include "runtimes/hotspot/loaders.h"

namespace prof::hotspot {
namespace {

constexpr size_t kMostLoaders = 1024;
constexpr int kClassesOfLongLoader = 32;

}  // namespace

Lifetime Loaders::lifetime_of_class(u64 address) {
  const u64 loader = memory_.read<u64>(address + layout_.class_loader).value_or(0);
  if (const auto known = known_.find(loader); known != known_.end()) return known->second;
  const Lifetime lifetime = read(loader);
  if (lifetime != Lifetime::Brief && known_.size() < kMostLoaders) known_[loader] = lifetime;
  return lifetime;
}

void Loaders::forget() {
  absl::erase_if(known_, [](const auto& loader) { return loader.second != Lifetime::Permanent; });
}

// A hidden class may have loader data of its own, and is then unloaded alone.
Lifetime Loaders::read(u64 loader) const {
  if (is_built_in(loader)) {
    return memory_.read<u8>(loader + layout_.loader_is_for_one) == 0 ? Lifetime::Permanent : Lifetime::Long;
  }
  u64 next = memory_.read<u64>(loader + layout_.loader_classes).value_or(0);
  for (int count = 1; count < kClassesOfLongLoader && next != 0; ++count) {
    next = memory_.read<u64>(next + layout_.class_next).value_or(0);
  }
  return next != 0 ? Lifetime::Long : Lifetime::Brief;
}

// The boot loader has no object. The others are known by a label that the VM keeps shortly after the link to the next
// loader, though its tables do not say so. The label of a program's own loader ends in a hash code.
bool Loaders::is_built_in(u64 loader) const {
  if (memory_.read<u64>(loader + layout_.loader_object) == 0) return true;
  for (const u64 symbol :
       memory_.read<std::array<u64, 5>>(loader + layout_.loader_next).value_or(std::array<u64, 5>{})) {
    const std::string label = read_symbol(layout_, memory_, symbol);
    if (label == "'app'" || label == "'platform'") return true;
  }
  return false;
}

}  // namespace prof::hotspot
