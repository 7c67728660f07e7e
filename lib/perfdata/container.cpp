#include "perfdata/container.h"

#include "base/units.h"
#include "perfdata/event_names.h"
#include "perfdata/features.h"
#include "perfdata/file_kind.h"
#include "perfdata/layout.h"

namespace prof {
namespace {

constexpr size_t kLargestAttr = 4096;
constexpr const char* kLostFeatures =
    "perf says at the end of the file which kernel ran, so kernel functions may have no names;\n"
    "if it was recorded here since the last boot, add --kallsyms /proc/kallsyms";

bool lies_within(const FileSection& section, const Input& input) {
  const u64 size = input.parts().front().end;
  return section.offset <= size && section.size <= size - section.offset;
}

Result<std::vector<RecordedEvent>> read_events(const Input& input, const FileHeader& header) {
  const u64 entry_size = header.attr_entry_size;
  if (entry_size < PERF_ATTR_SIZE_VER0 + sizeof(FileSection) || entry_size > kLargestAttr ||
      header.attrs.size % entry_size != 0) {
    return fail("its header is damaged");
  }
  if (header.attrs.size / entry_size > kStoredEventLimit) {
    return fail(fmt::format("it claims more than {} events, which is prof's limit", format_count(kStoredEventLimit)));
  }
  if (!lies_within(header.attrs, input)) return fail("it is cut short before its first record");

  std::vector<RecordedEvent> events;
  Buffer entry_buffer;
  Buffer id_buffer;
  u64 id_count = 0;
  for (u64 offset = 0; offset < header.attrs.size; offset += entry_size) {
    Cursor entry(PROF_TRY(input.read(header.attrs.offset + offset, entry_size, entry_buffer)));
    RecordedEvent& event = events.emplace_back();
    event.attr = decode_attr(entry.bytes(entry_size - sizeof(FileSection)));
    const auto section = entry.read<FileSection>();
    id_count += section.size / 8;
    if (!lies_within(section, input)) return fail("its list of events is damaged");
    if (id_count > kIdLimit)
      return fail(fmt::format("it claims more than {} counters, which is prof's limit", format_count(kIdLimit)));
    const Words ids(PROF_TRY(input.read(section.offset, section.size, id_buffer)));
    for (size_t index = 0; index < ids.size(); ++index) event.ids.push_back(ids[index]);
  }
  return events;
}

Status read_features(const Input& input, const FileHeader& header, Container& container) {
  Buffer buffer;
  u64 table = container.data_end;
  size_t unreadable = 0;
  u64 total_size = 0;
  for (u32 bit = 0; bit < kFeatureBitCount; ++bit) {
    if (!(header.features[bit / 64] >> bit % 64 & 1)) continue;
    Cursor entry(PROF_TRY(input.read(table, sizeof(FileSection), buffer)));
    table += sizeof(FileSection);
    const auto section = entry.read<FileSection>();
    const bool present = !entry.overran() && lies_within(section, input);
    total_size += present ? section.size : 0;
    if (total_size > kFeatureSizeLimit) {
      return fail(
          fmt::format("its feature sections take more than {}, which is prof's limit", format_size(kFeatureSizeLimit)));
    }
    if (!present ||
        !decode_feature(bit, PROF_TRY(input.read(section.offset, section.size, buffer)), container.metadata)) {
      ++unreadable;
    }
  }
  if (unreadable != 0) {
    container.damage.push_back({fmt::format("{} at its end cannot be read", count_of(unreadable, "feature section")),
                                "the samples are all there, but event names and build-ids may be missing"});
  }
  if (container.metadata.other_features.contains(kFeatureDirectory) && input.thread_files() == 0) {
    container.damage.push_back({"it is only the first file of a 'perf record --threads' directory",
                                "the samples are in the data.N files; name the directory that has them all"});
  }
  return {};
}

Status read_event_types(const Input& input, const FileSection& section, std::vector<RecordedEvent>& events) {
  constexpr size_t kEntrySize = 72;
  constexpr size_t kMostEntries = 256;
  Buffer buffer;
  Cursor in(PROF_TRY(input.read(section.offset, std::min(section.size, u64{kMostEntries * kEntrySize}), buffer)));
  while (in.remaining() >= kEntrySize) apply_event_type(in.bytes(kEntrySize), events);
  return {};
}

}  // namespace

Result<Container> read_container(const Input& input) {
  Buffer buffer;
  const u64 size = input.parts().front().end;
  const Bytes head = PROF_TRY(input.read(0, std::min<u64>(size, kFileHeadSize), buffer));
  const Bytes start = head.first(std::min(head.size(), sizeof(FileHeader)));
  FileHeader header{.size = 0};
  std::copy(start.begin(), start.end(), reinterpret_cast<u8*>(&header));
  // The old magic reads the same in either byte order, but the size that follows does not.
  const bool legacy = as_text(start).starts_with(kLegacyMagic) && static_cast<u32>(header.size) != 0;
  if (!as_text(start).starts_with(kFileMagic) && !legacy) return fail(explain_other_file(head));
  if (header.size == kPipeHeaderSize && start.size() >= kPipeHeaderSize) {
    return Container{.pipe = true, .data_start = kPipeHeaderSize, .data_end = size};
  }
  if (start.size() < sizeof header) return fail("it is cut short inside its header");
  if (header.size == offsetof(FileHeader, features)) {
    header.features = {};
  } else if (header.size < sizeof header) {
    return fail("its header is damaged");
  }

  Container container{.data_start = std::min(header.data.offset, size), .data_end = size};
  container.metadata.events = PROF_TRY(read_events(input, header));
  if (!lies_within(header.data, input)) {
    container.damage.push_back(
        {fmt::format("it is cut short: its header promises {} of records, and {} are there",
                     format_size(header.data.size), format_size(container.data_end - container.data_start)),
         fmt::format("copy it again if the original is whole\n{}", kLostFeatures)});
  } else if (header.data.size == 0) {
    container.damage.push_back({"its recorder never finished it: it was killed, or is still running", kLostFeatures});
  } else {
    container.data_end = header.data.offset + header.data.size;
    PROF_TRY(read_features(input, header, container));
  }
  PROF_TRY(read_event_types(input, header.event_types, container.metadata.events));
  return container;
}

}  // namespace prof
