#include "sites/file_set.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/file.h"
#include "base/text.h"
#include "binaries/mapped_file.h"
#include "host/file_guard.h"
#include "host/processes.h"
#include "sites/command_files.h"
#include "sites/function_name.h"
#include "symbols/image_file.h"

namespace prof::sites {
namespace {

std::string link_target(const std::string& link) {
  std::array<char, PATH_MAX> target{};
  const ssize_t length = ::readlink(link.c_str(), target.data(), target.size());
  return std::string(without_deleted_mark({target.data(), static_cast<size_t>(std::max<ssize_t>(length, 0))}));
}

// On btrfs and overlayfs, stat gives other numbers than a list of mappings does.
Result<ProcessMapping> own_mapping_of(int fd) {
  const MemoryMap page = PROF_TRY(MemoryMap::map(page_size(), PROT_NONE, MAP_PRIVATE, fd));
  for (ProcessMapping& mapping : PROF_TRY(read_mappings(Roots(), ::getpid()))) {
    if (mapping.start == reinterpret_cast<uintptr_t>(page.bytes().data())) return std::move(mapping);
  }
  return fail("prof cannot find its own mapping of the file");
}

// The containers of one image have its files under different numbers, and a probe in one of those is in all. Only the
// memory behind two files tells that they are one. Its address is hidden from a user who cannot probe anyway.
bool share_their_pages(int one, int other) {
  constexpr u64 kPresent = u64{1} << 63;
  constexpr u64 kFrameNumber = (u64{1} << 55) - 1;
  const Result<Fd> frames = open_file("/proc/self/pagemap");
  const auto map = [](int fd) { return MemoryMap::map(page_size(), PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd); };
  const Result<MemoryMap> first = map(one);
  const Result<MemoryMap> second = map(other);
  if (!frames || !first || !second) return false;
  const auto frame_of = [&](const MemoryMap& page) -> u64 {
    std::array<u8, sizeof(u64)> entry{};
    const u64 number = reinterpret_cast<uintptr_t>(page.bytes().data()) / page_size();
    if (!read_at(frames->get(), number * entry.size(), entry)) return 0;
    return (load<u64>(entry.data()) & kPresent) != 0 ? load<u64>(entry.data()) & kFrameNumber : 0;
  };
  const u64 frame = frame_of(*first);
  return frame != 0 && frame == frame_of(*second);
}

// The best first: the whole name, the name up to its version, as "libc" is of libc.so.6, and any start of it.
std::optional<int> file_name_fit(const SiteFile& file, std::string_view name) {
  const std::string_view base = base_name(file.path());
  if (base == name || file.soname() == name) return 0;
  if (!base.starts_with(name)) return std::nullopt;
  const char next = base[name.size()];
  return next == '.' ? 1 : next == '-' || (next >= '0' && next <= '9') ? 2 : 3;
}

}  // namespace

FileSet::FileSet(Roots roots) : roots_(std::move(roots)), guard_(std::make_shared<FileGuard>(FileGuard::User::Reader)) {
  if (Result<RootDirectory> root = RootDirectory::guarded("/proc/self", guard_))
    host_ = std::make_shared<RootDirectory>(std::move(*root));
}

ProcessRoots::Root FileSet::root_of(const std::string& task) {
  const Result<RootKey> key = read_root_key(task);
  if (!key) return nullptr;
  if (const auto known = process_roots_.find(*key); known != process_roots_.end()) return known->second;
  Result<RootDirectory> directory = RootDirectory::guarded(task, guard_);
  if (!directory) return nullptr;
  const std::string prefix = link_target(task + "/root");
  return process_roots_[*key] = std::make_shared<ProcessRoot>(
             ProcessRoot{*key, std::make_shared<RootDirectory>(std::move(*directory)), prefix == "/" ? "" : prefix});
}

SiteFile* FileSet::find(u64 device, u64 inode) const {
  const auto found = by_numbers_.find({device, inode});
  return found == by_numbers_.end() ? nullptr : found->second;
}

SiteFile* FileSet::take(ProbedFile file, std::shared_ptr<const RootDirectory> root) {
  struct stat status {};
  if (::fstat(file.fd.get(), &status) != 0) return nullptr;
  const std::pair<i64, i64> likeness(status.st_size, status.st_mtime);
  const std::pair numbers(file.device, file.inode);
  for (auto [same, end] = by_size_and_time_.equal_range(likeness); same != end; ++same) {
    if (share_their_pages(file.fd.get(), same->second->probed().fd.get())) return by_numbers_[numbers] = same->second;
  }
  std::unique_ptr<SiteFile> opened = SiteFile::open(std::move(file), std::move(root));
  if (!opened) return nullptr;
  by_size_and_time_.emplace(likeness, opened.get());
  return by_numbers_[numbers] = files_.emplace_back(std::move(opened)).get();
}

Status FileSet::add_process(int pid) {
  const std::vector<ProcessMapping> mappings = PROF_TRY(read_mappings(roots_, pid));
  if (mappings.empty()) return {};
  // A first thread that has exited has neither a root nor a program.
  std::string task = fmt::format("{}/{}", roots_.proc, pid);
  if (const std::vector<int> threads = list_threads(roots_, pid); !threads.empty() && !read_root_key(task))
    task = fmt::format("{}/{}", roots_.proc, threads.back() != pid ? threads.back() : threads.front());
  std::vector<ProcessRoots::Root> root{root_of(task)};
  if (!root.front()) root.clear();
  const std::string program = link_target(task + "/exe");

  Status status;
  for (const ProcessMapping& mapping : mappings) {
    if (!(mapping.protection & PROT_EXEC) || mapping.inode == 0 || mapping.shared) continue;
    const u64 device = makedev(mapping.device_major, mapping.device_minor);
    const std::string path(without_deleted_mark(mapping.path));
    SiteFile* file = find(device, mapping.inode);
    const MapRecord record{.start = mapping.start,
                           .size = mapping.end - mapping.start,
                           .device_major = mapping.device_major,
                           .device_minor = mapping.device_minor,
                           .inode = mapping.inode,
                           .path = mapping.path};
    bool is_found = file != nullptr;
    const auto accept = [&](FileCandidate& candidate) {
      if (!is_mapped_inode(candidate, record, roots_)) return false;
      file = take({std::move(candidate.file.fd), path, device, mapping.inode}, candidate.root);
      return is_found = true;
    };
    if (!is_found) search_for_mapped_file(record, task, root, host_, accept);
    if (!is_found && read_root_key(task))
      status = fail(fmt::format("cannot open {}, which process {} has mapped", printable(mapping.path), pid));
    if (file == nullptr) continue;
    file->users.insert(pid);
    file->is_program |= path == program;
  }
  return status;
}

Result<SiteFile*> FileSet::add_file(Fd fd, std::string path, std::shared_ptr<const RootDirectory> root) {
  const ProcessMapping mapping = PROF_TRY(own_mapping_of(fd.get()));
  const u64 device = makedev(mapping.device_major, mapping.device_minor);
  if (SiteFile* known = find(device, mapping.inode)) return known;
  const std::string shown = printable(path);
  SiteFile* file = take({std::move(fd), std::move(path), device, mapping.inode}, std::move(root));
  if (file == nullptr || (file->elf().header().e_type != ET_EXEC && file->elf().header().e_type != ET_DYN))
    return fail(fmt::format("{} is not a program or a shared library", shown), "for a script, give its interpreter");
  const std::vector<GElf_Phdr>& segments = file->elf().segments();
  file->is_program |= file->elf().header().e_type == ET_EXEC ||
                      (std::ranges::count(segments, u32{PT_INTERP}, &GElf_Phdr::p_type) != 0 && file->soname().empty());
  return file;
}

Status FileSet::add_command(std::span<const std::string> command) {
  const auto add = [&](const std::string& path) -> Result<SiteFile*> {
    SiteFile* file = PROF_TRY(add_file(PROF_TRY(open_regular_file(path)), path, nullptr));
    file->users.insert(0);
    return file;
  };
  const CommandFiles named = PROF_TRY(files_of_command(command));
  // The names of a wrapper give way to those of what it runs, as a library's do.
  SiteFile* program = PROF_TRY(add(named.program));
  program->is_program = named.wrapped.empty();
  for (const std::string& path : named.libraries) PROF_TRY(add(path));
  for (const std::string& path : named.wrapped) {
    if (const Result<SiteFile*> file = add(path)) (*file)->is_program = true;
  }
  return {};
}

// What the target has mapped under the path comes before what is there now, which an upgrade may have replaced.
Result<std::vector<SiteFile*>> FileSet::select_path(const std::string& path) {
  std::vector<SiteFile*> chosen;
  const auto choose_mapped = [&](std::string_view wanted) {
    const size_t before = chosen.size();
    for (const std::unique_ptr<SiteFile>& file : files_) {
      if (file->path() == wanted && !file->users.empty()) chosen.push_back(file.get());
    }
    return chosen.size() > before;
  };
  const auto choose = [&](Fd fd, const std::shared_ptr<const RootDirectory>& root) -> Status {
    const std::string real = link_target(fmt::format("/proc/self/fd/{}", fd.get()));
    // A path through /proc/PID/root reads like one of this machine's, and means that very file.
    const bool is_through_proc = path.starts_with("/proc/");
    if (is_through_proc || !choose_mapped(real)) chosen.push_back(PROF_TRY(add_file(std::move(fd), real, root)));
    return {};
  };
  if (choose_mapped(path)) return chosen;
  for (const auto& [key, root] : process_roots_) {
    if (!path.starts_with('/')) break;
    if (Result<Fd> fd = root->directory->open_regular(path)) PROF_TRY(choose(std::move(*fd), root->directory));
  }
  if (chosen.empty()) PROF_TRY(choose(PROF_TRY(open_regular_file(path)), nullptr));
  std::vector<SiteFile*> distinct;
  for (SiteFile* file : chosen) {
    if (std::ranges::count(distinct, file) == 0) distinct.push_back(file);
  }
  return distinct;
}

Result<std::vector<SiteFile*>> FileSet::select(std::string_view name) {
  constexpr size_t kMostShown = 12;
  if (name.find('/') != std::string_view::npos) return select_path(std::string(name));
  std::map<int, std::vector<SiteFile*>> by_fit;
  std::vector<std::string> names;
  for (const std::unique_ptr<SiteFile>& file : files_) {
    if (file->users.empty()) continue;
    if (const std::optional<int> fit = name.empty() ? 0 : file_name_fit(*file, name))
      by_fit[*fit].push_back(file.get());
    const std::string shown = for_pasting(base_name(file->path()));
    if (std::ranges::count(names, shown) == 0) names.push_back(shown);
  }
  if (!by_fit.empty()) return by_fit.begin()->second;
  if (name.empty())
    return fail("the target has no process now, so it has no files", "give one by its path: NAME@/PATH");
  if (::access(std::string(name).c_str(), F_OK) == 0) return select_path(std::string(name));
  if (names.size() > kMostShown) {
    const std::string more = fmt::format("and {} more", names.size() - kMostShown);
    names.resize(kMostShown);
    names.push_back(more);
  }
  return fail(fmt::format("the target has no file called {}", for_pasting(name)),
              fmt::format("{}for a file that it will load or run later, give the path",
                          names.empty() ? "" : "it has " + join(names, ", ") + "\n"));
}

}  // namespace prof::sites
