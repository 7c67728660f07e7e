#include "export/perfetto_writer.h"

#include <fmt/core.h>

#include <protozero/pbf_writer.hpp>

#include "base/text.h"

namespace prof {
namespace {

using protozero::pbf_writer;

// The numbers of the fields, from Perfetto's protos/perfetto/trace.
namespace pftrace {
constexpr u32 kPacket = 1;
namespace packet {
constexpr u32 kTimestamp = 8, kSequence = 10, kEvent = 11, kInterned = 12, kSequenceFlags = 13, kTrack = 60;
constexpr u32 kClearsState = 1, kNeedsState = 2;
}  // namespace packet
namespace track {
constexpr u32 kUuid = 1, kName = 2, kProcess = 3, kThread = 4;
constexpr u32 kPid = 1, kTid = 2, kThreadName = 5, kProcessName = 6;
}  // namespace track
namespace event {
constexpr u32 kType = 9, kNameId = 10, kTrack = 11;
constexpr i32 kBegin = 1, kEnd = 2, kInstant = 3;
}  // namespace event
namespace interned {
constexpr u32 kEventNames = 2, kId = 1, kText = 2;
}  // namespace interned
}  // namespace pftrace

}  // namespace

template <typename Fill>
void PerfettoWriter::write_packet(u32 sequence_flags, Fill fill) {
  packet_.clear();
  {
    pbf_writer trace(packet_);
    pbf_writer packet(trace, pftrace::kPacket);
    packet.add_uint32(pftrace::packet::kSequence, 1);
    if (sequence_flags != 0) packet.add_uint32(pftrace::packet::kSequenceFlags, sequence_flags);
    fill(packet);
  }
  out_.write(packet_);
}

template <typename Fill>
PerfettoWriter::Track PerfettoWriter::write_track(std::string key, Fill fill) {
  if (auto earlier = earlier_tracks_.extract(key)) return own_tracks_.insert(std::move(earlier))->second;
  const Track added = last_ns_.size();
  last_ns_.push_back(0);
  own_tracks_.emplace(std::move(key), added);
  write_packet(0, [&](pbf_writer& packet) {
    pbf_writer track(packet, pftrace::packet::kTrack);
    track.add_uint64(pftrace::track::kUuid, added);
    fill(track);
  });
  return added;
}

PerfettoWriter::PerfettoWriter(Sink& out) : out_(out) {
  write_packet(pftrace::packet::kClearsState, [](pbf_writer& /*packet*/) {});
}

void PerfettoWriter::start_recording(u64 to_wall_ns) {
  earlier_tracks_.merge(own_tracks_);
  const u64 moved_ns = std::min(to_wall_ns - to_wall_ns_, to_wall_ns_ - to_wall_ns);
  if (moved_ns > kNsPerSecond) earlier_tracks_.clear();
  to_wall_ns_ = to_wall_ns;
}

void PerfettoWriter::name_process(u32 pid, std::string_view name) {
  write_track(fmt::format("process {} {}", pid, name), [&](pbf_writer& track) {
    pbf_writer process(track, pftrace::track::kProcess);
    process.add_int32(pftrace::track::kPid, static_cast<i32>(pid));
    process.add_string(pftrace::track::kProcessName, printable(name));
  });
}

PerfettoWriter::Track PerfettoWriter::add_thread(u32 pid, u32 tid, std::string_view name) {
  return write_track(fmt::format("thread {} {} {}", pid, tid, name), [&](pbf_writer& track) {
    pbf_writer thread(track, pftrace::track::kThread);
    thread.add_int32(pftrace::track::kPid, static_cast<i32>(pid));
    thread.add_int32(pftrace::track::kTid, static_cast<i32>(tid));
    thread.add_string(pftrace::track::kThreadName, printable(name));
  });
}

PerfettoWriter::Track PerfettoWriter::add_track(std::string_view name) {
  return write_track(fmt::format("other {}", name),
                     [&](pbf_writer& track) { track.add_string(pftrace::track::kName, printable(name)); });
}

PerfettoWriter::Name PerfettoWriter::intern(const std::string& text) {
  const auto [known, added] = names_.try_emplace(text, names_.size() + 1);
  const Name name = known->second;
  if (!added) return name;
  write_packet(pftrace::packet::kNeedsState, [&](pbf_writer& packet) {
    pbf_writer interned(packet, pftrace::packet::kInterned);
    pbf_writer entry(interned, pftrace::interned::kEventNames);
    entry.add_uint64(pftrace::interned::kId, name);
    entry.add_string(pftrace::interned::kText, printable(text));
  });
  return name;
}

void PerfettoWriter::write_event(i32 type, Track track, u64 time_ns, Name name) {
  // A recording's last slice may reach into the next recording.
  last_ns_[track] = std::max(last_ns_[track], time_ns + to_wall_ns_);
  write_packet(pftrace::packet::kNeedsState, [&](pbf_writer& packet) {
    packet.add_uint64(pftrace::packet::kTimestamp, last_ns_[track]);
    pbf_writer event(packet, pftrace::packet::kEvent);
    event.add_enum(pftrace::event::kType, type);
    event.add_uint64(pftrace::event::kTrack, track);
    if (name != 0) event.add_uint64(pftrace::event::kNameId, name);
  });
}

void PerfettoWriter::begin(Track track, u64 time_ns, Name name) {
  write_event(pftrace::event::kBegin, track, time_ns, name);
}

void PerfettoWriter::end(Track track, u64 time_ns) { write_event(pftrace::event::kEnd, track, time_ns, 0); }

void PerfettoWriter::mark(Track track, u64 time_ns, Name name) {
  write_event(pftrace::event::kInstant, track, time_ns, name);
}

}  // namespace prof
