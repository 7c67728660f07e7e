#include "script/record_text.h"

#include <sys/mman.h>

#include "base/text.h"
#include "records/sideband.h"
#include "script/appendf.h"

namespace prof {
namespace {

// perf shows task ids as signed, so that the kernel's own are -1.
i32 signed_id(u32 id) { return static_cast<i32>(id); }

void append_mapping(Record record, const MapRecord& map, std::string& out) {
  appendf(out, " {}/{}: [{}({}) @ {}", signed_id(map.pid), signed_id(map.tid), c_hex(map.start), c_hex(map.size),
          c_hex(map.file_offset));
  if (record.type() == PERF_RECORD_MMAP) {
    return appendf(out, "]: {} {}", record.misc() & PERF_RECORD_MISC_MMAP_DATA ? 'r' : 'x', printable(map.path));
  }
  if (record.misc() & PERF_RECORD_MISC_MMAP_BUILD_ID) {
    appendf(out, " <{}>", to_hex(map.build_id));
  } else {
    appendf(out, " {:02x}:{:02x} {} {}", map.device_major, map.device_minor, map.inode, map.inode_generation);
  }
  appendf(out, "]: {}{}{}{} {}", map.protection & PROT_READ ? 'r' : '-', map.protection & PROT_WRITE ? 'w' : '-',
          map.protection & PROT_EXEC ? 'x' : '-', map.flags & MAP_SHARED ? 's' : 'p', printable(map.path));
}

void append_switch(const SwitchRecord& change, std::string& out) {
  appendf(out, " {:<11}", !change.out ? "IN" : change.preempted ? "OUT preempt" : "OUT");
  if (!change.cpu_wide) return;
  appendf(out, "  {} pid/tid: {:5}/{:<5}", change.out ? "next" : "prev", signed_id(change.other_pid),
          signed_id(change.other_tid));
}

void append_namespaces(Cursor& in, std::string& out) {
  constexpr std::string_view kNames[] = {"net", "uts", "ipc", "pid", "user", "mnt", "cgroup"};
  const i32 pid = in.i32();
  const i32 tid = in.i32();
  const Words links(in.array(in.u64(), 16));
  appendf(out, " {}/{} - nr_namespaces: {}\n\t\t[", pid, tid, links.size() / 2);
  for (size_t index = 0; index < links.size() / 2; ++index) {
    if (index != 0) out += index % 4 == 0 ? ", \n\t\t " : ", ";
    appendf(out, "{}/{}: {}/{}", index, index < std::size(kNames) ? kNames[index] : "UNKNOWN", links[2 * index],
            c_hex(links[2 * index + 1]));
  }
  out += ']';
}

void append_text_poke(Cursor& in, std::string& out) {
  const u64 address = in.u64();
  const u16 old_size = in.u16();
  const u16 new_size = in.u16();
  appendf(out, " {:x} old len {} new len {}", address, old_size, new_size);
  for (const auto& [label, size] : {std::pair("Old", old_size), std::pair("New", new_size)}) {
    const Bytes bytes = in.bytes(size);
    for (size_t index = 0; index < bytes.size(); ++index) {
      if (index % 16 == 0) appendf(out, "\n            {} bytes:", label);
      appendf(out, " {:02x}", bytes[index]);
    }
  }
}

// The types that have no struct in sideband.h. False when the record is too short.
bool append_other_fields(Record record, std::string& out) {
  Cursor in(record.body());
  switch (record.type()) {
    case PERF_RECORD_AUX: {
      const u64 offset = in.u64();
      const u64 size = in.u64();
      const u64 flags = in.u64();
      appendf(out, " offset: {} size: {} flags: {} [{}{}{}]", c_hex(offset), c_hex(size), c_hex(flags),
              flags & PERF_AUX_FLAG_TRUNCATED ? "T" : "", flags & PERF_AUX_FLAG_OVERWRITE ? "O" : "",
              flags & PERF_AUX_FLAG_PARTIAL ? "P" : "");
      break;
    }
    case PERF_RECORD_ITRACE_START: {
      const u32 pid = in.u32();
      appendf(out, " pid: {} tid: {}", pid, in.u32());
      break;
    }
    case PERF_RECORD_BPF_EVENT: {
      const u16 kind = in.u16();
      const u16 flags = in.u16();
      appendf(out, " type {}, flags {}, id {}", kind, flags, in.u32());
      break;
    }
    case kRecordAuxOutputHwId:
      appendf(out, " hw_id: {}", c_hex(in.u64()));
      break;
    case PERF_RECORD_NAMESPACES:
      append_namespaces(in, out);
      break;
    case PERF_RECORD_TEXT_POKE:
      append_text_poke(in, out);
      break;
    default:
      break;
  }
  return !in.overran();
}

bool append_record_fields(Record record, std::string& out) {
  const std::optional<Sideband> parsed = parse_sideband(record);
  if (!parsed) return false;
  if (const auto* map = std::get_if<MapRecord>(&*parsed)) {
    append_mapping(record, *map, out);
  } else if (const auto* comm = std::get_if<CommRecord>(&*parsed)) {
    appendf(out, "{}: {}:{}/{}", comm->exec ? " exec" : "", printable(comm->name), signed_id(comm->pid),
            signed_id(comm->tid));
  } else if (const auto* task = std::get_if<TaskRecord>(&*parsed)) {
    appendf(out, "({}:{}):({}:{})", signed_id(task->pid), signed_id(task->tid), signed_id(task->parent_pid),
            signed_id(task->parent_tid));
  } else if (const auto* lost = std::get_if<LostRecord>(&*parsed)) {
    appendf(out, " lost {}", lost->count);
  } else if (const auto* cgroup = std::get_if<CgroupRecord>(&*parsed)) {
    appendf(out, " cgroup: {} {}", cgroup->id, printable(cgroup->path));
  } else if (const auto* symbol = std::get_if<KernelSymbolRecord>(&*parsed)) {
    appendf(out, " addr {:016x} len {} type {} flags {:#x} name {}", symbol->start, symbol->size, symbol->kind,
            symbol->removed ? 1 : 0, printable(symbol->name));
  } else if (const auto* change = std::get_if<SwitchRecord>(&*parsed)) {
    append_switch(*change, out);
  } else {
    return append_other_fields(record, out);
  }
  return true;
}

}  // namespace

void append_record_text(Record record, std::string& out) {
  out += "PERF_RECORD_";
  out += record_type_name(record.type());
  const size_t named = out.size();
  if (append_record_fields(record, out)) return;
  out.resize(named);
  out += " [malformed]";
}

}  // namespace prof
