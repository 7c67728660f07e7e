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

// Scripts and their like often hold secrets, and have no DWARF, so only a runtime's frame may lead to one.
enum class SourceKind : bool { Compiled, Script };

bool has_source_name(std::string_view path, SourceKind kind) {
  constexpr std::string_view kCompiled =
      "c h cc cp cpp cxx c++ C H hh hpp hxx h++ inl ipp tcc tpp inc def cppm ixx cu cuh m mm s S asm rs go zig d swift "
      "f for f77 f90 f95 f03 f08 F F90 adb ads pas nim cr odin hs ml kt pyx l y ll yy";
  constexpr std::string_view kScripts = "py pyw wsgi js mjs cjs jsx ts mts cts tsx java kt kts scala groovy clj";
  const std::string_view name = base_name(path);
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return path.find("/include/c++/") != std::string_view::npos;
  const std::vector<std::string_view> endings = split(kind == SourceKind::Script ? kScripts : kCompiled, ' ');
  return std::ranges::find(endings, name.substr(dot + 1)) != endings.end();
}

// A link may give any file the name of a source file.
bool is_source_itself(int fd, SourceKind kind) {
  std::string path(PATH_MAX, '\0');
  const ssize_t size = ::readlink(fmt::format("/proc/self/fd/{}", fd).c_str(), path.data(), path.size());
  struct stat status = {};
  return size > 0 && has_source_name(std::string_view(path).substr(0, size), kind) && ::fstat(fd, &status) == 0 &&
         (status.st_nlink == 1 || (status.st_mode & S_IROTH) != 0);
}

// Such as /usr/bin/gunicorn, which anyone may read.
bool is_public_script(int fd) {
  std::string start(2, '\0');
  struct stat status = {};
  return ::pread(fd, start.data(), start.size(), 0) == 2 && start == "#!" && ::fstat(fd, &status) == 0 &&
         (status.st_mode & S_IROTH) != 0;
}

// Whether the last part of its name is near its first line, which may be a decorator's or its first statement's.
bool is_still_there(const SourceName& function, std::span<const std::string_view> lines) {
  constexpr size_t kReach = 12;
  const std::string_view word = std::string_view(function.name).substr(function.name.rfind('.') + 1);
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (function.first_line == 0 || !std::ranges::all_of(word, is_plain)) return true;
  const size_t end = std::min<size_t>(lines.size(), function.first_line + kReach);
  for (size_t at = function.first_line - std::min<size_t>(function.first_line, kReach); at < end; ++at) {
    if (lines[at].find(word) != std::string_view::npos) return true;
  }
  return false;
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

// `script` is null for a compiled function.
SourceFate read_source(const Fd& file, u64 built_by_ns, std::span<Annotation::SourceLine* const> wanted,
                       const SourceName* script = nullptr) {
  const SourceKind kind = script != nullptr ? SourceKind::Script : SourceKind::Compiled;
  if (!is_source_itself(file.get(), kind) && (script == nullptr || !is_public_script(file.get())))
    return SourceFate::Refused;
  Result<std::string> text = read_to_end(file.get(), kLargestSource);
  if (!text || text->find('\0') != std::string::npos) return SourceFate::Refused;
  if (text->starts_with(kByteOrderMark)) text->erase(0, kByteOrderMark.size());
  const std::vector<std::string_view> lines = split(*text, '\n');
  if (std::ranges::any_of(wanted, [&](const auto* line) { return line->line > lines.size(); })) {
    return SourceFate::Changed;
  }
  const bool doubtful = stamp_of(file.get()).value_or(FileStamp{}).written_ns > built_by_ns ||
                        (script != nullptr && !is_still_there(*script, lines));
  for (Annotation::SourceLine* line : wanted) {
    const std::string_view whole = lines[line->line - 1];
    const std::string_view code = trim(whole);
    const size_t indent = script != nullptr && !code.empty() ? whole.find(code) : 0;
    line->text = std::string(whole.substr(0, indent)).append(code).substr(0, kLongestSourceLine);
    line->doubtful = doubtful;
  }
  return doubtful ? SourceFate::Doubtful : SourceFate::Shown;
}

Notice describe_sources(SourceFate fate, std::span<const std::string> paths, SourceKind kind) {
  const std::string files = paths.size() == 1 ? paths[0] : fmt::format("{} and {} more", paths[0], paths.size() - 1);
  const bool script = kind == SourceKind::Script;
  const std::string point =
      fmt::format("point --prefix and --prefix-strip at the sources that {}", script ? "ran" : "were built");
  const char* const since = script ? "it ran" : "the build";
  switch (fate) {
    case SourceFate::Doubtful:
      return {fmt::format("source marked '?' may have changed since {}: {}", since, files), point};
    case SourceFate::Changed:
      return {fmt::format("source left out, as it has changed since {}: {}", since, files), point};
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
    if (has_source_name(path, SourceKind::Compiled)) {
      const Result<Fd> file = open_source(path, binary, options);
      fate = file ? read_source(*file, built_by_ns, lines) : SourceFate::Missing;
    }
    if (fate != SourceFate::Shown) fates[fate].push_back(path);
  }
  for (const auto& [fate, paths] : fates)
    annotation.notices.push_back(describe_sources(fate, paths, SourceKind::Compiled));
}

void add_script_text(Annotation& annotation, const SourceName& function, const RootDirectory* root, u64 ran_by_ns,
                     const AnnotateOptions& options) {
  std::map<std::string, std::vector<Annotation::SourceLine*>> by_file;
  for (Annotation::SourceLine& line : annotation.lines) {
    if (line.line != 0) by_file[line.file].push_back(&line);
  }
  for (const auto& [recorded, lines] : by_file) {
    const std::string path = relocated_source(recorded, options);
    const bool moved = !options.source_prefix.empty();
    const Result<Fd> file = moved                   ? open_regular_file(path)
                            : path.starts_with('/') ? open_in_root(root, path)
                                                    : fail("the path is relative");
    // A copy that the user points to is newer than the run, whatever it holds.
    const u64 written_by_ns = moved || ran_by_ns == 0 ? ~u64{0} : ran_by_ns;
    const SourceName here{function.name, recorded, recorded == function.file ? function.first_line : 0};
    const SourceFate fate = file ? read_source(*file, written_by_ns, lines, &here) : SourceFate::Missing;
    if (fate != SourceFate::Shown) annotation.notices.push_back(describe_sources(fate, {&path, 1}, SourceKind::Script));
  }
}

}  // namespace prof
