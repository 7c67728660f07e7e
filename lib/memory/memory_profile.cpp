#include "memory/memory_profile.h"

#include <absl/container/flat_hash_set.h>

#include "memory/access_counter.h"
#include "samples/scan.h"

namespace prof {
namespace {

constexpr size_t kMostAccessCounters = 8;

using MemoryEvents = std::vector<std::optional<MemoryEvent>>;

MemoryEvents find_memory_events(const Recording& recording) {
  MemoryEvents events(recording.events().size());
  for (u32 index = 0; index < events.size(); ++index) {
    const Attr& attr = recording.events()[index].attr;
    const IbsSource source = ibs_source(recording.metadata(), attr);
    const bool of_hardware =
        attr.type != PERF_TYPE_SOFTWARE && attr.type != PERF_TYPE_TRACEPOINT && attr.type != PERF_TYPE_BREAKPOINT;
    if (source.kind != IbsKind::None && (attr.sample_type & PERF_SAMPLE_RAW)) {
      events[index] = {.event = index, .registers = source, .has_latency = true};
    } else if (of_hardware && (attr.sample_type & PERF_SAMPLE_DATA_SRC)) {
      const bool weighed = (attr.sample_type & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT)) != 0;
      events[index] = {.event = index, .has_latency = weighed};
    }
  }
  return events;
}

std::string name_of_mapping(const Image& image) {
  if (image.in_kernel()) return "[kernel]";
  if (image.kind != Image::Kind::Anonymous) return short_name(image);
  return image.path.empty() || image.path == "//anon" ? "[anon]" : image.path;
}

std::vector<DataPlace> name_data_places(const ReadingContext& context, std::span<const DataKey> keys) {
  const ImageTable& images = context.model().images();
  std::vector<DataPlace> places;
  std::map<ImageId, std::vector<size_t>> by_file;
  for (const DataKey& key : keys) {
    if (key.file != ImageTable::kUnmapped) by_file[key.file].push_back(places.size());
    places.push_back({key.pid, key.address, name_of_mapping(images[key.mapping])});
  }
  for (const auto& [file, members] : by_file) {
    std::vector<u64> offsets;
    for (const size_t member : members) offsets.push_back(keys[member].file_offset);
    std::vector<DataSymbol> symbols = name_data(context.symbolizer(), images[file], offsets);
    for (size_t index = 0; index < members.size(); ++index) {
      if (symbols[index].name.empty()) continue;
      places[members[index]].mapping = short_name(images[file]);
      places[members[index]].symbol = std::move(symbols[index]);
    }
  }
  return places;
}

// Sums the rows whose subjects have the same `identity`, which also orders those that cost the same.
template <typename Identity>
void merge_and_rank(std::vector<MemoryRow>& rows, Identity identity) {
  std::sort(rows.begin(), rows.end(),
            [&](const MemoryRow& a, const MemoryRow& b) { return identity(a.subject) < identity(b.subject); });
  size_t kept = 0;
  for (const MemoryRow& row : rows) {
    if (kept == 0 || identity(rows[kept - 1].subject) != identity(row.subject)) {
      rows[kept++] = row;
      continue;
    }
    rows[kept - 1].counts += row.counts;
    for (size_t level = 0; level < kMemoryLevels; ++level) rows[kept - 1].served[level] += row.served[level];
  }
  rows.resize(kept);
  std::stable_sort(rows.begin(), rows.end(), [](const MemoryRow& a, const MemoryRow& b) {
    return std::tie(a.counts.cost, a.counts.samples) > std::tie(b.counts.cost, b.counts.samples);
  });
}

void rank_tables(const MemoryProfile& memory, MemoryEvent& event) {
  const Profile& profile = memory.profile;
  const auto in_image = [&](ImageId id, const u64& offset) {
    const Image& image = profile.images[id].image;
    return std::tie(image.path, image.build_id, image.content_hash, image.inode, image.pid, offset);
  };
  const auto function = [&](LocationId id) {
    const Profile::Function& found = profile.functions[profile.function_at(id)];
    return in_image(found.image, found.start);
  };
  merge_and_rank(event.levels, [](u32 level) { return level; });
  merge_and_rank(event.code,
                 [&](LocationId id) { return in_image(profile.locations[id].image, profile.locations[id].offset); });
  merge_and_rank(event.branches, function);
  merge_and_rank(event.fetches, function);
  merge_and_rank(event.data, [&](u32 id) {
    const DataPlace& place = memory.data[id];
    return std::tie(place.pid, place.address, place.mapping, place.symbol.name);
  });
  event.objects = event.data;
  merge_and_rank(event.objects, [&](u32 id) {
    const DataPlace& place = memory.data[id];
    return std::tie(place.pid, place.mapping, place.symbol.name);
  });
}

// Gives each table one row for a subject.
class RowCollector {
 public:
  explicit RowCollector(const Profile& profile) : profile_(profile) {}

  void add(MemoryEvent& event, const AccessCounter::Key& key, const AccessCounts& counts) {
    const auto& [site, kind, level, data] = key;
    const LocationId location = profile_.locations_of(std::get<2>(site)).front();
    event.chosen[static_cast<size_t>(kind)] += counts;
    if (kind == AccessKind::Branch) row(event.branches, location).counts += counts;
    if (kind == AccessKind::Fetch) row(event.fetches, location).counts += counts;
    if (kind != AccessKind::Load) return;
    add_loads(row(event.levels, static_cast<u32>(level)), level, counts);
    add_loads(row(event.code, location), level, counts);
    if (data.address == 0) return;
    const auto [id, added] = data_ids_.try_emplace(data, data_.size());
    if (added) data_.push_back(data);
    add_loads(row(event.data, id->second), level, counts);
  }

  std::span<const DataKey> data() const { return data_; }

 private:
  static void add_loads(MemoryRow& row, MemoryLevel level, const AccessCounts& counts) {
    row.counts += counts;
    row.served[static_cast<size_t>(level)] += counts.samples;
  }

  MemoryRow& row(std::vector<MemoryRow>& table, u32 subject) {
    const auto [index, added] = rows_.try_emplace({&table, subject}, table.size());
    return added ? table.emplace_back(MemoryRow{.subject = subject}) : table[index->second];
  }

  const Profile& profile_;
  absl::flat_hash_map<std::pair<const void*, u32>, size_t> rows_;
  absl::flat_hash_map<DataKey, u32> data_ids_;
  std::vector<DataKey> data_;
};

}  // namespace

AccessCounts& AccessCounts::operator+=(const AccessCounts& other) {
  samples += other.samples;
  latency_cycles += other.latency_cycles;
  misses += other.misses;
  l1_tlb_misses += other.l1_tlb_misses;
  tlb_misses += other.tlb_misses;
  cost += other.cost;
  return *this;
}

Result<MemoryProfile> load_memory_profile(const Recording& recording, LoadOptions options, const Filter& filter) {
  MemoryEvents events = find_memory_events(recording);
  if (std::none_of(events.begin(), events.end(), [](const auto& event) { return event.has_value(); })) {
    return fail(fmt::format("{} has no event that describes memory accesses", recording.path()),
                "on AMD, record with -e ibs_op//; on Intel, with -e cpu/mem-loads,ldlat=30/P -d -W");
  }
  options.keep_callers = false;
  ReadingContext context(recording, options.symbols);
  Scan scan(context, std::move(options));
  std::deque<AccessCounter> counters;
  PROF_TRY(scan.run([&] { return scan.read(counters, kMostAccessCounters, events); }));
  MemoryProfile memory{std::move(scan.profile)};
  Profile& profile = memory.profile;
  memory.filtered = apply_filter(profile, filter);

  absl::flat_hash_set<AccessSite> chosen;
  for (const Profile::Entry& entry : profile.entries) chosen.emplace(entry.event, entry.thread, entry.stack);
  RowCollector rows(profile);
  for (; !counters.empty(); counters.pop_front()) {
    for (const auto& [site, total] : counters.front().sites) {
      if (chosen.contains(site)) events[std::get<0>(site)]->without_code_address += total.without_code_address;
    }
    for (const auto& [key, counts] : counters.front().accesses) {
      const AccessSite& site = std::get<AccessSite>(key);
      MemoryEvent& event = *events[std::get<0>(site)];
      event.unfiltered[static_cast<size_t>(std::get<AccessKind>(key))] += counts;
      if (chosen.contains(site)) rows.add(event, key, counts);
    }
  }
  memory.data = name_data_places(context, rows.data());
  for (std::optional<MemoryEvent>& event : events) {
    if (event) rank_tables(memory, memory.events.emplace_back(std::move(*event)));
  }
  return memory;
}

}  // namespace prof
