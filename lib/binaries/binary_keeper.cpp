#include "binaries/binary_keeper.h"

#include <sys/resource.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/notice.h"
#include "base/text.h"
#include "base/units.h"
#include "binaries/held_members.h"
#include "binaries/mapped_file.h"
#include "elf/build_id.h"
#include "host/file_guard.h"
#include "host/processes.h"
#include "process/image_table.h"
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

HeldFiles::Name held_name_of(const Image& image) {
  return {{image.build_id, image.build_id.empty() ? image.content_hash : 0}, image.path};
}

std::shared_ptr<const RootDirectory> guarded_host(const std::shared_ptr<FileGuard>& guard) {
  Result<RootDirectory> root = RootDirectory::guarded("/proc/self", guard);
  return root ? std::make_shared<const RootDirectory>(std::move(*root)) : nullptr;
}

}  // namespace

struct BinaryKeeper::State {
  // A mapping, and what is known of its process.
  struct Query {
    const MapRecord& record;
    std::optional<u64> mapped_ns;
    std::string task;
    std::vector<ProcessRoots::Root> roots;

    RootKey home() const { return roots.empty() ? RootKey{} : roots[0]->key; }
  };

  Roots roots;
  const std::shared_ptr<FileGuard> guard = std::make_shared<FileGuard>(FileGuard::User::Recorder);
  const std::shared_ptr<const RootDirectory> host = guarded_host(guard);
  ProcessRoots processes{roots, guard};
  HeldFiles files;
  HeldMembers members;
  size_t most_files = 0;   // decided once the events have their descriptors
  HeldFiles::File latest;  // the last record's build-id is a view of its

  // The last look at a task in procfs.
  struct Look {
    u32 tid = 0;
    u64 wall_ns = 0;
    std::string task;
  } look;

  // As of the latest round.
  std::map<u32, RootKey> running;
  std::map<RootKey, std::unordered_set<ImageId>> mapped;
  int quiet_rounds = 0;  // in which no file was idle, since the last mapping or exec

  // A program's mappings come in a burst, and one look serves all that were made before it.
  const std::string& look_at_task(const MapRecord& record, std::optional<u64> mapped_ns) {
    constexpr u64 kFreshLookNs = kNsPerMs;
    const u64 now_ns = clock_ns(CLOCK_REALTIME);
    if (look.tid != record.tid || !mapped_ns || *mapped_ns > look.wall_ns || now_ns - look.wall_ns > kFreshLookNs)
      look = {record.tid, now_ns, processes.refresh(record.pid, record.tid)};
    return look.task;
  }

  HeldFiles::File add(FileCandidate& candidate, FileIdentity identity, std::string_view path) {
    if (!candidate.file.original || files.fetched_bytes() + candidate.stamp.size <= kMostFetchedBytes) {
      return files.add(std::move(candidate.file), candidate.stamp, std::move(identity), candidate.root);
    }
    guard->note(make_notice(NoticeKind::TooManyRemoteFiles, {printable(path), files.fetched_bytes()}));
    return nullptr;
  }

  HeldFiles::File search(const Query& query, const FileIdentity& wanted) {
    HeldFiles::File file;
    search_for_mapped_file(query.record, query.task, query.roots, host, [&](FileCandidate& candidate) {
      const int fd = candidate.file.fd.get();
      const bool same = wanted.build_id.empty() ? files.identify(fd, candidate.stamp) == wanted
                                                : same_build_id(wanted.build_id, file_build_id(fd));
      if (same) file = add(candidate, wanted, query.record.path);
      return file != nullptr;
    });
    return file;
  }

  HeldFiles::File by_build_id(const Query& query) {
    const FileIdentity wanted{Buffer(query.record.build_id.begin(), query.record.build_id.end())};
    const HeldFiles::File file = files.find({wanted, std::string(query.record.path)});
    return file && (!file->copy.empty() || file->intact()) ? file : search(query, wanted);
  }

  // A file that is the one mapped, but no ELF file, is left in `other`.
  HeldFiles::File by_inode(const Query& query, std::optional<FileCandidate>& other) {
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
      std::optional<FileIdentity> identity = files.identify(candidate.file.fd.get(), candidate.stamp);
      if (identity) {
        file = add(candidate, std::move(*identity), record.path);
      } else {
        other = std::move(candidate);
      }
    };
    if (known) {
      // Our descriptor has kept the inode from being reused, and may be the last way to reach it.
      const int described = known->original ? known->original.get() : known->fd.get();
      Result<OpenedFile> again = known->root->open_found(described, record.path);
      const std::optional<FileStamp> stamp = stamp_of(described);
      if (!again || !stamp) return nullptr;
      FileCandidate candidate{std::move(*again), *stamp, FileCandidate::Via::Process, known->root};
      hold(candidate);
    } else {
      search_for_mapped_file(record, query.task, query.roots, host, [&](FileCandidate& candidate) {
        if (!is_mapped_inode(candidate, record, roots)) return false;
        hold(candidate);
        return true;
      });
    }
    if (file) files.remember(file, source);
    return file;
  }

  // Once the processes that a file was opened for have gone, another's takes its place, to free their mounts.
  void remember(HeldFiles::File file, const Query& query) {
    const auto held = files.by_name().find({file->identity, std::string(query.record.path)});
    if (held != files.by_name().end() && held->second.idle_rounds > 0 && held->second.home != query.home()) {
      if (HeldFiles::File own = search(query, file->identity)) file = std::move(own);
    }
    files.remember(file, query.record.path, query.home());
  }

  // The same with a process that has long been running.
  void move_home(HeldFiles::Entry& entry, ImageId id, const RootKey& home, const ProcessModel& model) {
    const std::string& path = model.images()[id].path;
    for (const auto& [pid, root] : running) {
      std::unordered_set<ImageId> images;
      if (root == home) add_images_of(pid, model, images);
      if (!images.contains(id)) continue;
      MapRecord record{.pid = pid, .tid = pid, .path = path};
      for (const ProcessMapping& mapping :
           read_mappings(roots, static_cast<int>(pid)).value_or(std::vector<ProcessMapping>())) {
        if (without_deleted_mark(mapping.path) != without_deleted_mark(path)) continue;
        record.start = mapping.start;
        record.size = mapping.end - mapping.start;
      }
      remember(entry.file, {record, {}, processes.refresh(pid, pid), processes.lineage(pid)});
      break;
    }
    // If there was no other way to the file, its names matter more than the mount.
    entry.home = home;
    entry.idle_rounds = 0;
  }

  static void add_images_of(u32 pid, const ProcessModel& model, std::unordered_set<ImageId>& images) {
    model.at(pid, pid, ~u64{0} - 1).user->space.add_images_to(images);
  }

  void count_idle_rounds(const ProcessModel& model) {
    mapped.clear();
    for (const auto& [pid, root] : running) add_images_of(pid, model, mapped[root]);
    for (auto& [name, entry] : files.by_name()) ++entry.idle_rounds;
    std::map<ImageId, HeldFiles::Entry*> entries;
    for (const auto& [root, images] : mapped) {
      for (const ImageId id : images) {
        const auto [known, added] = entries.try_emplace(id);
        if (added) {
          const auto held = files.by_name().find(held_name_of(model.images()[id]));
          if (held != files.by_name().end()) known->second = &held->second;
        }
        if (known->second != nullptr && known->second->home == root) known->second->idle_rounds = 0;
      }
    }
    for (const auto& [id, entry] : entries) {
      if (entry == nullptr || entry->idle_rounds < kIdleRounds - 1) continue;
      const auto user = std::ranges::find_if(mapped, [id = id](const auto& of) { return of.second.contains(id); });
      move_home(*entry, id, user->first, model);
    }
  }

  std::set<HeldFiles::Name> idle_names() {
    std::set<HeldFiles::Name> names;
    for (const auto& [name, entry] : files.by_name()) {
      if (entry.idle_rounds >= kIdleRounds) names.insert(name);
    }
    return names;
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
  state.quiet_rounds = 0;
  State::Query query{record};
  if (age_ns) query.mapped_ns = clock_ns(CLOCK_REALTIME) - *age_ns;
  state.make_room();
  query.task = state.look_at_task(record, query.mapped_ns);
  query.roots = state.processes.lineage(record.pid);

  std::optional<FileCandidate> archive;
  HeldFiles::File file = record.build_id.empty() ? state.by_inode(query, archive) : state.by_build_id(query);
  if (const auto plain = file || record.build_id.empty() ? std::nullopt : reread_as_inode(record)) {
    file = state.by_inode({*plain, query.mapped_ns, query.task, query.roots}, archive);
    if (file || archive) record = *plain;
  }
  if (archive) {
    file = state.members.hold({archive->file.fd.get(), archive->stamp, archive->root}, record, state.files);
  } else if (file && record.file_offset >= file->segments_end) {
    if (auto member = state.members.hold({file->fd.get(), file->stamp, file->root}, record, state.files))
      file = std::move(member);
  }
  if (!file) {
    if (record.build_id.empty()) record.inode_generation = kUnidentifiedFile;
    return;
  }
  state.remember(file, query);
  state.processes.add_mapping(record.pid, state.files.find({file->identity, std::string(record.path)}));
  record.build_id = file->identity.build_id;
  if (record.build_id.empty()) record.inode_generation = file->identity.content_hash;
  state.latest = std::move(file);
}

void BinaryKeeper::observe(const Sideband& record) {
  state_->processes.observe(record);
  if (const auto* comm = std::get_if<CommRecord>(&record); comm && comm->exec) state_->quiet_rounds = 0;
  if (const auto* task = std::get_if<TaskRecord>(&record); task && task->exit) state_->make_room();
}

std::shared_ptr<const RootDirectory> BinaryKeeper::root_of(u32 pid) {
  state_->processes.refresh(pid, pid);
  const std::vector<ProcessRoots::Root> roots = state_->processes.lineage(pid);
  return roots.empty() ? nullptr : roots[0]->directory;
}

std::function<bool(const Image&)> BinaryKeeper::find_idle(const ProcessModel& model) {
  State& state = *state_;
  state.guard->reap();
  std::map<u32, RootKey> running = state.processes.find_running();
  state.make_room();
  // Two, as the model may have been behind the records in the first.
  if (state.quiet_rounds >= 2 && running == state.running) return {};
  state.running = std::move(running);
  state.count_idle_rounds(model);
  const bool quiet =
      std::ranges::none_of(state.files.by_name(), [](const auto& held) { return held.second.idle_rounds > 0; });
  state.quiet_rounds = quiet ? std::min(state.quiet_rounds + 1, 2) : 0;
  std::set<HeldFiles::Name> idle = state.idle_names();
  if (idle.empty()) return {};
  return [idle = std::move(idle)](const Image& image) { return idle.contains(held_name_of(image)); };
}

bool BinaryKeeper::is_running(u32 pid) const { return state_->running.contains(pid); }

std::function<bool(ImageId, const Image&)> BinaryKeeper::close_idle() {
  state_->latest.reset();
  for (const HeldFiles::Name& name : state_->idle_names()) state_->files.release(name);
  return [state = state_.get(), replaced = state_->files.close_replaced()](ImageId id, const Image& image) {
    if (image.kind != Image::Kind::File) return false;
    const HeldFiles::Name name = held_name_of(image);
    const auto maps_it = [id](const auto& of_root) { return of_root.second.contains(id); };
    // One that is not held may have been opened at its path.
    return replaced.contains(name) || (!state->files.find(name) && std::ranges::none_of(state->mapped, maps_it));
  };
}

std::shared_ptr<const RootDirectory> BinaryKeeper::host() const { return state_->host; }

std::vector<Notice> BinaryKeeper::take_notices() const { return state_->guard->take_notices(); }

std::optional<NamedElf> BinaryKeeper::open(const Image& image) const {
  if (image.build_id.empty() && image.content_hash == 0) return std::nullopt;
  const HeldFiles::File file = state_->files.find(held_name_of(image));
  std::optional<NamedElf> binary =
      file ? open_held(*file, std::string(without_deleted_mark(image.path))) : std::nullopt;
  if (!binary) {
    // It was released, never found, or overwritten. The same content may be at its path all the same.
    if (OpenedElf found = open_identified(image, file ? file->root : state_->host)) binary = std::move(*found);
  }
  if (binary) binary->sources.symfs = state_->host;
  return binary;
}

}  // namespace prof
