#include "annotate/source_listing.h"

#include <map>
#include <set>

#include "annotate/source_text.h"
#include "base/file.h"
#include "host/root_directory.h"
#include "symbols/origin.h"

namespace prof {
namespace {

using LineWeights = std::map<u32, Weight>;

// That of a thread which is still there under its name. It is how the files of a container are found.
std::optional<RootDirectory> root_of_survivor(const Profile& profile, const std::set<u32>& threads,
                                              const ListingSetting& setting) {
  const Roots& roots = setting.symbols.roots;
  if (!compare_with_this_machine(setting.machine, roots).this_boot) return std::nullopt;
  for (const u32 id : threads) {
    const Profile::Thread& thread = profile.threads[id];
    const std::string task = fmt::format("{}/{}/task/{}", roots.proc, thread.pid, thread.tid);
    if (read_line(task + "/comm").value_or("") != thread.comm) continue;
    if (Result<RootDirectory> root = RootDirectory::open(task + "/root")) return std::move(*root);
  }
  return std::nullopt;
}

// The lines between those that have samples are listed too, unless that would be a whole large file.
void fill_in_lines(LineWeights& lines) {
  constexpr u32 kMostLines = 5000;
  const u32 last = lines.rbegin()->first;
  if (last - lines.begin()->first > kMostLines) return;
  for (u32 line = lines.begin()->first; line < last; ++line) lines[line];
}

}  // namespace

Annotation list_source_function(const Profile& profile, u32 event, FunctionId function, const ListingSetting& setting) {
  const Profile::Function& chosen = profile.functions[function];
  const SourceName& source = *chosen.source;
  Annotation annotation{
      .name = chosen.symbol, .binary = profile.images[chosen.image].name, .path = source.file, .lines_only = true};
  std::map<std::string_view, LineWeights> by_file;
  Weight without_line;
  std::set<u32> threads;
  for (const Profile::Entry& entry : profile.entries) {
    if (entry.event != event) continue;
    const std::span<const LocationId> stack = profile.locations_of(entry.stack);
    for (const LocationId id : stack) {
      const Profile::Frame& frame = profile.frames_of(id).back();
      if (frame.function != function) continue;
      threads.insert(entry.thread);
      // A line that only makes calls is listed too, with no weight.
      if (frame.line != 0) by_file[profile.source_files[frame.file]][frame.line];
    }
    const Profile::Frame& own = profile.frames_of(stack[0]).back();
    if (own.function != function) continue;
    (own.line == 0 ? without_line : by_file[profile.source_files[own.file]][own.line]) += entry.weight;
    annotation.weight += entry.weight;
  }

  if (without_line.samples != 0) annotation.lines.push_back({.weight = without_line});
  for (auto& [file, lines] : by_file) {
    if (setting.options.source_text) {
      if (file == source.file && source.first_line != 0) lines[source.first_line];
      fill_in_lines(lines);
    }
    for (const auto& [line, weight] : lines)
      annotation.lines.push_back({.file = std::string(file), .line = line, .weight = weight});
  }
  if (setting.options.source_text) {
    const std::optional<RootDirectory> own_root = root_of_survivor(profile, threads, setting);
    // A file of the same path outside a container is another file.
    const RootDirectory* const root = setting.symbols.symfs ? setting.symbols.symfs.get()
                                      : own_root            ? &*own_root
                                                            : nullptr;
    const u64 ran_by_ns = setting.symbols.symfs ? 0 : setting.machine.ended_by_ns;
    add_script_text(annotation, source, root, ran_by_ns, setting.options);
  }
  std::erase_if(annotation.lines, [](const auto& line) { return !line.text && line.weight.samples == 0; });
  for (u32 index = 0; index < annotation.lines.size(); ++index)
    annotation.instructions.push_back({.address = index, .source = index, .weight = annotation.lines[index].weight});
  return annotation;
}

}  // namespace prof
