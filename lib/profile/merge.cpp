#include "profile/merge.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/text.h"
#include "profile/cgroup_labels.h"
#include "profile/profile_tables.h"
#include "profile/source_labels.h"

namespace prof {
namespace {

constexpr u32 kNotMerged = ~u32{0};

// What the offsets in an image are good for. Equal offsets under one id are the same code.
struct CodeOrigin {
  std::string id;
  std::string label;
};

CodeOrigin origin_of(const Image& image, const std::string& file) {
  constexpr size_t kDigitsShown = 12;
  const std::string build = !image.build_id.empty()   ? to_hex(image.build_id)
                            : image.content_hash != 0 ? fmt::format("{:x}", image.content_hash)
                                                      : "";
  // A kernel's offsets are addresses, which each boot chooses anew.
  const bool is_kernel = image.kind == Image::Kind::Kernel;
  if (build.empty() || (is_kernel && image.anchor_address == 0)) return {"in " + file, "in " + file};
  const std::string boot = is_kernel ? fmt::format(" at {:#x}", image.anchor_address) : "";
  return {build + boot, fmt::format("build {}{}", build.substr(0, kDigitsShown), boot)};
}

// Its offsets mean something only in one process or one recording. Those of a gap are its cause.
bool is_generated(const Image& image) {
  static const std::string kGapPath = image_of_language(Language::Gap).path;
  return image.is_jit() || (image.kind == Image::Kind::Source && image.path != kGapPath);
}

Hash128 digest_of_ids(std::span<const u32> ids) {
  return hash128({reinterpret_cast<const u8*>(ids.data()), ids.size_bytes()});
}

// The index in `items` of what `key` stands for, which is `item` if it is new.
template <typename Index, typename Item>
u32 index_once(Index& index, typename Index::key_type key, std::vector<Item>& items, const Item& item) {
  const auto [found, added] = index.try_emplace(std::move(key), items.size());
  if (added) items.push_back(item);
  return found->second;
}

template <typename Make>
u32 remembered(u32& id, Make make) {
  if (id == kNotMerged) id = make();
  return id;
}

}  // namespace

class ProfileMerger::Tables {
 public:
  explicit Tables(MergeOptions options) : options_(options) { merged_.hosts.clear(); }

  std::vector<u32> add(const Profile& profile, const std::string& file) {
    Part part{profile, file};
    for (const std::string& name : profile.hosts) {
      const std::string& host = name.empty() ? file : name;
      part.hosts.push_back(index_once(hosts_, host, merged_.hosts, host));
    }
    std::vector<u32> events = add_events(profile);
    for (Profile::Entry entry : profile.entries) {
      entry.event = events[entry.event];
      entry.thread = thread(part, entry.thread);
      entry.cgroup =
          remembered(part.cgroups[entry.cgroup], [&] { return shared_.cgroup(profile.cgroups[entry.cgroup]); });
      entry.stack = remembered(part.stacks[entry.stack], [&] { return add_stack(part, entry.stack); });
      entry.detail =
          remembered(part.details[entry.detail], [&] { return shared_.detail(profile.details[entry.detail]); });
      if (!options_.keep_slices) entry.slice = 0;
      add_entry(entry);
    }
    merge_cgroup_labels(merged_, profile);
    add_losses(profile.lost);
    merged_.traced_samples += profile.traced_samples;
    merged_.kernel_hidden |= profile.kernel_hidden;
    return events;
  }

  Profile finish() {
    sum_event_totals(merged_);
    label_ambiguous_addresses();
    settle_source_functions(merged_);
    return std::move(merged_);
  }

 private:
  // A Profile that is being added, and the merged ids of those of its items that an entry has led to.
  struct Part {
    const Profile& profile;
    const std::string& file;
    std::vector<u32> hosts;
    std::vector<u32> images = std::vector(profile.images.size(), kNotMerged);
    std::vector<u32> shared_images = images;  // for named code, when that is merged by name
    std::vector<u32> functions = std::vector(profile.functions.size(), kNotMerged);
    std::vector<u32> locations = std::vector(profile.locations.size(), kNotMerged);
    std::vector<u32> files = std::vector(profile.source_files.size(), kNotMerged);
    std::vector<u32> stacks = std::vector(profile.stacks.size(), kNotMerged);
    std::vector<u32> threads = std::vector(profile.threads.size(), kNotMerged);
    std::vector<u32> cgroups = std::vector(profile.cgroups.size(), kNotMerged);
    std::vector<u32> details = std::vector(profile.details.size(), kNotMerged);
  };

  // An event that one recording has twice stays two, or its work would be counted double.
  std::vector<u32> add_events(const Profile& profile) {
    std::vector<u32> ids;
    std::map<EventKind, u32> repeats;
    for (const Profile::Event& event : profile.events) {
      const EventKind kind{event.name, event.cgroup, event.traced, event.exact, event.wall};
      ids.push_back(index_once(events_, {kind, repeats[kind]++}, merged_.events, event));
    }
    return ids;
  }

  void add_entry(const Profile::Entry& entry) {
    const auto [index, added] =
        entries_.emplace(digest_of_ids(std::array{entry.event, entry.thread, entry.cgroup, entry.cpu, entry.stack,
                                                  static_cast<u32>(entry.state), entry.detail, u32{entry.slice}}));
    if (added) {
      index = merged_.entries.size();
      merged_.entries.push_back(entry);
    } else {
      merged_.entries[index].weight += entry.weight;
      merged_.entries[index].squared_periods += entry.squared_periods;
      merged_.entries[index].longest_us = std::max(merged_.entries[index].longest_us, entry.longest_us);
    }
  }

  void add_losses(const Losses& lost) {
    merged_.lost.samples += lost.samples;
    merged_.lost.side_band += lost.side_band;
    merged_.lost.throttles += lost.throttles;
    merged_.lost.trace_gaps += lost.trace_gaps;
    if (lost.samples + lost.side_band == 0) return;
    for (const auto flag : {&Losses::maybe_of_others, &Losses::rings_shrunk, &Losses::copies_stacks})
      merged_.lost.*flag |= lost.*flag;
  }

  u32 thread(Part& part, u32 id) {
    return remembered(part.threads[id], [&] {
      Profile::Thread thread = part.profile.threads[id];
      thread.host = part.hosts[thread.host];
      return shared_.thread(std::move(thread));
    });
  }

  ImageId image(Part& part, ImageId id, bool has_name) {
    const bool shared = options_.by_name && has_name && is_generated(part.profile.images[id].image);
    return remembered((shared ? part.shared_images : part.images)[id], [&] {
      Profile::Binary binary = part.profile.images[id];
      if (shared && binary.image.is_jit()) binary = {{.kind = Image::Kind::Anonymous, .pid = kNoTask}, "[JIT]"};
      // An image that has yet to be named must stay the very file that ran.
      const bool named = !part.profile.frames.empty();
      CodeOrigin origin = shared  ? CodeOrigin()
                          : named ? origin_of(binary.image, part.file)
                                  : CodeOrigin{identity_of(binary.image)};
      // On one machine, a binary has a problem only in those parts that happened to sample its unnamed code.
      const NameProblem problem = options_.by_name ? NameProblem::None : binary.problem;
      const ImageId merged =
          index_once(images_, {origin.id, binary.image.path, binary.name, problem}, merged_.images, binary);
      if (merged == origins_.size()) origins_.push_back(std::move(origin));
      NameProblem& known = merged_.images[merged].problem;
      if (known == NameProblem::None) known = binary.problem;
      return merged;
    });
  }

  FunctionId function(Part& part, FunctionId id) {
    return remembered(part.functions[id], [&] {
      const Profile::Function& function = part.profile.functions[id];
      const ImageId in = image(part, function.image, !function.symbol.empty());
      const auto [merged, added] = functions_.emplace(key_of_function(function, in));
      if (!added) return merged;
      merged_.functions.push_back(function);
      merged_.functions.back().image = in;
      return merged = static_cast<FunctionId>(merged_.functions.size() - 1);
    });
  }

  Hash128 key_of_function(const Profile::Function& function, ImageId merged_image) const {
    const bool by_name =
        options_.by_name && !function.symbol.empty() && is_generated(merged_.images[merged_image].image);
    // The symbol of a language's function is a label, which depends on its namesakes in the part.
    const SourceName* source = by_name ? function.source.get() : nullptr;
    const Hash128 name = hash128(as_bytes(source ? source->name : function.symbol));
    const std::array<u64, 5> key{name.low, name.high, merged_image,
                                 source    ? source->first_line
                                 : by_name ? 0
                                           : function.start,
                                 source ? hash64(as_bytes(source->file)) : 0};
    return hash128({reinterpret_cast<const u8*>(key.data()), sizeof key});
  }

  // Addresses without a name are functions of their own, so they stay apart anyway.
  bool tells_addresses_apart(const Image& image) const {
    if (!options_.by_name) return true;
    if (is_generated(image)) return false;
    return options_.keep_addresses || (image.kind != Image::Kind::File && !image.in_kernel());
  }

  // The frames are part of the key, as one recording may have names for an address and another none.
  LocationId add_location(Part& part, LocationId id) {
    Profile::Location location = part.profile.locations[id];
    const bool has_name =
        location.frame_count != 0 && !part.profile.functions[part.profile.function_at(id)].symbol.empty();
    location.image = image(part, location.image, has_name);
    const u64 offset = tells_addresses_apart(merged_.images[location.image].image) ? location.offset : 0;
    location.first_frame = static_cast<u32>(merged_.frames.size());
    key_ = {location.image, static_cast<u32>(offset), static_cast<u32>(offset >> 32)};
    for (Profile::Frame frame : part.profile.frames_of(id)) {
      frame.function = function(part, frame.function);
      if (frame.line == 0) {
        frame.file = 0;
      } else {
        const std::string& path = part.profile.source_files[frame.file];
        frame.file = remembered(part.files[frame.file],
                                [&] { return index_once(source_files_, path, merged_.source_files, path); });
      }
      merged_.frames.push_back(frame);
      key_.insert(key_.end(), {frame.function, frame.file, frame.line});
    }
    const auto [merged, added] = locations_.emplace(digest_of_ids(key_));
    if (added) {
      merged = static_cast<LocationId>(merged_.locations.size());
      merged_.locations.push_back(location);
    } else {
      merged_.frames.resize(location.first_frame);
    }
    return merged;
  }

  StackId add_stack(Part& part, StackId id) {
    stack_.clear();
    for (const LocationId at : part.profile.locations_of(id))
      stack_.push_back(remembered(part.locations[at], [&] { return add_location(part, at); }));
    return shared_.stack(stack_, part.profile.stacks[id].end);
  }

  // Views merge functions by their names, so that is where the difference must be.
  void label_ambiguous_addresses() {
    const auto is_unnamed = [](const Profile::Function& one) { return one.symbol.empty() || one.labelled; };
    const auto address_of = [](const Profile::Function& one) {
      return one.symbol.empty() ? fmt::format("{:#x}", one.start) : one.symbol;
    };
    // By a binary's name or an address: the only origin that has it, or nothing when several do.
    absl::flat_hash_map<std::string, std::string_view> sole_origin;
    for (const Profile::Function& function : merged_.functions) {
      if (!is_unnamed(function)) continue;
      const std::string_view origin = origins_[function.image].id;
      for (const std::string& name : {merged_.images[function.image].name, address_of(function)}) {
        std::string_view& sole = sole_origin.try_emplace(name, origin).first->second;
        if (sole != origin) sole = {};
      }
    }
    for (Profile::Function& function : merged_.functions) {
      if (!is_unnamed(function)) continue;
      const std::string address = address_of(function);
      if (!sole_origin[address].empty() && !sole_origin[merged_.images[function.image].name].empty()) continue;
      function.symbol = fmt::format("{} [{}]", address, origins_[function.image].label);
      function.labelled = true;
    }
  }

  using EventKind = std::tuple<std::string, std::string, bool, bool, bool>;

  const MergeOptions options_;
  Profile merged_;
  ProfileTables shared_{merged_};
  std::vector<CodeOrigin> origins_;  // by image
  std::map<std::pair<EventKind, u32>, u32> events_;
  absl::flat_hash_map<std::string, u32> hosts_;
  absl::flat_hash_map<std::string, u32> source_files_;
  std::map<std::tuple<std::string, std::string, std::string, NameProblem>, u32> images_;
  DigestTable<FunctionId> functions_;
  DigestTable<LocationId> locations_;
  DigestTable<size_t> entries_;
  std::vector<u32> key_;
  std::vector<LocationId> stack_;
};

ProfileMerger::ProfileMerger(MergeOptions options) : tables_(std::make_unique<Tables>(options)) {}
ProfileMerger::~ProfileMerger() = default;

std::vector<u32> ProfileMerger::add(const Profile& part, const std::string& file) { return tables_->add(part, file); }

Profile ProfileMerger::finish() && { return std::exchange(tables_, nullptr)->finish(); }

}  // namespace prof
