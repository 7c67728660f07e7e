#include "diff/binary_groups.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <map>

#include "base/text.h"

namespace prof {
namespace {

// All the images that have one name, and then those of other names that have been joined to them.
struct NamedBinary {
  BinaryGroup group;
  std::set<size_t> runs;
  std::set<size_t> runs_with_inlining;
  std::set<std::string> builds;  // "" for any that is unknown
  absl::flat_hash_set<std::string_view> functions;
  std::array<u64, 2> samples{};
  std::array<u64, 2> named_samples{};
  std::optional<u32> joined_to;
};

std::string build_of(const Image& image) {
  if (!image.build_id.empty()) return to_hex(image.build_id);
  return image.content_hash == 0 ? "" : fmt::format("{:x}", image.content_hash);
}

// "libssl.so" for "libssl.so.1.1" and "libssl.so.3".
std::string without_version(std::string name) {
  std::erase_if(name, [](char c) { return (c >= '0' && c <= '9') || c == '.' || c == '-' || c == '_'; });
  return name;
}

class BinaryGrouper {
 public:
  BinaryGrouper(std::span<const DiffRun> runs, const RunFunctions& functions) : run_count_(runs.size()) {
    for (size_t run = 0; run < runs.size(); ++run) add_run(run, runs[run], functions[run]);
  }

  BinaryGroups finish() && {
    join_renamed();
    BinaryGroups result{.of_image = std::move(of_image_)};
    std::vector<u32> renumbered(binaries_.size());
    for (u32 id = 0; id < binaries_.size(); ++id) {
      if (binaries_[id].joined_to) continue;
      renumbered[id] = static_cast<u32>(result.groups.size());
      result.groups.push_back(describe(binaries_[id]));
    }
    for (std::vector<u32>& images : result.of_image) {
      for (u32& id : images) id = binaries_.empty() ? 0 : renumbered[head_of(id)];
    }
    return result;
  }

 private:
  void add_run(size_t run, const DiffRun& source, std::span<const RunFunction> functions) {
    const Profile& profile = source.profile;
    const size_t side = source.is_new ? 1 : 0;
    std::vector<u32>& of_image = of_image_.emplace_back(profile.images.size());
    std::vector<bool> met(profile.images.size());
    for (FunctionId id = 0; id < functions.size(); ++id) {
      const RunFunction& function = functions[id];
      if (!function.sampled()) continue;
      const ImageId image = profile.functions[id].image;
      if (!met[image]) of_image[image] = add_image(run, side, profile.images[image]);
      met[image] = true;
      NamedBinary& binary = binaries_[of_image[image]];
      if (function.inlined) binary.runs_with_inlining.insert(run);
      binary.samples[side] += function.own_samples;
      if (function.name.empty()) continue;
      binary.named_samples[side] += function.own_samples;
      binary.functions.insert(function.name);
    }
  }

  u32 add_image(size_t run, size_t side, const Profile::Binary& source) {
    const std::string name = source.image.is_jit() ? std::string(kAnyJitName) : source.name;
    const auto [found, added] = by_name_.try_emplace({source.image.in_kernel(), name}, binaries_.size());
    if (added) binaries_.emplace_back().group.kind = source.image.kind;
    NamedBinary& binary = binaries_[found->second];
    binary.group.names[side].insert(name);
    binary.group.aliases[side].insert({name, source.name, source.image.path});
    binary.runs.insert(run);
    binary.builds.insert(build_of(source.image));
    return found->second;
  }

  // The higher, the surer that they are one. 0 if they are not.
  static double likeness(const NamedBinary& a, const NamedBinary& b, bool same_but_for_version) {
    if (std::ranges::any_of(a.builds, [&](const std::string& id) { return !id.empty() && b.builds.contains(id); }))
      return 4;
    const auto& fewer = a.functions.size() < b.functions.size() ? a.functions : b.functions;
    const auto& more = &fewer == &a.functions ? b.functions : a.functions;
    size_t shared = 0;
    size_t telling = 0;
    for (const std::string_view name : fewer) {
      if (name == "main" || name == "_start") continue;
      ++telling;
      shared += more.contains(name) ? 1U : 0U;
    }
    const double overlap =
        shared * 2 < telling ? 0 : static_cast<double>(shared) / static_cast<double>(more.size() + 1);
    return overlap + (same_but_for_version ? 1 : 0);
  }

  // Two that one recording has are two, however alike.
  static bool meet(const NamedBinary& a, const NamedBinary& b) {
    return std::ranges::any_of(a.runs, [&](size_t run) { return b.runs.contains(run); });
  }

  void join_renamed() {
    std::vector<std::pair<u32, std::string>> partial;
    for (const auto& [key, id] : by_name_) {
      if (binaries_[id].group.kind == Image::Kind::File && binaries_[id].runs.size() < run_count_)
        partial.emplace_back(id, without_version(key.second));
    }
    std::vector<std::tuple<double, u32, u32>> pairs;
    for (size_t first = 0; first < partial.size(); ++first) {
      for (size_t second = first + 1; second < partial.size(); ++second) {
        const auto& [a, a_stem] = partial[first];
        const auto& [b, b_stem] = partial[second];
        if (meet(binaries_[a], binaries_[b])) continue;
        const double score = likeness(binaries_[a], binaries_[b], a_stem == b_stem);
        if (score > 0) pairs.emplace_back(score, a, b);
      }
    }
    std::ranges::stable_sort(pairs, [](const auto& a, const auto& b) { return std::get<0>(a) > std::get<0>(b); });
    for (const auto& [score, a, b] : pairs) join(head_of(a), head_of(b));
  }

  void join(u32 head, u32 other) {
    NamedBinary& to = binaries_[head];
    NamedBinary& from = binaries_[other];
    if (meet(to, from)) return;
    from.joined_to = head;
    to.runs.merge(from.runs);
    to.runs_with_inlining.merge(from.runs_with_inlining);
    to.builds.merge(from.builds);
    for (const size_t side : {0U, 1U}) {
      to.group.names[side].merge(from.group.names[side]);
      to.group.aliases[side].merge(from.group.aliases[side]);
      to.samples[side] += from.samples[side];
      to.named_samples[side] += from.named_samples[side];
    }
  }

  u32 head_of(u32 id) const {
    while (const std::optional<u32> next = binaries_[id].joined_to) id = *next;
    return id;
  }

  static BinaryGroup describe(NamedBinary& binary) {
    constexpr u64 kTellingSamples = 10;
    BinaryGroup group = std::move(binary.group);
    group.one_build = binary.builds.size() == 1 && !binary.builds.contains("");
    group.shows_inlining = binary.runs_with_inlining == binary.runs;
    for (const size_t side : {0U, 1U}) {
      const bool nameless = binary.named_samples[side] * 10 < binary.samples[side];
      const bool other_named = binary.named_samples[1 - side] * 2 > binary.samples[1 - side];
      group.named_on_one_side |= nameless && other_named && std::ranges::min(binary.samples) >= kTellingSamples;
    }
    return group;
  }

  size_t run_count_;
  std::vector<NamedBinary> binaries_;
  std::map<std::pair<bool, std::string>, u32> by_name_;
  std::vector<std::vector<u32>> of_image_;
};

}  // namespace

BinaryGroups group_binaries(std::span<const DiffRun> runs, const RunFunctions& functions) {
  return BinaryGrouper(runs, functions).finish();
}

}  // namespace prof
