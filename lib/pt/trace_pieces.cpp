#include "pt/trace_pieces.h"

#include <algorithm>
#include <cstring>

#ifdef PROF_LIBIPT
#include "pt/packet_decoder.h"
#endif

namespace prof {
namespace {

using Part = TracePiece::Part;

// A byte of trace can become hundreds of bytes of steps, and every trace has a piece in memory at once.
constexpr u64 kPieceGoal = u64{8} << 10;
// CPUs write a PSB every 64 KiB at most. What follows this much without one is passed over.
constexpr u64 kLargestPiece = u64{4} << 20;
constexpr u64 kScanSize = u64{1} << 20;
constexpr u64 kPsbHeaderRoom = 256;

size_t find_bytes(Bytes within, Bytes wanted, size_t from) {
  if (from >= within.size()) return within.size();
  const void* found = memmem(within.data() + from, within.size() - from, wanted.data(), wanted.size());
  return found == nullptr ? within.size() : static_cast<const u8*>(found) - within.data();
}

// Bytes that the CPU wrote without a break.
class Stretch {
 public:
  void add(Part part) {
    starts_.push_back(size());
    parts_.push_back(part);
  }
  u64 size() const { return parts_.empty() ? 0 : starts_.back() + parts_.back().size; }
  Part* last() { return parts_.empty() ? nullptr : &parts_.back(); }

  std::vector<Part> slice(u64 from, u64 until) const {
    std::vector<Part> slices;
    until = std::min(until, size());
    if (from >= until) return slices;
    for (size_t index = std::ranges::upper_bound(starts_, from) - starts_.begin() - 1; from < until; ++index) {
      const u64 skipped = from - starts_[index];
      const u64 taken = std::min(parts_[index].size - skipped, until - from);
      slices.push_back({parts_[index].chunk, parts_[index].start + skipped, taken});
      from += taken;
    }
    return slices;
  }

 private:
  std::vector<Part> parts_;
  std::vector<u64> starts_;
};

// Of one trace.
class PieceCutter {
 public:
  PieceCutter(const Recording& recording, const TraceSetting& setting, TraceSetting::Owner owner)
      : recording_(recording),
        setting_(setting),
        owner_(owner),
        loss_(setting.info.snapshot ? TraceError::Wrapped : TraceError::Gap) {}

  Status add(const AuxChunk& chunk) {
    Part part{&chunk, 0, chunk.size};
    if (Part* last = stretch_.last(); last == nullptr) {
      if (pieces_.empty() && setting_.info.snapshot && chunk.offset != 0) mark_loss();
    } else if (!(setting_.info.snapshot && PROF_TRY(join_snapshots(*last, part)))) {
      // A chunk's size includes its padding to 8 bytes. Only the next offset shows how much that is.
      const u64 distance = chunk.offset - last->chunk->offset;
      if (distance > last->start && distance <= last->chunk->size && last->chunk->size - distance < 8) {
        last->size = distance - last->start;
      } else {
        PROF_TRY(end_stretch());
        mark_loss();
      }
    }
    for (const u64 end : truncations_in(chunk)) {
      if (end <= part.start) continue;
      stretch_.add({&chunk, part.start, end - part.start});
      PROF_TRY(end_stretch());
      mark_loss();
      part = {&chunk, end, chunk.size - end};
    }
    if (part.size > 0) stretch_.add(part);
    return {};
  }

  Result<std::vector<TracePiece>> finish() {
    PROF_TRY(end_stretch());
    return std::move(pieces_);
  }

 private:
  // From the chunk's start. A record that does not say whose it is counts for any chunk that ends there.
  std::set<u64> truncations_in(const AuxChunk& chunk) const {
    std::set<u64> ends;
    for (const TraceSetting::Owner owner : {owner_, TraceSetting::Owner()}) {
      const auto found = setting_.truncations.find(owner);
      if (found == setting_.truncations.end() || setting_.info.snapshot) continue;
      for (auto at = found->second.upper_bound(chunk.offset);
           at != found->second.end() && *at - chunk.offset <= chunk.size; ++at) {
        if (owner == owner_ || chunk.size - (*at - chunk.offset) < 8) ends.insert(*at - chunk.offset);
      }
    }
    return ends;
  }

  // If the rest of `older`, from some PSB on, is how `newer` goes on from its first, makes the two meet there.
  Result<bool> join_snapshots(Part& older, Part& newer) {
    Buffer before;
    PROF_TRY(read_parts(recording_, {&older, 1}, before));
    PROF_TRY(read_parts(recording_, {&newer, 1}, bytes_));
    for (int padding = 0; padding < 7 && !before.empty() && before.back() == 0; ++padding) before.pop_back();
    const size_t first = find_psb(bytes_);
    const Bytes after = Bytes(bytes_).subspan(first);
    for (size_t at = find_psb(before); at < before.size(); at = find_psb(before, at + kPsbBytes.size())) {
      const Bytes rest = Bytes(before).subspan(at);
      // A bare PSB is like any other.
      if (rest.size() < kPsbBytes.size() + 8 || !as_text(after).starts_with(as_text(rest))) continue;
      older.size = at;
      newer = {newer.chunk, first, newer.size - first};
      return true;
    }
    return false;
  }

  void mark_loss() {
    if (pieces_.empty()) pieces_.push_back({.owner = owner_});
    if (!pieces_.back().error) pieces_.back().error = loss_;
  }

  Status end_stretch() {
    const Stretch stretch = std::exchange(stretch_, {});
    std::optional<u64> open;  // where the last piece starts
    const auto close = [&](u64 end) {
      pieces_.back().parts = stretch.slice(*open, std::min(end, *open + kLargestPiece));
      if (end - *open > kLargestPiece) pieces_.back().error = TraceError::BadPacket;
    };
    for (u64 base = 0; base < stretch.size(); base += kScanSize) {
      PROF_TRY(read_parts(recording_, stretch.slice(base, base + kScanSize + kPsbHeaderRoom), bytes_));
      const size_t limit = std::min<size_t>(bytes_.size(), kScanSize);
      const auto next = [&] { return find_psb(bytes_, open ? std::max(*open + kPieceGoal, base) - base : 0); };
      size_t at = next();
      if (!open && std::any_of(bytes_.data(), bytes_.data() + at, [](u8 byte) { return byte != 0; })) mark_loss();
      for (; at < limit; at = next()) {
        const PsbHeader header = read_psb_header(Bytes(bytes_).subspan(at));
        if (open) close(base + at);
        if (open && !pieces_.back().error) pieces_.back().end_address = header.address;
        open = base + at;
        begin_piece(header, stretch.slice(*open, *open + 1)[0].chunk->reference);
      }
    }
    if (open) close(stretch.size());
    return {};
  }

  void begin_piece(const PsbHeader& header, u64 reference) {
    u64 time_ns = header.tsc ? trace_time_ns(setting_.info.clock, *header.tsc, reference) : 0;
    if (!pieces_.empty()) pieces_.back().end_ns = time_ns = std::max(time_ns, pieces_.back().start_ns);
    pieces_.push_back({.owner = owner_, .reference = reference, .start_ns = time_ns});
  }

  const Recording& recording_;
  const TraceSetting& setting_;
  const TraceSetting::Owner owner_;
  const TraceError loss_;
  Stretch stretch_;
  Buffer bytes_;
  std::vector<TracePiece> pieces_;
};

}  // namespace

size_t find_psb(Bytes trace, size_t from) {
  size_t at = find_bytes(trace, as_bytes(kPsbBytes), from);
  // The packet before it may end in the same two bytes.
  while (at + 2 < trace.size() && as_text(trace.subspan(at + 2)).starts_with(kPsbBytes)) at += 2;
  return at;
}

#ifdef PROF_LIBIPT

PsbHeader read_psb_header(Bytes trace) {
  PacketDecoder decoder(trace);
  PsbHeader header;
  for (pt_packet packet; decoder.next(packet) >= 0;) {
    if (packet.type == ppt_psbend || packet.type == ppt_ovf) break;
    if (packet.type == ppt_tsc) header.tsc = packet.payload.tsc.tsc;
    if (packet.type != ppt_fup || packet.payload.ip.ipc == pt_ipc_suppressed) continue;
    const u64 address = packet.payload.ip.ip;
    header.address = packet.payload.ip.ipc == pt_ipc_sext_48 ? static_cast<i64>(address << 16) >> 16 : address;
  }
  return header;
}

#else

PsbHeader read_psb_header(Bytes /*trace*/) { return {}; }

#endif

u64 trace_time_ns(const TscConversion& clock, u64 tsc, u64 reference) {
  constexpr u64 kRange = u64{1} << 56;
  if (!clock.valid) return 0;
  tsc = (tsc & (kRange - 1)) | (reference & ~(kRange - 1));
  if (tsc >= kRange && tsc > reference && tsc - reference > kRange / 2) tsc -= kRange;
  return clock.to_ns(tsc);
}

Result<std::vector<TracePiece>> cut_into_pieces(const Recording& recording, const TraceSetting& setting) {
  std::map<std::pair<u32, TraceSetting::Owner>, std::vector<const AuxChunk*>> traces;
  for (const AuxChunk& chunk : recording.aux_chunks()) {
    if (chunk.size > 0) traces[{chunk.ring, setting.owner_of(chunk.cpu, chunk.tid)}].push_back(&chunk);
  }
  std::vector<TracePiece> pieces;
  for (const auto& [key, chunks] : traces) {
    PieceCutter cutter(recording, setting, key.second);
    for (const AuxChunk* chunk : chunks) PROF_TRY(cutter.add(*chunk));
    for (TracePiece& piece : PROF_TRY(cutter.finish())) pieces.push_back(std::move(piece));
  }
  std::ranges::stable_sort(pieces, {}, &TracePiece::start_ns);
  return pieces;
}

Status read_parts(const Recording& recording, std::span<const TracePiece::Part> parts, Buffer& bytes) {
  bytes.clear();
  Buffer buffer;
  for (const Part& part : parts) {
    const Bytes read = PROF_TRY(recording.read_aux(*part.chunk, buffer, part.start, part.size));
    bytes.insert(bytes.end(), read.begin(), read.end());
  }
  return {};
}

}  // namespace prof
