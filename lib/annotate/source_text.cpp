#include "annotate/source_text.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <map>

#include "base/file.h"
#include "base/text.h"
#include "base/typed_text.h"

namespace prof {
namespace {

constexpr size_t kLargestSource = size_t{32} << 20;
constexpr size_t kLongestSourceLine = 400;

// Only compiled languages: scripts and their like often hold secrets, and have no DWARF.
bool has_source_name(std::string_view path) {
  constexpr std::string_view kEndings =
      "c h cc cp cpp cxx c++ C H hh hpp hxx h++ inl ipp tcc tpp inc def cppm ixx cu cuh m mm s S asm rs go zig d swift "
      "f for f77 f90 f95 f03 f08 F F90 adb ads pas nim cr odin hs ml kt pyx l y ll yy";
  const std::string_view name = base_name(path);
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return path.find("/include/c++/") != std::string_view::npos;
  const std::vector<std::string_view> endings = split(kEndings, ' ');
  return std::ranges::find(endings, name.substr(dot + 1)) != endings.end();
}

// A link may give any file the name of a source file.
bool is_source_itself(int fd) {
  std::string path(PATH_MAX, '\0');
  const ssize_t size = ::readlink(fmt::format("/proc/self/fd/{}", fd).c_str(), path.data(), path.size());
  struct stat status = {};
  return size > 0 && has_source_name(std::string_view(path).substr(0, size)) && ::fstat(fd, &status) == 0 &&
         (status.st_nlink == 1 || (status.st_mode & S_IROTH) != 0);
}

std::string relocated_source(std::string_view path, const AnnotateOptions& options) {
  for (u32 count = 0; count < options.source_strip && path.find('/', 1) != std::string_view::npos; ++count) {
    path.remove_prefix(path.find('/', 1));
  }
  if (options.source_prefix.empty()) return std::string(path);
  return fmt::format("{}{}{}", options.source_prefix, path.starts_with('/') ? "" : "/", path);
}

Result<Fd> open_source(const std::string& path, const NamedElf& binary, const AnnotateOptions& options) {
  if (!options.source_prefix.empty()) return open_regular_file(path);
  if (!path.starts_with('/')) return fail("the directory of the build is unknown");
  if (binary.root) {
    if (Result<Fd> inside = binary.root->open_regular(path)) return inside;
  }
  return open_in_root(nullptr, path);
}

enum class SourceFate : u8 { Shown, Doubtful, Changed, Missing, Refused };

SourceFate read_source(const Fd& file, u64 built_by_ns, std::span<Annotation::SourceLine* const> wanted) {
  if (!is_source_itself(file.get())) return SourceFate::Refused;
  Result<std::string> text = read_to_end(file.get(), kLargestSource);
  if (!text || text->find('\0') != std::string::npos) return SourceFate::Refused;
  if (text->starts_with(kByteOrderMark)) text->erase(0, kByteOrderMark.size());
  const std::vector<std::string_view> lines = split(*text, '\n');
  if (std::ranges::any_of(wanted, [&](const auto* line) { return line->line > lines.size(); })) {
    return SourceFate::Changed;
  }
  const bool doubtful = stamp_of(file.get()).value_or(FileStamp{}).written_ns > built_by_ns;
  for (Annotation::SourceLine* line : wanted) {
    line->text = trim(lines[line->line - 1]).substr(0, kLongestSourceLine);
    line->doubtful = doubtful;
  }
  return doubtful ? SourceFate::Doubtful : SourceFate::Shown;
}

Notice describe_sources(SourceFate fate, std::span<const std::string> paths) {
  const std::string files = paths.size() == 1 ? paths[0] : fmt::format("{} and {} more", paths[0], paths.size() - 1);
  const char* const point = "point --prefix and --prefix-strip at the sources that were built";
  switch (fate) {
    case SourceFate::Doubtful:
      return {fmt::format("source marked '?' may have changed since the build: {}", files), point};
    case SourceFate::Changed:
      return {fmt::format("source left out, as it has changed since the build: {}", files), point};
    case SourceFate::Missing:
      return {fmt::format("source not found: {}", files), point};
    default:
      return {fmt::format("not shown, as it does not look like a source file: {}", files)};
  }
}

}  // namespace

void add_source_text(Annotation& annotation, const NamedElf& binary, u64 ran_by_ns, const AnnotateOptions& options) {
  u64 built_by_ns = ran_by_ns != 0 ? ran_by_ns : ~u64{0};
  if (binary.file.stamp()) built_by_ns = std::min(built_by_ns, binary.file.stamp()->written_ns);

  std::map<std::string, std::vector<Annotation::SourceLine*>> by_file;
  for (Annotation::SourceLine& line : annotation.lines) {
    if (line.line != 0) by_file[relocated_source(line.file, options)].push_back(&line);
  }
  std::map<SourceFate, std::vector<std::string>> fates;
  for (const auto& [path, lines] : by_file) {
    SourceFate fate = SourceFate::Refused;
    if (has_source_name(path)) {
      const Result<Fd> file = open_source(path, binary, options);
      fate = file ? read_source(*file, built_by_ns, lines) : SourceFate::Missing;
    }
    if (fate != SourceFate::Shown) fates[fate].push_back(path);
  }
  for (const auto& [fate, paths] : fates) annotation.notices.push_back(describe_sources(fate, paths));
}

}  // namespace prof
