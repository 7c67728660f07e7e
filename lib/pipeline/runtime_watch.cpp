#include "pipeline/runtime_watch.h"

#include <filesystem>

#include "base/file.h"
#include "host/processes.h"
#include "runtimes/sample_probe.h"

namespace prof {
namespace {

// Empty for a file that is not text.
std::string beginning_of_script(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return {};
  const Result<Fd> file = open_file(path, O_RDONLY | O_NONBLOCK);
  Buffer bytes(4096);
  bytes.resize(file ? read_at(file->get(), 0, bytes).value_or(0) : 0);
  return std::ranges::count(bytes, 0) == 0 ? std::string(as_text(bytes)) : std::string();
}

}  // namespace

RuntimeWatch::RuntimeWatch(std::vector<std::unique_ptr<LiveRuntime>> runtimes, OpenFile open, SampleProbes& probes)
    : open_(std::move(open)), probes_(probes), runtimes_(std::move(runtimes)) {}

RuntimeWatch::~RuntimeWatch() = default;

void RuntimeWatch::load_probes_for(const std::string& path, std::span<const std::string> words, u32 pid) {
  if (runtimes_.empty()) return;
  std::string clues = path + ' ' + beginning_of_script(path);
  for (const std::string& word : words) clues += ' ' + (word.ends_with(".sh") ? beginning_of_script(word) : word);

  Result<Fd> opened = open_file(path, O_RDONLY | O_NONBLOCK);
  if (const auto program = opened ? ElfFile::from_descriptor(std::move(*opened)) : fail(opened.error())) {
    clues += as_text(find_dynamic_symbols(*program).names);
    launched_ = examine(*program);
    launched_build_id_ = program->build_id();
    if (launched_.binary) launched_.binary->attach(pid, 0);
  }
  for (const std::unique_ptr<LiveRuntime>& runtime : runtimes_) {
    if (const SampleProbe* const probe = runtime->probe_for_command(clues)) probes_.watch(*probe, pid, {});
  }
}

void RuntimeWatch::observe(const Sideband& record, u64 time_ns, const ProcessModel& model) {
  if (runtimes_.empty()) return;
  if (const auto* mapped = std::get_if<MapRecord>(&record)) {
    if (mapped->executable && mapped->cpu_mode == PERF_RECORD_MISC_USER && mapped->pid != 0)
      map(*mapped, time_ns, model);
  } else if (const auto* comm = std::get_if<CommRecord>(&record)) {
    if (comm->exec) end(comm->pid, time_ns);
  } else if (const auto* task = std::get_if<TaskRecord>(&record)) {
    if (task->exit || task->already_running || task->pid == task->parent_pid) return;
    end(task->pid, time_ns);
    const auto parent = processes_.find(task->parent_pid);
    if (parent == processes_.end()) return;
    for (const Attached& inherited : parent->second) {
      if (inherited.until_ns > time_ns)
        attach(task->pid, inherited.binary, inherited.bias, time_ns, inherited.process.get());
    }
  }
}

const RuntimeWatch::File& RuntimeWatch::file_of(ImageId id, const Image& image) {
  static const File none;
  if (const auto known = files_.find(id); known != files_.end()) return known->second;
  // One that cannot be had now may be found through another process.
  const std::optional<NamedElf> elf = image.kind == Image::Kind::File ? open_(image) : std::nullopt;
  if (!elf) return none;
  const bool is_launched = launched_.binary && !image.build_id.empty() && image.build_id == launched_build_id_;
  return files_[id] = is_launched ? launched_ : examine(elf->file);
}

RuntimeWatch::File RuntimeWatch::examine(const ElfFile& elf) const {
  File file;
  const ExportedSymbols symbols(elf);
  for (const std::unique_ptr<LiveRuntime>& runtime : runtimes_) {
    if (!file.binary) file.binary = runtime->examine(elf, symbols);
  }
  if (file.binary) file.segments = elf.segments();
  return file;
}

void RuntimeWatch::map(const MapRecord& record, u64 time_ns, const ProcessModel& model) {
  const Mapping* mapping = model.at(record.pid, record.tid, time_ns).user->space.find(record.start);
  if (mapping == nullptr || mapping->jit) return;
  const File& file = file_of(mapping->image, model.images()[mapping->image]);
  const u64 offset = mapping->offset_of(record.start);
  for (const GElf_Phdr& segment : file.segments) {
    // The loader first maps the whole file in one piece, in which only the code is where it will stay.
    const bool is_mapped = offset < segment.p_offset + segment.p_filesz && segment.p_offset < offset + record.size;
    if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) || !is_mapped) continue;
    return attach(record.pid, file.binary, record.start - offset + segment.p_offset - segment.p_vaddr, time_ns);
  }
}

void RuntimeWatch::end(u32 pid, u64 time_ns) {
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return;
  for (Attached& attached : found->second) attached.until_ns = std::min(attached.until_ns, time_ns);
  probes_.end_process(pid);
}

// A second copy of one runtime's file in a process is a copy of its code, such as V8 makes of its builtins.
void RuntimeWatch::attach(u32 pid, const std::shared_ptr<RuntimeBinary>& binary, u64 bias, u64 time_ns,
                          const RuntimeProcess* parent) {
  std::vector<Attached>& all = processes_[pid];
  const auto is_same = [&](const Attached& other) { return other.binary == binary && other.until_ns > time_ns; };
  if (const auto first = std::ranges::find_if(all, is_same); first != all.end()) return first->process->add_copy(bias);
  auto process = parent != nullptr ? binary->attach_child(pid, bias, *parent) : binary->attach(pid, bias);
  if (process) all.push_back({binary, std::move(process), bias, time_ns});
}

// The records do not say which thread's exit was the last. A reaped process gets two more rounds for its samples.
void RuntimeWatch::forget(u64 before_ns) {
  for (auto& [pid, all] : processes_) {
    std::erase_if(
        all, [&](const Attached& attached) { return attached.reaped_rounds > 2 || attached.until_ns < before_ns; });
    if (!is_reaped(pid)) continue;
    for (Attached& attached : all) ++attached.reaped_rounds;
  }
  std::erase_if(processes_, [](const auto& process) { return process.second.empty(); });
}

void RuntimeWatch::find(u32 pid, u64 time_ns, std::vector<RuntimeProcess*>& found) const {
  found.clear();
  const auto process = processes_.find(pid);
  if (process == processes_.end()) return;
  for (const Attached& attached : process->second) {
    if (attached.since_ns <= time_ns && time_ns < attached.until_ns) found.push_back(attached.process.get());
  }
}

}  // namespace prof
