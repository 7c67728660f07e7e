#include "perfdata/container.h"

#include "base/units.h"
#include "perfdata/features.h"
#include "perfdata/layout.h"

namespace prof {
namespace {

constexpr std::string_view kLegacyMagic = "PERFFILE";
constexpr size_t kLargestAttr = 4096;

bool lies_within(const FileSection& section, const Input& input) {
  return section.offset <= input.size() && section.size <= input.size() - section.offset;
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
    if (!lies_within(section, input) || id_count > kIdLimit) return fail("its list of events is damaged");
    const Words ids(PROF_TRY(input.read(section.offset, section.size, id_buffer)));
    for (size_t index = 0; index < ids.size(); ++index) event.ids.push_back(ids[index]);
  }
  return events;
}

Status read_features(const Input& input, const FileHeader& header, Container& container) {
  Buffer buffer;
  u64 table = container.data_end;
  size_t unreadable = 0;
  for (u32 bit = 0; bit < kFeatureBitCount; ++bit) {
    if (!(header.features[bit / 64] >> bit % 64 & 1)) continue;
    Cursor entry(PROF_TRY(input.read(table, sizeof(FileSection), buffer)));
    table += sizeof(FileSection);
    const auto section = entry.read<FileSection>();
    if (entry.overran() || !lies_within(section, input) || section.size > kFeatureSizeLimit ||
        !decode_feature(bit, PROF_TRY(input.read(section.offset, section.size, buffer)), container.metadata)) {
      ++unreadable;
    }
  }
  if (unreadable != 0) {
    container.damage.push_back({fmt::format("{} at its end cannot be read", count_of(unreadable, "feature section")),
                                "the samples are all there, but event names and build-ids may be missing"});
  }
  return {};
}

}  // namespace

Result<Container> read_container(const Input& input) {
  Buffer buffer;
  const Bytes start = PROF_TRY(input.read(0, sizeof(FileHeader), buffer));
  if (!as_text(start).starts_with(kFileMagic) && !as_text(start).starts_with(kLegacyMagic)) {
    return fail("it is not a perf.data recording");
  }
  FileHeader header{.size = 0};
  std::copy(start.begin(), start.end(), reinterpret_cast<u8*>(&header));
  if (header.size == kPipeHeaderSize && start.size() >= kPipeHeaderSize) {
    return Container{.pipe = true, .data_start = kPipeHeaderSize, .data_end = input.size()};
  }
  if (start.size() < sizeof header) return fail("it is cut short inside its header");
  if (header.size == offsetof(FileHeader, features)) {
    header.features = {};
  } else if (header.size < sizeof header) {
    return fail("its header is damaged");
  }

  Container container{.data_start = std::min(header.data.offset, input.size()), .data_end = input.size()};
  container.metadata.events = PROF_TRY(read_events(input, header));
  if (!lies_within(header.data, input)) {
    container.damage.push_back(
        {fmt::format("it is cut short: its header promises {} of records, and {} are there",
                     format_size(header.data.size), format_size(container.data_end - container.data_start)),
         "copy it again if the original is whole"});
  } else if (header.data.size == 0) {
    container.damage.push_back({"its recorder never finished it", "it was killed, or is still running"});
  } else {
    container.data_end = header.data.offset + header.data.size;
    PROF_TRY(read_features(input, header, container));
  }
  return container;
}

}  // namespace prof
