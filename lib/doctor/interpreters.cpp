#include "doctor/interpreters.h"

#include <glob.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <filesystem>
#include <map>

#include "base/text.h"
#include "host/file_guard.h"
#include "host/machine.h"
#include "host/processes.h"
#include "host/root_directory.h"
#include "runtimes/runtime.h"
#include "runtimes/sample_probe.h"
#include "unwind/registers.h"

namespace prof {
namespace {

constexpr std::string_view kInterpreterPrograms = "{python,python3,python3.[0-9]*,java,node,nodejs}";

std::vector<std::string> paths_matching(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  if (::glob(pattern.c_str(), GLOB_BRACE, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  ::globfree(&found);
  return paths;
}

class InterpreterFinder {
 public:
  explicit InterpreterFinder(const Roots& roots)
      : context_{roots, find_architecture(describe_machine(roots).architecture).value_or(Architecture::X86_64),
                 functions_, &probes_} {}

  Status add_process(int pid) {
    const std::string task = fmt::format("{}/{}", context_.roots.proc, pid);
    const std::vector<ProcessMapping> mappings = PROF_TRY(read_mappings(context_.roots, pid));
    for (const ProcessMapping& mapping : mappings) {
      if (!(mapping.protection & PROT_EXEC) || mapping.inode == 0) continue;
      const FileKey key{makedev(mapping.device_major, mapping.device_minor), mapping.inode};
      if (!files_.contains(key)) examine(key, mapping.path, open_mapped(task, mapping));
      const auto known = files_.find(key);
      if (known == files_.end() || !known->second) continue;
      Interpreter& interpreter = found[*known->second];
      if (!interpreter.pids.empty() && interpreter.pids.back() == pid) continue;
      interpreter.pids.push_back(pid);
      if (!open_target_memory(context_.roots, static_cast<u32>(pid))) interpreter.closed_pids.push_back(pid);
    }
    return {};
  }

  // The runtime is in the program itself, or in a library that is installed beside it.
  void add_program(const std::string& link) {
    std::error_code failed;
    const std::filesystem::path program = std::filesystem::canonical(link, failed);
    if (failed || add_file(program)) return;
    const std::string libraries =
        fmt::format("{}/lib{{,64,/*}}/{{lib{}.so*,libjvm.so}}", program.parent_path().parent_path().string(),
                    program.filename().string());
    for (const std::string& library : paths_matching(libraries)) {
      if (add_file(library)) return;
    }
  }

  std::vector<Interpreter> found;

 private:
  using FileKey = std::pair<u64, u64>;

  // One that has been replaced since it was mapped can be had only through procfs, and only by root.
  Result<Fd> open_mapped(const std::string& task, const ProcessMapping& mapping) const {
    if (mapping.path.ends_with(" (deleted)"))
      return open_regular_file(fmt::format("{}/map_files/{:x}-{:x}", task, mapping.start, mapping.end));
    return PROF_TRY(RootDirectory::guarded(task, guard_)).open_regular(mapping.path);
  }

  bool add_file(const std::string& path) {
    struct stat status = {};
    if (::stat(path.c_str(), &status) != 0) return false;
    const FileKey key{status.st_dev, status.st_ino};
    if (!files_.contains(key)) examine(key, path, open_regular_file(path));
    return files_[key].has_value();
  }

  void examine(FileKey key, const std::string& path, Result<Fd> opened) {
    if (!opened) return;
    std::optional<size_t>& index = files_[key];
    const Result<ElfFile> file = ElfFile::from_descriptor(std::move(*opened));
    if (!file) return;
    const ExportedSymbols symbols(*file);
    for (const std::unique_ptr<LiveRuntime>& runtime : runtimes_) {
      const std::unique_ptr<RuntimeBinary> binary = runtime->examine(*file, symbols);
      const std::optional<RuntimeDescription> description = binary ? binary->describe() : std::nullopt;
      if (!description) continue;
      index = found.size();
      return found.push_back({path, *description});
    }
  }

  SourceFunctions functions_;
  SampleProbes probes_;
  const RuntimeContext context_;
  const std::vector<std::unique_ptr<LiveRuntime>> runtimes_ = start_live_runtimes(context_);
  const std::shared_ptr<FileGuard> guard_ = std::make_shared<FileGuard>(FileGuard::User::Reader);
  std::map<FileKey, std::optional<size_t>> files_;  // into `found`
};

}  // namespace

std::vector<Interpreter> find_interpreters(const Roots& roots, std::string_view search_path) {
  InterpreterFinder finder(roots);
  for (const int pid : list_processes(roots)) (void)finder.add_process(pid);
  for (const std::string_view directory : split(search_path, ':')) {
    if (!directory.starts_with('/')) continue;
    for (const std::string& program : paths_matching(fmt::format("{}/{}", directory, kInterpreterPrograms)))
      finder.add_program(program);
  }
  return std::move(finder.found);
}

Result<std::vector<Interpreter>> find_interpreters_in(const Roots& roots, int pid) {
  InterpreterFinder finder(roots);
  PROF_TRY(finder.add_process(pid));
  return std::move(finder.found);
}

}  // namespace prof
