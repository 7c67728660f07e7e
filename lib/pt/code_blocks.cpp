#include "pt/code_blocks.h"

#include <absl/container/flat_hash_map.h>

#include "symbols/unwind_ranges.h"

namespace prof {
namespace {

// In steps, as the size that a segment claims may be far beyond the file's.
Buffer read_code_segment(const ElfFile& file, const GElf_Phdr& segment) {
  constexpr u64 kStep = u64{4} << 20;
  Buffer bytes;
  for (u64 done = 0; done < segment.p_filesz; done = bytes.size()) {
    bytes.resize(done + std::min(kStep, segment.p_filesz - done));
    if (!file.read(segment.p_offset + done, std::span(bytes).subspan(done))) return {};
  }
  return bytes;
}

}  // namespace

CodeFile read_code(const ElfFile& file) {
  constexpr size_t kMostSegments = 16;
  if (file.header().e_machine != EM_X86_64 && file.header().e_machine != EM_386) return {};
  CodeFile code;
  std::vector<GElf_Phdr> executable;
  for (const GElf_Phdr& segment : file.segments()) {
    if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) || executable.size() == kMostSegments) continue;
    executable.push_back(segment);
    code.segments.emplace_back(segment.p_offset, read_code_segment(file, segment));
  }
  visit_unwind_ranges(file, [&](u64 start, u64 size) {
    for (const GElf_Phdr& segment : executable) {
      const u64 within = start - segment.p_vaddr;
      if (within < segment.p_filesz) code.functions.emplace_back(segment.p_offset + within, size);
    }
    return true;
  });
  std::ranges::sort(code.functions);
  return file.was_rewritten() ? CodeFile() : code;
}

const CodeFile& CodeFiles::get(ImageId image) {
  std::unique_lock lock(mutex_);
  Slot& slot = slots_[image];
  lock.unlock();
  std::call_once(slot.opened, [&] { slot.file = open_(image); });
  return slot.file;
}

struct BlockCache::Index : absl::flat_hash_map<std::pair<u64, u64>, const CodeBlock*> {};

BlockCache::BlockCache(CodeFiles& files) : files_(files), index_(std::make_unique<Index>()) {}
BlockCache::~BlockCache() = default;

const CodeBlock* BlockCache::find(Place place, CodeWidth width, u16 most) {
  const u64 rest = u64{place.image} << 32 | u64{most} << 8 | static_cast<u64>(width);
  const auto [slot, added] = index_->try_emplace({place.offset, rest});
  if (added) slot->second = decode(place, width, most);
  return slot->second;
}

const CodeBlock* BlockCache::decode(Place place, CodeWidth width, u16 most) {
  const CodeFile& file = files_.get(place.image);
  Bytes code;
  for (const auto& [offset, bytes] : file.segments) {
    if (place.offset - offset < bytes.size()) code = Bytes(bytes).subspan(place.offset - offset);
  }
  CodeBlock block{.place = place};
  while (block.count < most && block.last.kind == BranchKind::None && !block.last.ptwrite) {
    const std::optional<X86Instruction> instruction = decoder_.decode(code.subspan(block.size), width);
    if (!instruction) break;
    block.last = *instruction;
    block.size = static_cast<u16>(block.size + instruction->size);
    ++block.count;
    block.loads_stack_pointer |= instruction->loads_stack_pointer;
    block.sizes.push_back(instruction->size);
  }
  if (block.count == 0) return nullptr;
  const auto after = std::ranges::upper_bound(file.functions, std::pair(place.offset, ~u64{0}));
  if (after != file.functions.begin() && place.offset - after[-1].first < after[-1].second) {
    block.function = u64{place.image} << 32 | static_cast<u64>(after - file.functions.begin());
    block.starts_function = place.offset == after[-1].first;
  }
  return &blocks_.emplace_back(std::move(block));
}

}  // namespace prof
