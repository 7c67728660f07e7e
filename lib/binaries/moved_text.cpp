#include "binaries/moved_text.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <climits>
#include <set>

#include "base/cursor.h"
#include "base/file.h"
#include "base/units.h"
#include "runtimes/target_memory.h"
#include "symbols/image_file.h"

namespace prof {
namespace {

using MovedPart = MovedText::Text;

constexpr u64 kComparedPages = 64;
constexpr u64 kCopyingTimeNs = 3 * kNsPerSecond;
constexpr size_t kMostDisplaced = 256;
constexpr size_t kMostOverlaps = 16;

u64 page_start(u64 address) { return address - address % page_size(); }

bool is_scratch_path(std::string_view path) {
  return is_anonymous_path(path) || path.starts_with("/memfd:") || without_deleted_mark(path) != path;
}

std::optional<MovedPart> part_within(MovedPart text, const MapRecord& record) {
  const u64 start = std::max(text.start, record.start);
  text.end = std::min(text.end, record.start + record.size);
  if (text.pid != record.pid || start >= text.end || text.image.path == record.path) return std::nullopt;
  text.offset += start - std::exchange(text.start, start);
  return text;
}

// The lowest mapping in the range that is not generated code.
const Mapping* first_other_than_jit(const AddressSpace& space, u64 start, u64 end) {
  if (start >= end || space.has_only_jit_in(start, end)) return nullptr;
  while (end - start > 1) {
    const u64 middle = start + (end - start) / 2;
    (space.has_only_jit_in(start, middle) ? start : end) = middle;
  }
  return space.find(start);
}

bool is_resident(int pagemap, u64 address) {
  constexpr u64 kPresentOrSwapped = u64{3} << 62;
  std::array<u8, sizeof(u64)> entry{};
  return read_at(pagemap, address / page_size() * entry.size(), entry) &&
         (load<u64>(entry.data()) & kPresentOrSwapped) != 0;
}

std::optional<u64> entry_address(const std::string& task, bool wide) {
  constexpr u64 kEntryKey = 9;  // AT_ENTRY
  const std::string vector = read_file(task + "/auxv").value_or("");
  for (Cursor in(as_bytes(vector)); in.remaining() > 0 && !in.overran();) {
    const u64 key = wide ? in.u64() : in.u32();
    const u64 value = wide ? in.u64() : in.u32();
    if (key == kEntryKey) return value;
  }
  return std::nullopt;
}

void add_code_segments(const ElfFile& file, const Image& image, u32 pid, u64 bias, std::vector<MovedPart>& texts) {
  for (const GElf_Phdr& segment : file.segments()) {
    if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X)) continue;
    const u64 start = bias + segment.p_vaddr;
    const auto same = [&](const MovedPart& text) { return text.start == start && text.image.path == image.path; };
    if (std::ranges::none_of(texts, same))
      texts.push_back({pid, start, start + segment.p_filesz, segment.p_offset, image});
  }
}

}  // namespace

bool may_hold_moved_text(const MapRecord& record) {
  return record.cpu_mode == PERF_RECORD_MISC_USER &&
         (is_scratch_path(record.path) || (record.build_id.empty() && record.inode_generation == kUnidentifiedFile));
}

MapRecord MovedText::Text::as_record() const {
  const u64 first = page_start(start);
  return {.pid = pid,
          .tid = pid,
          .start = first,
          .size = round_up(end, page_size()) - first,
          .file_offset = offset - (start - first),
          .build_id = image.build_id,
          .device_major = major(image.device),
          .device_minor = minor(image.device),
          .inode = image.inode,
          .inode_generation = image.content_hash,
          .protection = PROT_READ | PROT_EXEC,
          .flags = MAP_PRIVATE,
          .path = image.path};
}

std::vector<MovedText::Text> MovedText::find_in_new(const MapRecord& record, const ProcessModel& model) {
  const AddressSpace& space = model.at(record.pid, record.pid, ~u64{0} - 1).user->space;
  std::vector<Text> covered;
  u64 next = record.start;
  for (size_t count = 0; count < kMostOverlaps; ++count) {
    const Mapping* old = first_other_than_jit(space, next, record.start + record.size);
    if (old == nullptr) break;
    const Image& image = model.images()[old->image];
    if (image.kind == Image::Kind::File && image.path != record.path)
      add_texts_of(image, record.pid, old->start, old->offset, covered);
    next = old->end;
  }
  for (const Text& text : covered) {
    if (displaced_.size() == kMostDisplaced) displaced_.pop_front();
    if (auto part = part_within(text, record))
      displaced_.push_back({std::move(*part), monotonic_ns() + kCopyingTimeNs});
  }

  std::vector<Text> found;
  const bool writable = record.protection & PROT_WRITE;
  for (auto entry = displaced_.begin(); record.executable && entry != displaced_.end();) {
    std::optional<Text> part = part_within(entry->text, record);
    const bool copied = part && is_copy(*part, writable);
    const bool is_all = part && part->start == entry->text.start && part->end == entry->text.end;
    if (part) entry->awaited = is_all && (writable || (record.flags & MAP_SHARED));
    if (copied) found.push_back(std::move(*part));
    // Memory that cannot be written will not come to hold the code.
    entry = is_all && (copied || !entry->awaited) ? displaced_.erase(entry) : entry + 1;
  }
  return found;
}

std::vector<MovedText::Text> MovedText::find_late() {
  std::vector<Text> found;
  std::erase_if(displaced_, [&](const Displaced& entry) {
    if (entry.expires_ns < monotonic_ns()) return true;
    if (!entry.awaited || !is_copy(entry.text, true)) return false;
    found.push_back(entry.text);
    return true;
  });
  return found;
}

std::vector<MovedText::Text> MovedText::find_in_listed(const MapRecord& record) {
  if (!record.executable) return {};
  if (listing_.pid != record.pid || listing_.expires_ns < monotonic_ns())
    listing_ = {record.pid, monotonic_ns() + kNsPerSecond, list_texts(record.pid)};
  std::vector<Text> found;
  for (const Text& text : listing_.texts) {
    std::optional<Text> part = part_within(text, record);
    if (part && is_copy(*part, record.protection & PROT_WRITE)) found.push_back(std::move(*part));
  }
  return found;
}

// A binary whose code has moved still has its headers or its data mapped, next to that code.
std::vector<MovedText::Text> MovedText::list_texts(u32 pid) {
  const auto mappings = read_mappings(roots_, static_cast<int>(pid)).value_or(std::vector<ProcessMapping>());
  std::set<const ProcessMapping*> neighbours;
  const ProcessMapping* previous = nullptr;
  bool follows_code = false;
  for (const ProcessMapping& mapping : mappings) {
    const bool is_file = mapping.path.starts_with('/') && !is_anonymous_path(mapping.path);
    const bool is_code = mapping.protection & PROT_EXEC;
    if (is_file && !is_code && mapping.protection != PROT_NONE) {
      if (std::exchange(follows_code, false)) neighbours.insert(&mapping);
      previous = &mapping;
    } else if (is_code && (previous == nullptr || previous->path != mapping.path)) {
      if (previous != nullptr) neighbours.insert(previous);
      follows_code = true;
    }
  }
  std::vector<Text> texts;
  add_program_texts(pid, texts);
  for (const ProcessMapping* mapping : neighbours) {
    const Image image = identify({.pid = pid,
                                  .tid = pid,
                                  .start = mapping->start,
                                  .size = mapping->end - mapping->start,
                                  .device_major = mapping->device_major,
                                  .device_minor = mapping->device_minor,
                                  .inode = mapping->inode,
                                  .path = mapping->path});
    add_texts_of(image, pid, mapping->start, mapping->file_offset, texts);
  }
  return texts;
}

// Nothing of the program's own file need be mapped any more.
void MovedText::add_program_texts(u32 pid, std::vector<Text>& texts) {
  const std::string task = fmt::format("{}/{}", roots_.proc, pid);
  std::array<char, PATH_MAX> path{};
  const Result<Fd> link = open_file(task + "/exe", O_PATH);
  const std::optional<FileStamp> stamp = link ? stamp_of(link->get()) : std::nullopt;
  if (!stamp || ::readlink((task + "/exe").c_str(), path.data(), path.size() - 1) <= 0) return;
  const Image image = identify({.pid = pid,
                                .tid = pid,
                                .device_major = major(stamp->device),
                                .device_minor = minor(stamp->device),
                                .inode = stamp->inode,
                                .path = path.data()});
  const std::optional<NamedElf> binary = keeper_.open(image);
  if (const std::optional<u64> entry = binary ? entry_address(task, binary->file.is_wide()) : std::nullopt)
    add_code_segments(binary->file, image, pid, *entry - binary->file.header().e_entry, texts);
}

Image MovedText::identify(MapRecord record) {
  keeper_.identify(record, std::nullopt);
  ImageTable images;
  return images[images.add(record).image];
}

// Where the file's code belongs, given that the page at `offset` is at `address`. Two segments may share that page.
void MovedText::add_texts_of(const Image& image, u32 pid, u64 address, u64 offset, std::vector<Text>& texts) const {
  const std::optional<NamedElf> binary = keeper_.open(image);
  if (!binary) return;
  for (const GElf_Phdr& segment : binary->file.segments()) {
    if (segment.p_type == PT_LOAD && offset >= page_start(segment.p_offset) &&
        offset < segment.p_offset + segment.p_filesz) {
      add_code_segments(binary->file, image, pid, address - offset + segment.p_offset - segment.p_vaddr, texts);
    }
  }
}

// Compares the first page, the last, and some evenly spaced between them.
bool MovedText::is_copy(const Text& text, bool may_be_unwritten) const {
  const auto memory = open_target_memory(roots_, text.pid);
  const Result<Fd> pagemap = open_file(fmt::format("{}/{}/pagemap", roots_.proc, text.pid));
  const std::optional<NamedElf> binary = memory && pagemap ? keeper_.open(text.image) : std::nullopt;
  if (!binary) return false;
  const u64 last_page = (page_start(text.end - 1) - page_start(text.start)) / page_size();
  const u64 steps = std::min(last_page, kComparedPages - 1);
  bool has_content = false;
  Buffer running;
  Buffer stored;
  for (u64 step = 0; step <= steps; ++step) {
    const u64 page = page_start(text.start) + (steps == 0 ? 0 : last_page * step / steps) * page_size();
    const u64 start = std::max(page, text.start);
    running.resize(std::min(page + page_size(), text.end) - start);
    stored.resize(running.size());
    // Reading it would map the shared page of zeros there, after which a write may not get a huge page.
    if (may_be_unwritten && !is_resident(pagemap->get(), page)) return false;
    if (!(*memory)->read(start, running) || !binary->file.read(text.offset + (start - text.start), stored) ||
        running != stored) {
      return false;
    }
    has_content = has_content || std::ranges::any_of(stored, [](u8 byte) { return byte != 0; });
  }
  // The file itself may have been mapped there again, after other code.
  const auto is_the_file = [&](const ProcessMapping& mapping) {
    return mapping.start <= text.start && text.start < mapping.end && mapping.path == text.image.path;
  };
  const Result<std::vector<ProcessMapping>> mappings = read_mappings(roots_, static_cast<int>(text.pid));
  return has_content && mappings && std::ranges::none_of(*mappings, is_the_file);
}

}  // namespace prof
