// pprof's profile.proto. A protobuf's fields may come in any order, so it is compressed as it is made, and the table of
// strings comes last.
#include "export/pprof_export.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <numeric>
#include <protozero/pbf_writer.hpp>

#include "base/text.h"
#include "export/gzip_writer.h"
#include "profile/cgroup_labels.h"
#include "profile/sort_keys.h"
#include "profile/stack_rows.h"
#include "profile/thread_states.h"

namespace prof {
namespace {

// The numbers of the fields.
namespace pprof {
constexpr u32 kSampleType = 1, kSample = 2, kMapping = 3, kLocation = 4, kFunction = 5, kString = 6, kTime = 9,
              kDuration = 10, kPeriodType = 11, kPeriod = 12, kComment = 13, kDefaultSampleType = 14;
constexpr u32 kId = 1;  // of a mapping, location or function
namespace value_type {
constexpr u32 kType = 1, kUnit = 2;
}
namespace sample {
constexpr u32 kLocations = 1, kValues = 2, kLabel = 3;
}
namespace label {
constexpr u32 kKey = 1, kText = 2, kNumber = 3;
}
namespace mapping {
constexpr u32 kStart = 2, kLimit = 3, kFile = 5, kBuildId = 6, kHasFunctions = 7, kHasFiles = 8, kHasLines = 9,
              kHasInlines = 10;
}
namespace location {
constexpr u32 kMapping = 2, kAddress = 3, kLine = 4;
}
namespace line {
constexpr u32 kFunction = 1, kNumber = 2;
}
namespace function {
constexpr u32 kName = 2, kSystemName = 3, kFile = 4, kFirstLine = 5;
}
}  // namespace pprof

// The order of 0 to `count` by `key`.
template <typename Key>
std::vector<u32> order_by(size_t count, Key key) {
  std::vector<u32> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](u32 a, u32 b) { return key(a) < key(b); });
  return order;
}

bool is_program(const Profile::Binary& binary) {
  return binary.image.kind == Image::Kind::File && binary.name.find(".so") == std::string::npos;
}

class PprofWriter {
 public:
  PprofWriter(const StackExport& source, const FunctionNames& names, u64 start_unix_ns, bool for_store, GzipWriter gzip)
      : source_(source),
        profile_(source.profile),
        names_(names),
        start_unix_ns_(start_unix_ns),
        for_store_(for_store),
        gzip_(std::move(gzip)) {
    text("");
  }

  void write(const Sink& out) {
    write_heading();
    write_code();
    for (size_t index = 0; index < source_.events.size() && !out.failed(); ++index) write_samples(index);
    for (const std::string& string : strings_) {
      Message(pending_).add_string(pprof::kString, string);
      pass_on();
    }
    gzip_.write(pending_);
    gzip_.finish();
  }

 private:
  using Message = protozero::pbf_writer;

  // pprof prints its strings as they are.
  u64 text(std::string_view raw) {
    std::string safe = printable(raw);
    const auto [found, added] = string_ids_.try_emplace(safe, strings_.size());
    if (added) strings_.push_back(std::move(safe));
    return found->second;
  }

  void pass_on() {
    if (pending_.size() < (256 << 10)) return;
    gzip_.write(pending_);
    pending_.clear();
  }

  template <typename Fill>
  void write_message(u32 field, Fill fill) {
    {
      Message top(pending_);
      Message message(top, field);
      fill(message);
    }
    pass_on();
  }

  void write_value_type(u32 field, std::string_view type, std::string_view unit) {
    write_message(field, [&](Message& message) {
      message.add_uint64(pprof::value_type::kType, text(type));
      message.add_uint64(pprof::value_type::kUnit, text(unit));
    });
  }

  // Services that take pprof know "cpu" and "wall".
  std::string_view type_of(const ExportedEvent& event) const {
    const auto alike = [&](const ExportedEvent& other) {
      return other.in_nanoseconds && !other.timed_calls && other.wall == event.wall;
    };
    if (!event.in_nanoseconds || event.timed_calls || std::ranges::count_if(source_.events, alike) > 1)
      return event.name;
    return event.wall ? "wall" : "cpu";
  }

  void write_heading() {
    const auto unit_of = [](const ExportedEvent& event) { return event.in_nanoseconds ? "nanoseconds" : "count"; };
    for (const ExportedEvent& event : source_.events) {
      const std::string samples = source_.events.size() == 1 ? "samples" : fmt::format("{}_samples", type_of(event));
      write_value_type(pprof::kSampleType, samples, "count");
      write_value_type(pprof::kSampleType, type_of(event), unit_of(event));
    }
    if (!source_.events.empty()) {
      const ExportedEvent& first = source_.events.front();
      write_value_type(pprof::kPeriodType, type_of(first), unit_of(first));
      Message(pending_).add_uint64(pprof::kPeriod, first.total.period / std::max<u64>(first.total.samples, 1));
      Message(pending_).add_uint64(pprof::kDefaultSampleType, text(type_of(first)));
    }
    Message top(pending_);
    top.add_uint64(pprof::kTime, start_unix_ns_);
    top.add_uint64(pprof::kDuration, source_.duration_ns);
    for (const std::string& comment : source_.comments) top.add_uint64(pprof::kComment, text(comment));
  }

  // pprof takes the first mapping for the program, so the one with most samples under it leads.
  std::vector<u32> order_images() const {
    std::vector<u64> samples(profile_.images.size());
    for (const Profile::Entry& entry : profile_.entries) {
      const std::span<const LocationId> stack = profile_.locations_of(entry.stack);
      const auto program = std::find_if(stack.rbegin(), stack.rend(), [&](LocationId id) {
        return is_program(profile_.images[profile_.locations[id].image]);
      });
      if (program != stack.rend()) samples[profile_.locations[*program].image] += entry.weight.samples;
    }
    std::vector<std::string> identities;
    for (const Profile::Binary& binary : profile_.images) identities.push_back(identity_of(binary.image));
    return order_by(samples.size(), [&](u32 id) { return std::pair(~samples[id], std::string_view(identities[id])); });
  }

  // The mark of a cut is one more location.
  u32& number_of(std::optional<LocationId> location) { return location ? numbers_[*location] : numbers_.back(); }

  // Gives 1 to each location that an exported stack has.
  void mark_locations() {
    std::vector<bool> events(profile_.events.size());
    for (const ExportedEvent& event : source_.events) {
      for (const u32 member : event.members) events[member] = true;
    }
    std::vector<bool> stacks(profile_.stacks.size());
    for (const Profile::Entry& entry : profile_.entries) {
      if (events[entry.event]) stacks[entry.stack] = true;
    }
    for (StackId id = 0; id < stacks.size(); ++id) {
      if (!stacks[id]) continue;
      for (FrameWalk walk(profile_, id, Toward::Callers); !walk.done(); walk.leave_location())
        number_of(walk.location()) = 1;
    }
  }

  void write_code() {
    mark_locations();
    std::vector<std::vector<LocationId>> by_image(profile_.images.size());
    for (LocationId id = 0; id < profile_.locations.size(); ++id) {
      if (numbers_[id] != 0) by_image[profile_.locations[id].image].push_back(id);
    }
    u32 mappings = 0;
    u32 locations = 0;
    for (const ImageId image : order_images()) {
      std::vector<LocationId>& ids = by_image[image];
      if (ids.empty()) continue;
      std::ranges::sort(ids, {}, [&](LocationId id) { return profile_.locations[id].offset; });
      write_mapping(++mappings, profile_.images[image], ids);
      for (const LocationId id : ids) {
        numbers_[id] = ++locations;
        write_location(locations, mappings, profile_.locations[id].offset, lines_of(id));
      }
    }
    if (numbers_.back() == 0) return;
    numbers_.back() = ++locations;
    write_location(locations, 0, 0, {{function_id(kCutName.full, kCutName.full, ""), 0}});
  }

  // A Profile joins the processes that mapped a file, so each file is given as if mapped whole at address 0.
  void write_mapping(u32 id, const Profile::Binary& binary, std::span<const LocationId> locations) {
    bool named = false;
    bool has_lines = false;
    bool has_inlines = false;
    for (const LocationId location : locations) {
      const std::span<const Profile::Frame> frames = profile_.frames_of(location);
      named |= !profile_.functions[frames.back().function].symbol.empty();
      has_lines |= frames.front().line != 0;
      has_inlines |= frames.size() > 1;
    }
    const Image& image = binary.image;
    const bool by_address = image.kind == Image::Kind::Kernel || image.kind == Image::Kind::Anonymous ||
                            image.kind == Image::Kind::Unmapped;
    const u64 last = profile_.locations[locations.back()].offset;
    write_message(pprof::kMapping, [&](Message& mapping) {
      mapping.add_uint32(pprof::kId, id);
      mapping.add_uint64(pprof::mapping::kStart, by_address ? profile_.locations[locations.front()].offset : 0);
      mapping.add_uint64(pprof::mapping::kLimit, std::max(last, last + 1));
      mapping.add_uint64(pprof::mapping::kFile, text(image.kind == Image::Kind::File ? image.path : binary.name));
      mapping.add_uint64(pprof::mapping::kBuildId, text(to_hex(image.build_id)));
      // Without this pprof would name the code after whatever file has the path now, which only a build-id makes safe.
      mapping.add_bool(pprof::mapping::kHasFunctions, named || image.build_id.empty());
      mapping.add_bool(pprof::mapping::kHasFiles, has_lines);
      mapping.add_bool(pprof::mapping::kHasLines, has_lines);
      mapping.add_bool(pprof::mapping::kHasInlines, has_inlines);
    });
  }

  u32 function_id(std::string_view name, std::string_view symbol, std::string_view file, u32 first_line = 0) {
    const std::array<u64, 3> texts{text(name), text(symbol), text(file)};
    const auto [found, added] = function_ids_.try_emplace(texts, function_ids_.size() + 1);
    const u32 id = found->second;
    if (!added) return id;
    write_message(pprof::kFunction, [&](Message& function) {
      function.add_uint32(pprof::kId, id);
      function.add_uint64(pprof::function::kName, texts[0]);
      function.add_uint64(pprof::function::kSystemName, texts[1]);
      function.add_uint64(pprof::function::kFile, texts[2]);
      if (first_line != 0) function.add_uint32(pprof::function::kFirstLine, first_line);
    });
    return id;
  }

  struct Line {
    u32 function = 0;
    u32 number = 0;
  };

  // None for a file's code without a name, which pprof calls after its mapping, in brackets. A store may leave such
  // a frame out and charge its caller, so it is given that name.
  std::vector<Line> lines_of(LocationId location) {
    const std::string& binary = profile_.images[profile_.locations[location].image].name;
    std::vector<Line> lines;
    for (const Profile::Frame& frame : profile_.frames_of(location)) {
      const std::string& symbol = profile_.functions[frame.function].symbol;
      if (symbol.empty()) continue;
      u32& id = ids_by_frame_[{frame.function, frame.line == 0 ? ~u32{0} : frame.file}];
      if (const SourceName* source = profile_.functions[frame.function].source.get(); id == 0 && source != nullptr) {
        // pprof takes the brackets out of a name that equals its symbol, as if it were C++.
        const std::string& file = frame.line == 0 ? source->file : profile_.source_files[frame.file];
        id = function_id(names_.of(frame.function).shown, fmt::format("{}:{}", file, source->name), file,
                         source->first_line);
      } else if (id == 0) {
        id = function_id(names_.of(frame.function).shown, symbol,
                         frame.line == 0 ? std::string_view() : profile_.source_files[frame.file]);
      }
      lines.push_back({id, frame.line});
    }
    if (lines.empty() && (for_store_ || binary.starts_with('['))) {
      const std::string name = binary.starts_with('[') ? binary : fmt::format("[{}]", binary);
      lines.push_back({function_id(name, binary, ""), 0});
    }
    return lines;
  }

  void write_location(u32 id, u32 mapping, u64 address, const std::vector<Line>& lines) {
    write_message(pprof::kLocation, [&](Message& location) {
      location.add_uint32(pprof::kId, id);
      location.add_uint32(pprof::location::kMapping, mapping);
      location.add_uint64(pprof::location::kAddress, address);
      for (const Line& each : lines) {
        Message line(location, pprof::location::kLine);
        line.add_uint32(pprof::line::kFunction, each.function);
        line.add_uint32(pprof::line::kNumber, each.number);
      }
    });
  }

  auto labels_of(const Profile::Entry& entry) const {
    const Profile::Thread& thread = profile_.threads[entry.thread];
    return std::tie(profile_.hosts[thread.host], thread.pid, thread.tid, thread.comm, cgroup_of(profile_, entry),
                    entry.state);
  }

  // As the fields of a sample.
  std::string encode_labels(const Profile::Entry& entry, bool with_state) {
    const auto [host, pid, tid, comm, cgroup, state] = labels_of(entry);
    std::string fields;
    const auto add = [&](std::string_view key, u32 field, u64 value) {
      Message sample(fields);
      Message label(sample, pprof::sample::kLabel);
      label.add_uint64(pprof::label::kKey, text(key));
      label.add_uint64(field, value);
    };
    if (!for_store_) {
      if (!comm.empty()) add("thread", pprof::label::kText, text(comm));
      if (pid != kNoTask) add("pid", pprof::label::kNumber, pid);
      if (tid != kNoTask) add("tid", pprof::label::kNumber, tid);
      if (!cgroup.empty()) add("cgroup", pprof::label::kText, text(cgroup));
      const CgroupLabel& label = cgroup_label_of(profile_, entry);
      if (!label.unit.empty()) add("unit", pprof::label::kText, text(label.unit));
      if (!label.container.empty()) add("container", pprof::label::kText, text(label.container));
      if (!label.pod.empty()) add("pod", pprof::label::kText, text(label.pod));
      if (!label.pod_namespace.empty()) add("namespace", pprof::label::kText, text(label.pod_namespace));
      if (!host.empty()) add("host", pprof::label::kText, text(host));
    }
    if (with_state) add("state", pprof::label::kText, text(state_name(state)));
    return fields;
  }

  void write_samples(size_t event_index) {
    const ExportedEvent& event = source_.events[event_index];
    const auto key_of = [](const Profile::Entry& entry) {
      return std::tuple(entry.event, entry.thread, entry.cgroup, entry.state);
    };
    absl::flat_hash_map<std::tuple<u32, u32, u32, ThreadState>, u32> headings;
    std::vector<const Profile::Entry*> examples;
    for (const Profile::Entry& entry : profile_.entries) {
      if (!std::ranges::binary_search(event.members, entry.event)) continue;
      if (headings.try_emplace(key_of(entry)).second) examples.push_back(&entry);
    }
    std::vector<std::string> labels;
    for (const u32 index : order_by(examples.size(), [&](u32 at) { return labels_of(*examples[at]); })) {
      std::string fields = encode_labels(*examples[index], event.wall);
      if (labels.empty() || labels.back() != fields) labels.push_back(std::move(fields));
      headings[key_of(*examples[index])] = static_cast<u32>(labels.size() - 1);
    }
    const auto heading = [&](const Profile::Entry& entry) { return headings.find(key_of(entry))->second; };
    const auto append = [&](FrameWalk walk, std::vector<u32>& numbers) {
      for (; !walk.done(); walk.leave_location()) numbers.push_back(number_of(walk.location()));
    };
    const StackRows rows(profile_, event.members, {heading, append});

    std::vector<u64> values(2 * source_.events.size());
    std::string fields;
    for (const StackRows::Row& row : rows.weighed(event.members)) {
      values[2 * event_index] = row.weight.samples;
      values[2 * event_index + 1] = row.weight.period;
      fields = labels[row.numbers.front()];
      Message sample(fields);
      sample.add_packed_uint32(pprof::sample::kLocations, row.numbers.rbegin(), row.numbers.rend() - 1);
      sample.add_packed_uint64(pprof::sample::kValues, values.begin(), values.end());
      Message(pending_).add_message(pprof::kSample, fields);
      pass_on();
    }
  }

  const StackExport& source_;
  const Profile& profile_;
  const FunctionNames& names_;
  u64 start_unix_ns_;
  bool for_store_;
  GzipWriter gzip_;
  std::string pending_;
  std::vector<std::string> strings_;
  absl::flat_hash_map<std::string, u64> string_ids_;
  absl::flat_hash_map<std::array<u64, 3>, u32> function_ids_;
  absl::flat_hash_map<std::pair<FunctionId, u32>, u32> ids_by_frame_;           // with the frame's file
  std::vector<u32> numbers_ = std::vector<u32>(profile_.locations.size() + 1);  // by location
};

}  // namespace

Status write_pprof(Sink& out, const StackExport& source) {
  const FunctionNames names(source.profile, source.form);
  PprofWriter(source, names, source.started_unix_s * kNsPerSecond, false, PROF_TRY(GzipWriter::start(out))).write(out);
  return {};
}

Result<std::string> pprof_for_store(const StackExport& source, const FunctionNames& names, u64 start_unix_ns) {
  Sink out;
  PprofWriter(source, names, start_unix_ns, true, PROF_TRY(GzipWriter::start(out))).write(out);
  return out.text();
}

}  // namespace prof
