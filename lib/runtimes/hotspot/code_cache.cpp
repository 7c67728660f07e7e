#include "runtimes/hotspot/code_cache.h"

#include "base/units.h"

namespace prof::hotspot {
namespace {

constexpr size_t kMostBlobBytes = 48 << 20;
constexpr size_t kMostRetired = 256;
constexpr u32 kMostVainSearches = 32;  // for one sample
constexpr u32 kMostHeaps = 8;
constexpr u8 kFreeSegment = 0xff;

}  // namespace

bool CodeCache::open() {
  if (!heaps_.empty()) return true;
  const auto word = [&](u64 address) { return memory_.read<u64>(address).value_or(0); };
  call_stub_return_ = word(layout_.call_stub_return);
  if (call_stub_return_ == 0) return false;
  const u64 array = word(layout_.code_heaps);
  const u32 count = std::min(memory_.read<u32>(array + layout_.array_length).value_or(0), kMostHeaps);
  for (u64 index = 0; index < count; ++index) {
    const u64 heap = word(word(array + layout_.array_data) + index * 8);
    heaps_.push_back({word(heap + layout_.heap_memory + layout_.space_start),
                      word(heap + layout_.heap_memory + layout_.space_end),
                      word(heap + layout_.heap_segment_map + layout_.space_start),
                      memory_.read<u32>(heap + layout_.heap_segment_shift).value_or(0) % 32});
  }
  return !heaps_.empty();
}

const CodeCache::Heap* CodeCache::heap_of(u64 address) const {
  for (const Heap& heap : heaps_) {
    if (heap.start <= address && address < heap.end) return &heap;
  }
  return nullptr;
}

// The map has a byte for each segment, which says how many segments to go back towards the start of its block.
std::optional<u64> CodeCache::start_of_blob(const Heap& heap, u64 pc) const {
  std::array<u8, 1024> window{};
  u64 segment = (pc - heap.start) >> heap.segment_shift;
  for (int reads = 0; reads < 64; ++reads) {
    const u64 first = segment - std::min<u64>(segment, window.size() - 1);
    if (!memory_.read(heap.segment_map + first, std::span(window).first(segment - first + 1))) break;
    while (segment >= first) {
      const u8 back = window[segment - first];
      if (back == 0) return heap.start + (segment << heap.segment_shift) + layout_.block_bytes;
      if (back == kFreeSegment || back > segment) return std::nullopt;
      segment -= back;
    }
  }
  return std::nullopt;
}

Blob* CodeCache::find(u64 pc, u64 time_ns) {
  if (interpreter_ && interpreter_->holds(pc)) return interpreter_.get();
  const Heap* heap = heap_of(pc);
  if (heap == nullptr) return nullptr;
  Answer& answer = answers_[pc % answers_.size()];
  if (answer.pc != pc || answer.time_ns != time_ns) answer = {pc, time_ns, look_up(*heap, pc, time_ns)};
  return answer.blob;
}

Blob* CodeCache::look_up(const Heap& heap, u64 pc, u64 time_ns) {
  const auto known = tenants_.upper_bound(pc);
  bool is_known = known != tenants_.end() && known->second.blob->start <= pc;
  if (is_known) {
    auto& [blob, tenancy] = known->second;
    Blob* const found = blob->holds(pc) ? blob.get() : nullptr;
    if (time_ns > tenancy.until_ns) {
      const u64 now_ns = monotonic_ns();
      const auto identity = identify_blob(layout_, memory_, blob->start, blob->kind == Blob::Kind::Compiled);
      if (!identity) return tenancy.may_cover(time_ns) ? found : nullptr;  // the process has gone
      is_known = identity == blob->identity;
      if (is_known) tenancy.until_ns = now_ns;
    }
    if (is_known && tenancy.from_ns <= time_ns) return found;
    if (!is_known) retire(known);
  }
  for (const auto& [blob, tenancy] : retired_) {
    if (tenancy.covers(time_ns) && blob->holds(pc)) return blob.get();
  }
  return is_known ? nullptr : find_anew(heap, pc, time_ns);
}

Blob* CodeCache::find_anew(const Heap& heap, u64 pc, u64 time_ns) {
  if (std::exchange(searched_ns_, time_ns) != time_ns) vain_searches_ = 0;
  if (vain_searches_ == kMostVainSearches) return nullptr;
  const u64 now_ns = monotonic_ns();
  const std::optional<u64> start = start_of_blob(heap, pc);
  std::unique_ptr<Blob> blob =
      start && bytes_ < 2 * kMostBlobBytes ? read_blob(layout_, blob_pages_, functions_, *start) : nullptr;
  if (!blob || !blob->holds(pc)) {
    ++vain_searches_;
    return nullptr;
  }
  if (blob->kind == Blob::Kind::Interpreter) {
    if (interpreter_) return nullptr;
    interpreter_ = std::move(blob);
    read_method_entries();
    return interpreter_.get();
  }
  auto other = tenants_.upper_bound(blob->start);
  while (other != tenants_.end() && other->second.blob->start < blob->end()) other = retire(other);
  bool is_doubtful = blob->kind == Blob::Kind::Compiled && turnover_.is_rapid(now_ns);
  for (const auto& [old, tenancy] : retired_) {
    const bool overlaps = old->start < blob->end() && blob->start < old->end();
    if (!overlaps || !Tenancy{0, tenancy.until_ns}.may_cover(time_ns)) continue;
    is_doubtful = true;
    turnover_.note_replaced(tenancy, time_ns, now_ns);
  }
  bytes_ += blob->bytes();
  Tenant& tenant = tenants_[blob->end()];
  tenant = {std::move(blob), {is_doubtful ? now_ns : 0, now_ns}};
  return is_doubtful ? nullptr : tenant.blob.get();
}

CodeCache::Tenants::iterator CodeCache::retire(Tenants::iterator tenant) {
  retired_.push_front(std::move(tenant->second));
  return tenants_.erase(tenant);
}

void CodeCache::trim(u64 time_ns) {
  const size_t before = bytes_;
  drop_unused(time_ns);
  if (bytes_ != before) answers_ = {};
}

void CodeCache::drop_unused(u64 time_ns) {
  if (time_ns > trimmed_ns_ + kUnusedNs / 4) {
    trimmed_ns_ = time_ns;
    std::erase_if(tenants_, [&](const auto& tenant) {
      const bool is_unused = tenant.second.tenancy.until_ns + kUnusedNs < time_ns;
      if (is_unused) bytes_ -= tenant.second.blob->bytes();
      return is_unused;
    });
  }
  while (retired_.size() > (bytes_ > kMostBlobBytes ? 0 : kMostRetired)) {
    bytes_ -= retired_.back().blob->bytes();
    retired_.pop_back();
  }
  if (bytes_ <= kMostBlobBytes) return;
  std::vector<std::pair<u64, u64>> by_use;
  for (const auto& [end, tenant] : tenants_) by_use.emplace_back(tenant.tenancy.until_ns, end);
  std::ranges::sort(by_use);
  for (const auto& [used_ns, end] : by_use) {
    if (bytes_ <= kMostBlobBytes / 2) break;
    bytes_ -= tenants_.extract(end).mapped().blob->bytes();
  }
}

// The interpreter is a row of codelets, each with its size and description.
void CodeCache::read_method_entries() {
  constexpr std::string_view kMakeFrame = "\x50\x55\x48\x8b\xec";  // push rax; push rbp; mov rbp, rsp
  const u64 queue = memory_.read<u64>(layout_.interpreter_code).value_or(0);
  u64 codelet = memory_.read<u64>(queue + layout_.queue_buffer).value_or(0);
  const u64 end = codelet + memory_.read<u32>(queue + layout_.queue_end).value_or(0);
  for (int count = 0; count < 1024 && codelet < end; ++count) {
    const u32 size = memory_.read<u32>(codelet + layout_.codelet_size).value_or(0);
    if (size == 0) break;
    const u64 description = memory_.read<u64>(codelet + layout_.codelet_description).value_or(0);
    if (read_c_string(memory_, description).starts_with("method entry point")) {
      Buffer code(std::min(size, 4096U));
      const size_t at = memory_.read(codelet, code) ? as_text(code).find(kMakeFrame) : std::string_view::npos;
      method_entries_.push_back(
          {codelet, codelet + size, codelet + (at == std::string_view::npos ? size : at + kMakeFrame.size())});
    }
    codelet += size;
  }
}

std::optional<u64> CodeCache::frame_start_in_entry(u64 pc) const {
  for (const MethodEntry& entry : method_entries_) {
    if (entry.start <= pc && pc < entry.end) return entry.frame_start;
  }
  return std::nullopt;
}

}  // namespace prof::hotspot
