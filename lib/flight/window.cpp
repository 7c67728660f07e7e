#include "flight/window.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <set>

#include "process/chain.h"

namespace prof {
namespace {

Sideband mapping_record(const Mapping& mapping, const Image& image, u32 pid, std::string& path) {
  using Kind = Image::Kind;
  // Readers take these to be mapped from their first byte.
  const bool whole = image.kind == Kind::Module || image.kind == Kind::Vdso || image.kind == Kind::KernelSymbol;
  const u64 start = mapping.start - (whole ? mapping.offset : 0);
  if (image.kind == Kind::KernelSymbol) {
    return KernelSymbolRecord{start, static_cast<u32>(mapping.end - start), PERF_RECORD_KSYMBOL_TYPE_BPF, false,
                              image.path};
  }
  path = image.path + image.anchor_symbol;
  return MapRecord{.pid = image.in_kernel() ? kNoTask : pid,
                   .tid = image.in_kernel() ? 0 : pid,
                   .start = start,
                   .size = mapping.end - start,
                   .file_offset = image.kind == Kind::Kernel ? image.anchor_address
                                  : whole                    ? 0
                                                             : mapping.offset,
                   .build_id = image.kind == Kind::File ? Bytes(image.build_id) : Bytes(),
                   .device_major = major(image.device),
                   .device_minor = minor(image.device),
                   .inode = image.inode,
                   .inode_generation = image.content_hash,
                   .protection = PROT_READ | PROT_EXEC,
                   .flags = MAP_PRIVATE,
                   .path = path,
                   .cpu_mode = static_cast<u16>(image.in_kernel() ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER),
                   .executable = image.kind != Kind::Anonymous || image.is_jit()};
}

}  // namespace

// What a reader of the records so far believes.
struct WindowDescriber::Told {
  std::unordered_map<u32, std::string> comms{{0, "swapper"}};
  std::unordered_map<u32, u64> process_births;
  std::unordered_map<u32, u64> thread_births;
  std::unordered_map<u32, AddressSpace> spaces;
  AddressSpace kernel;
  std::set<u64> cgroups;
  bool is_begun = false;
};

class WindowDescriber::Stretch {
 public:
  Stretch(const RecordedEvent& side_band, const ProcessModel& model, Told& told)
      : event_(side_band), model_(model), told_(told) {
    if (std::exchange(told_.is_begun, true)) return;
    // perf wants the kernel's own mapping first, sampled or not.
    const u64 anchor = model.images()[ImageTable::kKernel].anchor_address;
    if (const Mapping* text = model.at(0, 0, ~u64{0} - 1).kernel->space.find(anchor))
      tell_mapping(*text, kNoTask, told_.kernel);
  }

  void add(const Attr& attr, const Sample& sample) {
    ++context_.samples;
    widen(context_.sample_times, sample.time_ns);
    id_ = {sample.pid, sample.tid, sample.time_ns - 1, 0, 0, sample.cpu};
    const TaskState task = model_.at(sample.pid, sample.tid, sample.time_ns);
    tell_rebirth(sample.pid, sample.tid, task);
    if (std::string comm = comm_of(task, sample.tid); comm != told_.comms[sample.tid]) {
      tell(CommRecord{sample.pid, sample.tid, comm});
      told_.comms[sample.tid] = std::move(comm);
    }
    // A process goes by the name of its main thread, which may have no sample.
    if (sample.tid != sample.pid) {
      const std::string* name = model_.at(sample.pid, sample.pid, sample.time_ns).comm;
      if (name != nullptr && *name != told_.comms[sample.pid]) {
        tell(CommRecord{sample.pid, sample.pid, *name});
        told_.comms[sample.pid] = *name;
      }
    }
    const std::string_view cgroup = model_.cgroup_path(sample.cgroup);
    if (!cgroup.empty() && told_.cgroups.insert(sample.cgroup).second) {
      tell(CgroupRecord{sample.cgroup, cgroup});
      context_.cgroups.emplace_back(cgroup);
    }

    read_chain(attr, sample, frames_, RuntimesOwnFrames::Shown);
    for (const ChainFrame& frame : frames_) {
      if (frame.space == ChainFrame::Space::Other) continue;
      add_mapping(frame, task, sample.pid);
      if (const Place place = frame.place(task); place.image != ImageTable::kUnmapped)
        used_[place.image].insert(place.offset);
    }
  }

  WindowContext take() && {
    for (const auto& [image, offsets] : used_) context_.used[image].assign(offsets.begin(), offsets.end());
    return std::move(context_);
  }

 private:
  // A fork is what tells a reader that an id has passed to another task.
  void tell_rebirth(u32 pid, u32 tid, const TaskState& task) {
    const auto changed = [](std::unordered_map<u32, u64>& births, u32 id, u64 born) {
      return std::exchange(births.try_emplace(id, born).first->second, born) != born;
    };
    const auto tell_fork = [&](u32 parent, u32 child) {
      tell(TaskRecord{.pid = pid, .parent_pid = parent, .tid = child, .parent_tid = parent, .time_ns = id_.time_ns});
      told_.comms.erase(child);
    };
    if (changed(told_.process_births, pid, task.user->born)) {
      tell_fork(0, pid);
      told_.spaces.erase(pid);
    }
    if (changed(told_.thread_births, tid, task.born) && tid != pid) tell_fork(pid, tid);
  }

  void add_mapping(const ChainFrame& frame, const TaskState& task, u32 pid) {
    const bool in_kernel = frame.space == ChainFrame::Space::Kernel;
    const u64 address = frame.address - frame.is_return;
    const Mapping* actual = (in_kernel ? task.kernel : task.user)->space.find(address);
    if (actual == nullptr && frame.entered_kernel) actual = task.user->before_exec.find(address);
    AddressSpace& told = in_kernel ? told_.kernel : told_.spaces[pid];
    const Mapping* believed = told.find(address);
    if (actual != nullptr && actual->image != ImageTable::kUnmapped) {
      const bool known = believed != nullptr && believed->image == actual->image &&
                         believed->offset_of(address) == actual->offset_of(address);
      // The kernel's own text has been told of, and is also what every address outside a module falls back on.
      if (!known && actual->image != ImageTable::kKernel) tell_mapping(*actual, pid, told);
    } else if (!in_kernel && believed != nullptr && believed->image != ImageTable::kUnmapped) {
      // An earlier program with this pid had code here, which must not lend its name.
      tell(MapRecord{
          .pid = pid, .tid = pid, .start = address, .size = 1, .path = "[anon:unmapped]", .executable = false});
      told = told.with({address, address + 1});
    }
  }

  void tell_mapping(const Mapping& mapping, u32 pid, AddressSpace& told) {
    std::string path;
    tell(mapping_record(mapping, model_.images()[mapping.image], pid, path));
    told = told.with(mapping);
  }

  void tell(const Sideband& record) {
    id_.id = event_.ids.empty() ? 0 : event_.ids[0];
    encode_sideband(event_.attr, record, id_, context_.side_band);
  }

  const RecordedEvent& event_;
  const ProcessModel& model_;
  Told& told_;
  WindowContext context_;
  SampleId id_{.pid = 0, .tid = 0, .cpu = 0};
  std::vector<ChainFrame> frames_;
  std::map<ImageId, std::set<u64>> used_;
};

WindowDescriber::WindowDescriber(const EventTable& events) : events_(events), told_(std::make_unique<Told>()) {}

WindowDescriber::~WindowDescriber() = default;

WindowContext WindowDescriber::describe(Bytes records, const ProcessModel& model) {
  std::vector<std::pair<u64, const u8*>> order;
  for (const Record record : Records(records)) {
    if (record.type() == PERF_RECORD_SAMPLE)
      order.emplace_back(events_.sample_id(record).time_ns, record.bytes().data());
  }
  std::sort(order.begin(), order.end());

  Stretch stretch(events_.all().back(), model, *told_);
  for (const auto& [time_ns, start] : order) {
    const Record record = *Record::first_of({start, records.data() + records.size()});
    const std::optional<size_t> event = events_.find(record);
    if (Sample sample; event && parse_sample(events_[*event].attr, record, sample))
      stretch.add(events_[*event].attr, sample);
  }
  return std::move(stretch).take();
}

WindowContext describe_window(Bytes records, const EventTable& events, const ProcessModel& model) {
  return WindowDescriber(events).describe(records, model);
}

}  // namespace prof
