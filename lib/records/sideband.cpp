#include "records/sideband.h"

#include <sys/mman.h>

#include <array>
#include <climits>

namespace prof {
namespace {

constexpr size_t kBuildIdRoom = 20;

MapRecord parse_map(Cursor& in, Record record) {
  MapRecord map{.pid = in.u32(), .tid = in.u32(), .start = in.u64(), .size = in.u64(), .file_offset = in.u64()};
  map.cpu_mode = record.misc() & PERF_RECORD_MISC_CPUMODE_MASK;
  map.executable = !(record.misc() & PERF_RECORD_MISC_MMAP_DATA);
  map.protection = map.executable ? PROT_READ | PROT_EXEC : PROT_READ;
  if (record.type() == PERF_RECORD_MMAP2) {
    // While another event asks for build-ids, older kernels set the flag on records that hold a device and an inode.
    const auto size = Cursor(in).read<std::array<u8, 4>>();
    if ((record.misc() & PERF_RECORD_MISC_MMAP_BUILD_ID) && size[0] != 0 && size[0] <= kBuildIdRoom && size[1] == 0) {
      in.skip(size.size());
      map.build_id = in.bytes(size[0]);
      in.skip(kBuildIdRoom - size[0]);
    } else {
      map.device_major = in.u32();
      map.device_minor = in.u32();
      map.inode = in.u64();
      map.inode_generation = in.u64();
    }
    map.protection = in.u32();
    map.flags = in.u32();
  }
  map.path = in.padded_text(in.remaining());
  return map;
}

Sideband parse_body(Cursor& in, Record record) {
  const u32 type = record.type();
  const auto has = [&](u16 bit) { return (record.misc() & bit) != 0; };
  switch (type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
      return parse_map(in, record);
    case PERF_RECORD_COMM:
      return CommRecord{in.u32(), in.u32(), in.padded_text(in.remaining()), has(PERF_RECORD_MISC_COMM_EXEC)};
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
      return TaskRecord{
          type == PERF_RECORD_EXIT,       in.u32(), in.u32(), in.u32(), in.u32(), in.remaining() >= 8 ? in.u64() : 0,
          has(PERF_RECORD_MISC_FORK_EXEC)};
    case PERF_RECORD_LOST:
      return LostRecord{in.u64(), in.u64()};
    case PERF_RECORD_LOST_SAMPLES:
      return LostSamplesRecord{in.u64()};
    case PERF_RECORD_THROTTLE:
    case PERF_RECORD_UNTHROTTLE:
      return ThrottleRecord{type == PERF_RECORD_THROTTLE, in.u64(), in.u64(), in.u64()};
    case PERF_RECORD_CGROUP:
      return CgroupRecord{in.u64(), in.padded_text(in.remaining())};
    case PERF_RECORD_KSYMBOL:
      return KernelSymbolRecord{in.u64(), in.u32(), in.u16(), (in.u16() & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER) != 0,
                                in.padded_text(in.remaining())};
    case PERF_RECORD_SWITCH:
      return SwitchRecord{has(PERF_RECORD_MISC_SWITCH_OUT), has(PERF_RECORD_MISC_SWITCH_OUT_PREEMPT)};
    case PERF_RECORD_SWITCH_CPU_WIDE:
      return SwitchRecord{has(PERF_RECORD_MISC_SWITCH_OUT), has(PERF_RECORD_MISC_SWITCH_OUT_PREEMPT), true, in.u32(),
                          in.u32()};
    default:
      return OtherRecord{};
  }
}

// Writes the fields of each kind to `out`, and gives the record's type and misc.
struct BodyEncoder {
  Encoder& out;

  struct Header {
    u32 type;
    unsigned misc = 0;
  };

  void text(std::string_view text) const { out.padded_text(text.substr(0, PATH_MAX - 1), 8); }

  Header operator()(const OtherRecord& /*record*/) const { return {0}; }
  Header operator()(const MapRecord& map) const {
    Header header{PERF_RECORD_MMAP, map.cpu_mode | (map.executable ? 0U : PERF_RECORD_MISC_MMAP_DATA)};
    out.u32(map.pid);
    out.u32(map.tid);
    out.u64(map.start);
    out.u64(map.size);
    out.u64(map.file_offset);
    if (map.cpu_mode != PERF_RECORD_MISC_KERNEL) {
      header.type = PERF_RECORD_MMAP2;
      if (map.build_id.empty()) {
        out.u32(map.device_major);
        out.u32(map.device_minor);
        out.u64(map.inode);
        out.u64(map.inode_generation);
      } else {
        const size_t size = std::min(map.build_id.size(), kBuildIdRoom);
        header.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
        out.u32(static_cast<u32>(size));
        out.bytes(map.build_id.first(size));
        out.zeros(kBuildIdRoom - size);
      }
      out.u32(map.protection);
      out.u32(map.flags);
    }
    text(map.path);
    return header;
  }
  Header operator()(const CommRecord& comm) const {
    out.u32(comm.pid);
    out.u32(comm.tid);
    text(comm.name);
    return {PERF_RECORD_COMM, comm.exec ? PERF_RECORD_MISC_COMM_EXEC : 0U};
  }
  Header operator()(const TaskRecord& task) const {
    for (const u32 id : {task.pid, task.parent_pid, task.tid, task.parent_tid}) out.u32(id);
    out.u64(task.time_ns);
    return {task.exit ? PERF_RECORD_EXIT : PERF_RECORD_FORK, task.already_running ? PERF_RECORD_MISC_FORK_EXEC : 0U};
  }
  Header operator()(const LostRecord& lost) const {
    out.u64(lost.id);
    out.u64(lost.count);
    return {PERF_RECORD_LOST};
  }
  Header operator()(const LostSamplesRecord& lost) const {
    out.u64(lost.count);
    return {PERF_RECORD_LOST_SAMPLES};
  }
  Header operator()(const ThrottleRecord& throttle) const {
    for (const u64 word : {throttle.time_ns, throttle.id, throttle.stream_id}) out.u64(word);
    return {throttle.throttled ? PERF_RECORD_THROTTLE : PERF_RECORD_UNTHROTTLE};
  }
  Header operator()(const CgroupRecord& cgroup) const {
    out.u64(cgroup.id);
    text(cgroup.path);
    return {PERF_RECORD_CGROUP};
  }
  Header operator()(const KernelSymbolRecord& symbol) const {
    out.u64(symbol.start);
    out.u32(symbol.size);
    out.u16(symbol.kind);
    out.u16(symbol.removed ? PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER : 0);
    text(symbol.name);
    return {PERF_RECORD_KSYMBOL};
  }
  Header operator()(const SwitchRecord& change) const {
    if (change.cpu_wide) {
      out.u32(change.other_pid);
      out.u32(change.other_tid);
    }
    return {change.cpu_wide ? PERF_RECORD_SWITCH_CPU_WIDE : PERF_RECORD_SWITCH,
            (change.out ? PERF_RECORD_MISC_SWITCH_OUT : 0U) |
                (change.preempted ? PERF_RECORD_MISC_SWITCH_OUT_PREEMPT : 0U)};
  }
};

}  // namespace

std::optional<Sideband> parse_sideband(Record record) {
  Cursor in(record.body());
  Sideband sideband = parse_body(in, record);
  if (in.overran()) return std::nullopt;
  return sideband;
}

void encode_sideband(const Attr& attr, const Sideband& sideband, const SampleId& id, Buffer& out) {
  const size_t start = out.size();
  RecordEncoder record(out, 0);
  const BodyEncoder::Header header = std::visit(BodyEncoder{record}, sideband);
  encode_sample_id(attr, id, record);
  store(out.data() + start, header.type);
  store(out.data() + start + 4, static_cast<u16>(header.misc));
}

}  // namespace prof
