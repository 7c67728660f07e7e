#include "capture/binary_keeper.h"

#include <sys/resource.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/units.h"
#include "capture/mapped_file.h"
#include "process/image_table.h"
#include "symbols/build_id.h"
#include "symbols/image_file.h"

namespace prof {
namespace {

// Each file may keep a root directory open too, and the roots of processes take up to half as many descriptors again.
size_t affordable_files(const Roots& roots) {
  constexpr size_t kFewest = 4;
  constexpr size_t kMost = 4096;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const size_t in_use = list_directory(roots.proc + "/self/fd").value_or(std::vector<std::string>()).size();
  return std::clamp<size_t>((limit.rlim_cur - std::min<size_t>(limit.rlim_cur, in_use)) / 3, kFewest, kMost);
}

}  // namespace

struct BinaryKeeper::State {
  // A mapping, and what is known of its process.
  struct Query {
    const MapRecord& record;
    std::optional<u64> mapped_ns;
    std::string task;
    std::vector<ProcessRoots::Root> roots;
  };

  Roots roots;
  ProcessRoots processes{roots};
  HeldFiles files;
  size_t most_files = 0;   // decided once the events have their descriptors
  HeldFiles::File latest;  // the last record's build-id is a view of its

  HeldFiles::File by_build_id(const Query& query) {
    const FileIdentity wanted{Buffer(query.record.build_id.begin(), query.record.build_id.end())};
    HeldFiles::File file = files.find(wanted, query.record.path);
    if (file && (!file->copy.empty() || file->intact())) return file;
    file = nullptr;
    search_for_mapped_file(query.record, query.task, query.roots, [&](FileCandidate& candidate) {
      if (!same_build_id(wanted.build_id, file_build_id(candidate.fd.get()))) return false;
      file = files.add(std::move(candidate.fd), candidate.stamp, wanted, candidate.root);
      return file != nullptr;
    });
    return file;
  }

  HeldFiles::File by_inode(const Query& query) {
    const MapRecord& record = query.record;
    const bool certain_device = record.device_major != 0;
    const HeldFiles::Source source{makedev(record.device_major, record.device_minor), record.inode,
                                   record.inode_generation,
                                   certain_device || query.roots.empty() ? RootKey{} : query.roots[0]->key};
    const auto is_later = [&](const FileStamp& stamp, bool pinned) {
      if (!query.mapped_ns || !changed_since(stamp, *query.mapped_ns - kFileTimeStepNs, pinned)) return false;
      // Too close to tell which came first; but a program cannot be overwritten while it runs.
      return changed_since(stamp, *query.mapped_ns, pinned) || query.task.empty() || !read_root_key(query.task);
    };
    const HeldFiles::File known = files.find(source);
    if (known && known->untouched()) return is_later(known->stamp, true) ? nullptr : known;

    HeldFiles::File file;
    const auto hold = [&](FileCandidate& candidate) {
      if (is_later(candidate.stamp, candidate.via == FileCandidate::Via::Process)) return;
      std::optional<FileIdentity> identity = identify_elf(candidate.fd.get());
      if (identity) file = files.add(std::move(candidate.fd), candidate.stamp, std::move(*identity), candidate.root);
    };
    if (known) {
      // Our descriptor has kept the inode from being reused, and may be the last way to reach it.
      Fd again(::fcntl(known->fd.get(), F_DUPFD_CLOEXEC, 0));
      const std::optional<FileStamp> stamp = stamp_of(again.get());
      if (!stamp) return nullptr;
      FileCandidate candidate{std::move(again), *stamp, FileCandidate::Via::Process, known->root};
      hold(candidate);
    } else {
      search_for_mapped_file(record, query.task, query.roots, [&](FileCandidate& candidate) {
        if (!is_mapped_inode(candidate, record, roots)) return false;
        hold(candidate);
        return true;
      });
    }
    if (file) files.remember(file, source);
    return file;
  }

  HeldFiles::File file_of(const Image& image) const {
    return files.find(FileIdentity{image.build_id, image.build_id.empty() ? image.content_hash : 0}, image.path);
  }

  void make_room() {
    if (most_files == 0) most_files = affordable_files(roots);
    processes.expire(std::max<size_t>(most_files / 4, 2));
    if (files.entries() >= most_files) files.release(most_files - most_files / 4, processes.mapped_files());
  }
};

BinaryKeeper::BinaryKeeper(Roots roots) : state_(new State{std::move(roots)}) {}

BinaryKeeper::~BinaryKeeper() = default;

void BinaryKeeper::identify(MapRecord& record, std::optional<u64> age_ns) {
  if (record.cpu_mode == PERF_RECORD_MISC_KERNEL || !record.path.starts_with('/') || is_anonymous_path(record.path)) {
    return;
  }
  State& state = *state_;
  State::Query query{record};
  if (age_ns) query.mapped_ns = clock_ns(CLOCK_REALTIME) - *age_ns;
  state.make_room();
  query.task = state.processes.refresh(record.pid, record.tid);
  query.roots = state.processes.lineage(record.pid);

  HeldFiles::File file = record.build_id.empty() ? state.by_inode(query) : state.by_build_id(query);
  if (const auto plain = file || record.build_id.empty() ? std::nullopt : reread_as_inode(record)) {
    file = state.by_inode({*plain, query.mapped_ns, query.task, query.roots});
    if (file) record = *plain;
  }
  if (!file) {
    if (record.build_id.empty()) record.inode_generation = kUnidentifiedFile;
    return;
  }
  state.files.remember(file, record.path);
  state.processes.add_mapping(record.pid, file);
  record.build_id = file->identity.build_id;
  if (record.build_id.empty()) record.inode_generation = file->identity.content_hash;
  state.latest = std::move(file);
}

void BinaryKeeper::observe(const Sideband& record) {
  state_->processes.observe(record);
  if (const auto* task = std::get_if<TaskRecord>(&record); task && task->exit) state_->make_room();
}

std::shared_ptr<const RootDirectory> BinaryKeeper::root_of(u32 pid) {
  state_->processes.refresh(pid, pid);
  const std::vector<ProcessRoots::Root> roots = state_->processes.lineage(pid);
  return roots.empty() ? nullptr : roots[0]->directory;
}

void BinaryKeeper::keep_only(std::span<const Image* const> images) {
  std::set<const HeldFile*> wanted;
  for (const Image* image : images) wanted.insert(state_->file_of(*image).get());
  state_->latest.reset();
  state_->files.release_idle(wanted);
  state_->make_room();
}

std::optional<NamedElf> BinaryKeeper::open(const Image& image) const {
  if (image.build_id.empty() && image.content_hash == 0) return std::nullopt;
  const HeldFiles::File file = state_->file_of(image);
  if (auto held = file ? open_held(*file, std::string(without_deleted_mark(image.path))) : std::nullopt) return held;
  // It was released, never found, or overwritten. The same content may be at its path all the same.
  OpenedElf found = open_identified(image, file ? file->root : nullptr);
  return found ? std::optional(std::move(*found)) : std::nullopt;
}

}  // namespace prof
