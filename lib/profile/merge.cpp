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
  Tables() { merged_.hosts.clear(); }

  std::vector<u32> add(const Profile& profile, const std::string& file) {
    const std::string& host = profile.hosts[0].empty() ? file : profile.hosts[0];
    Part part{profile, file, index_once(hosts_, host, merged_.hosts, host)};
    std::vector<u32> events = add_events(profile);
    for (Profile::Entry entry : profile.entries) {
      entry.event = events[entry.event];
      entry.thread = thread(part, entry.thread);
      entry.cgroup =
          remembered(part.cgroups[entry.cgroup], [&] { return shared_.cgroup(profile.cgroups[entry.cgroup]); });
      entry.stack = remembered(part.stacks[entry.stack], [&] { return add_stack(part, entry.stack); });
      entry.detail =
          remembered(part.details[entry.detail], [&] { return shared_.detail(profile.details[entry.detail]); });
      entry.slice = 0;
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
    u32 host;
    std::vector<u32> images = std::vector(profile.images.size(), kNotMerged);
    std::vector<u32> functions = std::vector(profile.functions.size(), kNotMerged);
    std::vector<u32> locations = std::vector(profile.locations.size(), kNotMerged);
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
    const auto [index, added] = entries_.emplace(digest_of_ids(std::array{
        entry.event, entry.thread, entry.cgroup, entry.cpu, entry.stack, static_cast<u32>(entry.state), entry.detail}));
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
  }

  u32 thread(Part& part, u32 id) {
    return remembered(part.threads[id], [&] {
      Profile::Thread thread = part.profile.threads[id];
      thread.host = part.host;
      return shared_.thread(std::move(thread));
    });
  }

  ImageId image(Part& part, ImageId id) {
    return remembered(part.images[id], [&] {
      const Profile::Binary& binary = part.profile.images[id];
      // An image that has yet to be named must stay the very file that ran.
      const bool named = !part.profile.frames.empty();
      CodeOrigin origin = named ? origin_of(binary.image, part.file) : CodeOrigin{identity_of(binary.image)};
      const ImageId merged =
          index_once(images_, {origin.id, binary.image.path, binary.name, binary.problem}, merged_.images, binary);
      if (merged == origins_.size()) origins_.push_back(std::move(origin));
      return merged;
    });
  }

  FunctionId function(Part& part, FunctionId id) {
    return remembered(part.functions[id], [&] {
      Profile::Function function = part.profile.functions[id];
      function.image = image(part, function.image);
      return index_once(functions_, {function.image, function.start, function.symbol}, merged_.functions, function);
    });
  }

  // The frames are part of the key, as one recording may have names for an address and another none.
  LocationId add_location(Part& part, LocationId id) {
    Profile::Location location = part.profile.locations[id];
    location.image = image(part, location.image);
    location.first_frame = static_cast<u32>(merged_.frames.size());
    key_ = {location.image, static_cast<u32>(location.offset), static_cast<u32>(location.offset >> 32)};
    for (Profile::Frame frame : part.profile.frames_of(id)) {
      frame.function = function(part, frame.function);
      if (frame.line == 0) {
        frame.file = 0;
      } else {
        const std::string& path = part.profile.source_files[frame.file];
        frame.file = index_once(source_files_, path, merged_.source_files, path);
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

  Profile merged_;
  ProfileTables shared_{merged_};
  std::vector<CodeOrigin> origins_;  // by image
  std::map<std::pair<EventKind, u32>, u32> events_;
  absl::flat_hash_map<std::string, u32> hosts_;
  absl::flat_hash_map<std::string, u32> source_files_;
  std::map<std::tuple<std::string, std::string, std::string, NameProblem>, u32> images_;
  absl::flat_hash_map<std::tuple<ImageId, u64, std::string>, u32> functions_;
  DigestTable<LocationId> locations_;
  DigestTable<size_t> entries_;
  std::vector<u32> key_;
  std::vector<LocationId> stack_;
};

ProfileMerger::ProfileMerger() : tables_(std::make_unique<Tables>()) {}
ProfileMerger::~ProfileMerger() = default;

std::vector<u32> ProfileMerger::add(const Profile& part, const std::string& file) { return tables_->add(part, file); }

Profile ProfileMerger::finish() && { return std::exchange(tables_, nullptr)->finish(); }

}  // namespace prof
