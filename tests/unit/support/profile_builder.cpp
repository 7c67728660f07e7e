#include "unit/support/profile_builder.h"

#include "base/text.h"

namespace prof {
namespace {

template <typename T, typename Same>
u32 find_or_add(std::vector<T>& items, const T& item, Same same) {
  for (u32 index = 0; index < items.size(); ++index) {
    if (same(items[index])) return index;
  }
  items.push_back(item);
  return static_cast<u32>(items.size() - 1);
}

}  // namespace

ImageId ProfileBuilder::image(std::string_view name) {
  Profile::Binary binary{.name = std::string(name == "k" ? "[kernel.kallsyms]" : name)};
  binary.image.kind = name == "k" ? Image::Kind::Kernel : Image::Kind::File;
  binary.image.path = name == "k" ? binary.name : "/bin/" + binary.name;
  return find_or_add(profile.images, binary, [&](const auto& other) { return other.name == binary.name; });
}

LocationId ProfileBuilder::location(std::string_view text) {
  if (const auto found = locations_.find(text); found != locations_.end()) return found->second;
  const std::vector<std::string_view> parts = split(text, '@');
  Profile::Location made{.image = image(parts.size() > 1 ? parts[1] : "app"),
                         .offset = profile.locations.size(),
                         .first_frame = static_cast<u32>(profile.frames.size())};
  for (const std::string_view symbol : split(parts[0], '+')) {
    const std::optional<u64> address = symbol.starts_with("0x") ? parse_u64(symbol, 16) : std::nullopt;
    profile.frames.push_back({.function = static_cast<FunctionId>(profile.functions.size())});
    profile.functions.push_back({std::string(address ? "" : symbol), made.image, address.value_or(made.offset),
                                 profile.images[made.image].image.in_kernel()});
    ++made.frame_count;
  }
  profile.locations.push_back(made);
  return locations_[std::string(text)] = static_cast<LocationId>(made.offset);
}

ProfileBuilder& ProfileBuilder::add(std::string_view stack, u64 samples, const SampleOrigin& origin) {
  const std::vector<std::string_view> frames = split(stack, ' ');
  profile.stacks.push_back({profile.stack_locations.size(), static_cast<u32>(frames.size())});
  for (const std::string_view frame : frames) profile.stack_locations.push_back(location(frame));

  while (profile.events.size() <= origin.event) profile.events.push_back({.name = "cpu-clock"});
  const Weight weight{samples, samples * kPeriod};
  profile.events[origin.event].total += weight;
  profile.entries.push_back(
      {.event = origin.event,
       .thread = find_or_add(profile.threads, {origin.pid, origin.tid, origin.comm},
                             [&](const auto& other) { return other.tid == origin.tid && other.comm == origin.comm; }),
       .cgroup = find_or_add(profile.cgroups, origin.cgroup, [&](const auto& other) { return other == origin.cgroup; }),
       .cpu = origin.cpu,
       .stack = static_cast<StackId>(profile.stacks.size() - 1),
       .weight = weight});
  return *this;
}

}  // namespace prof
