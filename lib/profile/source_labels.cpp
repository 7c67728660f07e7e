#include "profile/source_labels.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"

namespace prof {
namespace {

// Numbered across all the profiles.
using ProcessSet = std::set<u32>;

bool share_any(const std::set<u32>& a, const std::set<u32>& b) {
  const bool fewer = a.size() < b.size();
  return std::ranges::any_of(fewer ? a : b, [&](u32 one) { return (fewer ? b : a).contains(one); });
}

// Where the last name of `path` that ends before `end` starts.
size_t start_of_part(std::string_view path, size_t end) { return end < 2 ? 0 : path.rfind('/', end - 2) + 1; }

class SourceLabeller {
 public:
  explicit SourceLabeller(std::span<const Profile* const> profiles) : profiles_(profiles) {
    for (u32 index = 0; index < profiles.size(); ++index) add_profile(index);
  }

  std::vector<std::vector<std::string>> run() && {
    join_moved_files();
    for (const Profile* profile : profiles_) {
      for (const Profile::Function& function : profile->functions) {
        if (!function.source && uses_.contains(function.symbol)) native_names_.insert(function.symbol);
      }
    }
    for (const auto& [name, uses] : uses_) label_namesakes(name, uses);
    return std::move(labels_);
  }

 private:
  struct File {
    std::string_view path;
    std::set<std::string_view> names;
    ProcessSet processes;  // with those of the files that were joined to it
    std::set<u32> profiles;
    File* joined_to = nullptr;

    File& head() { return joined_to == nullptr ? *this : joined_to->head(); }
  };
  struct Use {
    u32 profile = 0;
    FunctionId function = 0;
    File* file = nullptr;
    u32 first_line = 0;
    ProcessSet processes;
  };
  struct Directory {
    std::vector<File*> files;
    ProcessSet processes;
    size_t functions = 0;
  };

  std::vector<ProcessSet> processes_by_function(const Profile& profile) {
    std::map<Profile::Thread::Task, u32> numbers;
    std::vector<u32> of_thread;
    for (const Profile::Thread& thread : profile.threads)
      of_thread.push_back(numbers.try_emplace(thread.task(true), processes_ + numbers.size()).first->second);
    processes_ += static_cast<u32>(numbers.size());
    std::vector<ProcessSet> processes(profile.functions.size());
    std::vector<u32> last_seen_in(profile.locations.size(), ~u32{0});
    for (const Profile::Entry& entry : profile.entries) {
      const u32 process = of_thread[entry.thread];
      for (const LocationId id : profile.locations_of(entry.stack)) {
        if (std::exchange(last_seen_in[id], process) == process) continue;
        const FunctionId function = profile.function_at(id);
        if (profile.functions[function].source) processes[function].insert(process);
      }
    }
    return processes;
  }

  void add_profile(u32 index) {
    const Profile& profile = *profiles_[index];
    std::vector<std::string>& labels = labels_.emplace_back(profile.functions.size());
    if (std::ranges::none_of(profile.functions, [](const auto& one) { return one.source != nullptr; })) return;
    std::vector<ProcessSet> processes = processes_by_function(profile);
    for (FunctionId id = 0; id < labels.size(); ++id) {
      const SourceName* source = profile.functions[id].source.get();
      if (source == nullptr) continue;
      labels[id] = source_spellings(*source).back();
      if (processes[id].empty()) continue;  // it is in no stack, so it must not lengthen the names of others
      File& file = files_.try_emplace(source->file, File{source->file}).first->second;
      file.names.insert(source->name);
      file.processes.insert(processes[id].begin(), processes[id].end());
      file.profiles.insert(index);
      uses_[source->name].push_back({index, id, &file, source->first_line, std::move(processes[id])});
    }
  }

  // Two that one process has are two. The later path, which is probably the newer release's, stands for both.
  static void join(File& one, File& other) {
    File* from = &one.head();
    File* to = &other.head();
    if (share_any(from->processes, to->processes)) return;
    if (to->path < from->path) std::swap(from, to);
    to->processes.insert(from->processes.begin(), from->processes.end());
    to->profiles.insert(from->profiles.begin(), from->profiles.end());
    from->joined_to = to;
  }

  const Directory& directory_at(std::string_view path) {
    const auto [known, added] = directories_.try_emplace(path);
    Directory& directory = known->second;
    for (auto at = files_.lower_bound(path); added && at != files_.end() && at->first.starts_with(path); ++at) {
      directory.files.push_back(&at->second);
      directory.processes.insert(at->second.processes.begin(), at->second.processes.end());
      directory.functions += at->second.names.size();
    }
    return directory;
  }

  // They are one directory in two places if no process uses both, and they hold mostly the same functions.
  void join_directories(std::string_view one, std::string_view other) {
    const Directory& here = directory_at(one);
    const Directory& there = directory_at(other);
    if (share_any(here.processes, there.processes)) return;
    std::vector<std::pair<File*, File*>> twins;
    size_t shared = 0;
    for (File* file : here.files) {
      const auto twin = files_.find(std::string(other).append(file->path.substr(one.size())));
      if (twin == files_.end()) continue;
      twins.emplace_back(file, &twin->second);
      for (const std::string_view name : file->names) shared += twin->second.names.count(name);
    }
    if (shared < 2 || shared * 4 < std::min(here.functions, there.functions) * 3) return;
    for (const auto& [file, twin] : twins) join(*file, *twin);
  }

  void join_moved_files() {
    // Joins are transitive, so each file need not be tried against all of its namesakes.
    constexpr size_t kNeighbours = 16;
    std::map<std::string_view, std::vector<File*>> namesakes;
    for (auto& [path, file] : files_) namesakes[base_name(path)].push_back(&file);
    std::set<std::pair<std::string_view, std::string_view>> moves;
    for (const auto& [name, files] : namesakes) {
      for (size_t first = 0; first < files.size(); ++first) {
        for (size_t second = first + 1; second < std::min(files.size(), first + kNeighbours); ++second) {
          if (!share_any(files[first]->processes, files[second]->processes))
            moves.insert(without_common_end(files[first]->path, files[second]->path));
        }
      }
    }
    for (const auto& [one, other] : moves) join_directories(one, other);
    for (const auto& [name, files] : namesakes) join_sole_files(files);
  }

  static std::pair<std::string_view, std::string_view> without_common_end(std::string_view a, std::string_view b) {
    while (!a.empty() && !b.empty()) {
      const size_t in_a = start_of_part(a, a.size());
      const size_t in_b = start_of_part(b, b.size());
      if (a.substr(in_a) != b.substr(in_b)) break;
      a = a.substr(0, in_a);
      b = b.substr(0, in_b);
    }
    return {a, b};
  }

  static void join_sole_files(std::span<File* const> namesakes) {
    std::set<u32> profiles;
    for (const File* file : namesakes) {
      if (file->joined_to != nullptr) continue;
      if (share_any(profiles, file->profiles)) return;
      profiles.insert(file->profiles.begin(), file->profiles.end());
    }
    for (File* file : namesakes) join(*namesakes[0], *file);
  }

  // For the first line of each function of one name in one file, the line that stands for it. Where a process has as
  // many of them as the one with the most, but at other lines, the file has been edited and they go by their order.
  static std::map<u32, u32> follow_moved_lines(std::span<const Use* const> uses) {
    std::map<u32, std::set<u32>> by_process;
    for (const Use* use : uses) {
      for (const u32 process : use->processes) by_process[process].insert(use->first_line);
    }
    std::set<std::vector<u32>> versions;
    for (const auto& [process, lines] : by_process) versions.emplace(lines.begin(), lines.end());
    const std::vector<u32>& fullest = *std::ranges::max_element(versions, {}, &std::vector<u32>::size);
    std::map<u32, u32> standing;
    for (const u32 line : fullest) standing[line] = line;
    for (const std::vector<u32>& lines : versions) {
      bool moved = lines.size() == fullest.size();
      for (size_t rank = 0; moved && rank < lines.size(); ++rank)
        moved = !standing.contains(lines[rank]) || standing[lines[rank]] == fullest[rank];
      for (size_t rank = 0; rank < lines.size(); ++rank)
        standing.try_emplace(lines[rank], moved ? fullest[rank] : lines[rank]);
    }
    return standing;
  }

  void label_namesakes(std::string_view name, std::span<const Use> uses) {
    std::map<std::string_view, std::vector<const Use*>> by_file;
    for (const Use& use : uses) by_file[use.file->head().path].push_back(&use);
    absl::flat_hash_map<std::string_view, u32> paths_ending_in;
    for (const auto& [path, in_file] : by_file) {
      for (size_t start = path.size(); start != 0;) ++paths_ending_in[path.substr(start = start_of_part(path, start))];
    }
    for (const auto& [path, in_file] : by_file) {
      size_t start = start_of_part(path, path.size());
      while (start != 0 && paths_ending_in[path.substr(start)] > 1) start = start_of_part(path, start);
      const std::map<u32, u32> lines = follow_moved_lines(in_file);
      const bool several =
          std::ranges::any_of(lines, [&](const auto& line) { return line.second != lines.begin()->second; });
      const bool alone = by_file.size() == 1 && !native_names_.contains(name);
      for (const Use* use : in_file) {
        labels_[use->profile][use->function] =
            several ? fmt::format("{} [{}:{}]", name, path.substr(start), lines.at(use->first_line))
            : alone ? std::string(name)
                    : fmt::format("{} [{}]", name, path.substr(start));
      }
    }
  }

  std::span<const Profile* const> profiles_;
  u32 processes_ = 0;
  std::map<std::string_view, File> files_;
  std::map<std::string_view, Directory> directories_;
  absl::flat_hash_map<std::string_view, std::vector<Use>> uses_;  // by name
  absl::flat_hash_set<std::string_view> native_names_;
  std::vector<std::vector<std::string>> labels_;
};

}  // namespace

std::vector<std::vector<std::string>> label_source_functions(std::span<const Profile* const> profiles) {
  return SourceLabeller(profiles).run();
}

void settle_source_functions(Profile& profile) {
  if (std::ranges::none_of(profile.functions, [](const auto& one) { return one.source != nullptr; })) return;
  const Profile* const only[] = {&profile};
  std::vector<std::string> labels = std::move(label_source_functions(only)[0]);
  const auto place_of = [&](FunctionId id) {
    return std::tie(profile.functions[id].source->file, profile.functions[id].source->first_line);
  };
  absl::flat_hash_map<std::string_view, FunctionId> chosen;
  for (FunctionId id = 0; id < labels.size(); ++id) {
    if (!profile.functions[id].source) continue;
    FunctionId& one = chosen.try_emplace(profile.functions[id].symbol = std::move(labels[id]), id).first->second;
    if (place_of(one) < place_of(id)) one = id;
  }
  for (Profile::Frame& frame : profile.frames) {
    const Profile::Function& function = profile.functions[frame.function];
    if (function.source) frame.function = chosen[function.symbol];
  }
}

std::vector<std::string> source_spellings(const SourceName& source) {
  std::vector<std::string> spellings{source.name};
  for (size_t start = source.file.size(); start != 0;) {
    const std::string_view end = std::string_view(source.file).substr(start = start_of_part(source.file, start));
    spellings.push_back(fmt::format("{} [{}]", source.name, end));
    spellings.push_back(fmt::format("{} [{}:{}]", source.name, end, source.first_line));
  }
  return spellings;
}

}  // namespace prof
