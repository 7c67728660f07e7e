#include "perfdata/features.h"

#include "perfdata/layout.h"

namespace prof {
namespace {

constexpr size_t kTextAlignment = 64;
constexpr size_t kBuildIdRoom = 20;
constexpr u16 kBuildIdHasSize = 1U << 15;
constexpr u32 kZstd = 1;

std::string take_text(Cursor& in) { return std::string(in.padded_text(in.u32())); }

void put_text(Encoder& out, std::string_view text) {
  out.u32(static_cast<u32>(round_up(text.size() + 1, kTextAlignment)));
  out.padded_text(text, kTextAlignment);
}

// Calls `take` once for each of the items that a leading count promises, while the bytes last.
template <typename Take>
void take_list(Cursor& in, Take take) {
  const u32 count = in.u32();
  if (count > kListLimit) in.skip(in.remaining() + 1);
  for (u32 left = count; left > 0 && !in.overran(); --left) take();
}

template <typename Items, typename Put>
void put_list(Encoder& out, const Items& items, Put put) {
  if (items.empty()) return;
  out.u32(static_cast<u32>(items.size()));
  for (const auto& item : items) put(item);
}

void take_event_names(Cursor& in, Metadata& metadata) {
  std::unordered_map<u64, size_t> by_id;
  for (size_t index = 0; index < metadata.events.size(); ++index) {
    for (const u64 id : metadata.events[index].ids) by_id.emplace(id, index);
  }
  const u32 count = in.u32();
  const u32 attr_size = in.u32();
  for (size_t position = 0; position < count && !in.overran(); ++position) {
    in.skip(attr_size);
    const u32 id_count = in.u32();
    std::string name = take_text(in);
    const Words ids = in.words(id_count);
    const auto found = ids.empty() ? by_id.end() : by_id.find(ids[0]);
    const size_t index = found == by_id.end() ? position : found->second;
    if (index < metadata.events.size() && !in.overran()) metadata.events[index].name = std::move(name);
  }
}

void put_event_names(Encoder& out, const Metadata& metadata) {
  out.u32(static_cast<u32>(metadata.events.size()));
  out.u32(kStoredAttrSize);
  for (const RecordedEvent& event : metadata.events) {
    encode_attr(event.attr, out);
    out.u32(static_cast<u32>(event.ids.size()));
    put_text(out, event.name);
    out.bytes(Words(event.ids).bytes());
  }
}

void take_build_ids(Cursor& in, Metadata& metadata) {
  for (const Record record : Records(in.rest())) {
    if (metadata.build_ids.size() == kListLimit) return in.skip(1);
    if (auto entry = decode_build_id(record)) metadata.build_ids.push_back(std::move(*entry));
  }
}

void put_build_ids(Encoder& out, const Metadata& metadata) {
  Buffer records;
  for (const BuildIdEntry& entry : metadata.build_ids) {
    const size_t size = std::min(entry.id.size(), kBuildIdRoom);
    RecordEncoder record(records, 0, entry.cpu_mode | kBuildIdHasSize);
    record.i32(-1);  // the host, not a guest
    record.bytes(Bytes(entry.id).first(size));
    record.zeros(kBuildIdRoom - size);
    record.u32(static_cast<u32>(size));
    record.padded_text(entry.path, kTextAlignment);
  }
  out.bytes(records);
}

// A `put` that writes nothing leaves its feature out.
struct Feature {
  u32 bit;
  void (*take)(Cursor& in, Metadata& metadata);
  void (*put)(Encoder& out, const Metadata& metadata);
};

template <std::string Metadata::*Field>
constexpr Feature text_feature(u32 bit) {
  return {bit, [](Cursor& in, Metadata& m) { m.*Field = take_text(in); },
          [](Encoder& out, const Metadata& m) {
            if (!(m.*Field).empty()) put_text(out, m.*Field);
          }};
}

constexpr Feature kFeatures[] = {
    {kFeatureTracingData,
     [](Cursor& in, Metadata& m) {
       const Bytes bytes = in.rest();
       m.tracing_data.assign(bytes.begin(), bytes.end());
     },
     [](Encoder& out, const Metadata& m) { out.bytes(m.tracing_data); }},
    {kFeatureBuildIds, take_build_ids, put_build_ids},
    text_feature<&Metadata::hostname>(kFeatureHostname),
    text_feature<&Metadata::kernel_release>(kFeatureKernelRelease),
    text_feature<&Metadata::recorder_version>(kFeatureVersion),
    text_feature<&Metadata::architecture>(kFeatureArchitecture),
    {kFeatureCpuCounts,
     [](Cursor& in, Metadata& m) {
       m.cpus_available = in.u32();
       m.cpus_online = in.u32();
     },
     [](Encoder& out, const Metadata& m) {
       if (m.cpus_online == 0) return;
       out.u32(m.cpus_available);
       out.u32(m.cpus_online);
     }},
    text_feature<&Metadata::cpu_description>(kFeatureCpuDescription),
    text_feature<&Metadata::cpu_id>(kFeatureCpuId),
    {kFeatureMemory, [](Cursor& in, Metadata& m) { m.memory_kb = in.u64(); },
     [](Encoder& out, const Metadata& m) {
       if (m.memory_kb != 0) out.u64(m.memory_kb);
     }},
    {kFeatureCommandLine,
     [](Cursor& in, Metadata& m) { take_list(in, [&] { m.command_line.push_back(take_text(in)); }); },
     [](Encoder& out, const Metadata& m) {
       put_list(out, m.command_line, [&](const std::string& word) { put_text(out, word); });
     }},
    {kFeatureEventNames, take_event_names, put_event_names},
    {kFeaturePmuTypes,
     [](Cursor& in, Metadata& m) {
       take_list(in, [&] {
         const u32 type = in.u32();
         m.pmu_types.emplace_back(take_text(in), type);
       });
     },
     [](Encoder& out, const Metadata& m) {
       put_list(out, m.pmu_types, [&](const auto& pmu) {
         out.u32(pmu.second);
         put_text(out, pmu.first);
       });
     }},
    {kFeatureGroups,
     [](Cursor& in, Metadata& m) { take_list(in, [&] {
                                     m.groups.push_back({take_text(in), in.u32(), in.u32()});
                                   }); },
     [](Encoder& out, const Metadata& m) {
       put_list(out, m.groups, [&](const EventGroup& group) {
         put_text(out, group.name);
         out.u32(group.leader);
         out.u32(group.members);
       });
     }},
    {kFeatureSampleTimes,
     [](Cursor& in, Metadata& m) {
       const TimeRange times{in.u64(), in.u64()};
       if (times.last_ns != 0 && times.first_ns <= times.last_ns) m.sample_times = times;
     },
     [](Encoder& out, const Metadata& m) {
       if (!m.sample_times) return;
       out.u64(m.sample_times->first_ns);
       out.u64(m.sample_times->last_ns);
     }},
    {kFeatureClockResolution, [](Cursor& in, Metadata& m) { m.clock_resolution_ns = in.u64(); },
     [](Encoder& out, const Metadata& m) {
       if (m.clock_resolution_ns) out.u64(*m.clock_resolution_ns);
     }},
    {kFeatureCompression,
     [](Cursor& in, Metadata& m) {
       in.skip(8);  // version and algorithm
       m.compression = Compression{in.u32(), in.u32(), in.u32()};
     },
     [](Encoder& out, const Metadata& m) {
       if (!m.compression) return;
       for (const u32 word : {0U, kZstd, m.compression->level, m.compression->ratio, m.compression->largest_content}) {
         out.u32(word);
       }
     }},
    {kFeatureClockReference,
     [](Cursor& in, Metadata& m) {
       in.skip(4);  // version
       m.clock_reference = ClockReference{in.u32(), in.u64(), in.u64()};
     },
     [](Encoder& out, const Metadata& m) {
       if (!m.clock_reference) return;
       out.u32(1);
       out.u32(m.clock_reference->clock_id);
       out.u64(m.clock_reference->wall_ns);
       out.u64(m.clock_reference->clock_ns);
     }},
};

}  // namespace

std::map<u32, Buffer> encode_features(const Metadata& metadata) {
  std::map<u32, Buffer> sections = metadata.other_features;
  for (const Feature& feature : kFeatures) {
    Buffer section;
    Encoder out(section);
    feature.put(out, metadata);
    if (!section.empty()) sections[feature.bit] = std::move(section);
  }
  return sections;
}

bool decode_feature(u32 bit, Bytes section, Metadata& metadata) {
  if (section.empty()) return true;
  for (const Feature& feature : kFeatures) {
    if (feature.bit != bit) continue;
    Cursor in(section);
    feature.take(in, metadata);
    return !in.overran();
  }
  metadata.other_features[bit].assign(section.begin(), section.end());
  return true;
}

std::vector<u32> unknown_features(const Metadata& metadata) {
  constexpr u32 kLastOfPerf = 31;
  constexpr u32 kLastOfSimpleperf = 134;
  std::vector<u32> bits;
  for (const auto& [bit, section] : metadata.other_features) {
    if (bit > kLastOfPerf && (bit < kFeatureSimpleperfSymbols || bit > kLastOfSimpleperf)) bits.push_back(bit);
  }
  return bits;
}

void set_pmu_capability(Metadata& metadata, std::string_view pmu, std::string_view name, std::string_view value) {
  constexpr u32 kFeaturePmuCapabilities = 31;
  Encoder out(metadata.other_features[kFeaturePmuCapabilities] = {});
  out.u32(1);  // PMUs
  out.u32(1);  // capabilities
  for (const std::string_view text : {name, value, pmu}) put_text(out, text);
}

Attr decode_attr(Bytes bytes) {
  Attr attr{};
  std::copy_n(bytes.begin(), std::min(bytes.size(), sizeof attr), reinterpret_cast<u8*>(&attr));
  return attr;
}

void encode_attr(const Attr& attr, Encoder& out) {
  Attr stored = attr;
  stored.size = kStoredAttrSize;
  out.bytes(bytes_of(stored).first(kStoredAttrSize));
}

std::optional<BuildIdEntry> decode_build_id(Record record) {
  Cursor in(record.body());
  in.skip(4);
  const Bytes room = in.bytes(kBuildIdRoom);
  const size_t stated_size = in.u32() & 0xff;
  const std::string_view path = in.padded_text(in.remaining());
  if (in.overran()) return std::nullopt;
  const Bytes id = record.misc() & kBuildIdHasSize ? room.first(std::min(stated_size, kBuildIdRoom)) : room;
  return BuildIdEntry{std::string(path), Buffer(id.begin(), id.end()),
                      static_cast<u16>(record.misc() & PERF_RECORD_MISC_CPUMODE_MASK)};
}

}  // namespace prof
