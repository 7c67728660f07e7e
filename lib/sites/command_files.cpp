#include "sites/command_files.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <set>

#include "base/cursor.h"
#include "base/file.h"
#include "base/text.h"
#include "elf/elf_file.h"
#include "events/workload.h"

namespace prof::sites {
namespace {

std::string real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  return ::realpath(path.c_str(), resolved.data()) != nullptr ? resolved.data() : path;
}

// The program that the first line names, looking through env.
std::string interpreter_of_script(int fd) {
  std::array<u8, 256> start{};
  const std::string_view text = as_text(Bytes(start).first(read_at(fd, 0, start).value_or(0)));
  if (!text.starts_with("#!")) return "/bin/sh";
  const std::vector<std::string_view> words = split_words(text.substr(0, text.find('\n')).substr(2));
  if (words.empty()) return "/bin/sh";
  const auto named = std::find_if(words.begin() + 1, words.end(), [](std::string_view word) {
    return !word.starts_with('-') && word.find('=') == std::string_view::npos;
  });
  return std::string(base_name(words.front()) == "env" && named != words.end() ? *named : words.front());
}

std::string loader_of(const ElfFile& program) {
  for (const GElf_Phdr& segment : program.segments()) {
    if (segment.p_type != PT_INTERP) continue;
    return std::string(
        Cursor(program.loaded_bytes(segment.p_vaddr, std::min<u64>(segment.p_filesz, PATH_MAX))).c_string());
  }
  return {};
}

// Only the loader knows its search exactly. With --list, glibc's and musl's map the libraries and run none of their
// code.
std::vector<std::string> ask_loader(std::string loader, std::string program) {
  constexpr size_t kLongestAnswer = size_t{1} << 20;
  std::array<int, 2> ends{};
  if (!base_name(loader).starts_with("ld-") || ::pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  Fd reader(ends[0]);
  Fd writer(ends[1]);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, writer.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  std::string flag = "--list";
  const std::array<char*, 4> arguments{loader.data(), flag.data(), program.data(), nullptr};
  pid_t child = 0;
  const int error = ::posix_spawn(&child, loader.c_str(), &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  writer.reset();
  if (error != 0) return {};
  const std::string answer = read_to_end(reader.get(), kLongestAnswer).value_or("");
  reader.reset();
  while (::waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }

  std::vector<std::string> paths;
  for (std::string_view line : split(answer, '\n')) {  // "libc.so.6 => /lib/libc.so.6 (0x7f00)"
    const size_t address = line.rfind(" (0x");
    if (address == std::string_view::npos) continue;
    line = trim(line.substr(0, address));
    const size_t arrow = line.find(" => ");
    if (arrow != std::string_view::npos) line.remove_prefix(arrow + 4);
    if (arrow != std::string_view::npos || line.find('/') != std::string_view::npos)
      paths.push_back(real_path(std::string(line)));
  }
  return paths;
}

struct StartedProgram {
  std::string path;
  std::string loader;
  std::string script;  // that it is started for, if any
};

Result<StartedProgram> program_started_by(const std::string& name) {
  constexpr int kDeepestScript = 5;
  std::string next = name;
  std::string script;
  for (int depth = 0; depth <= kDeepestScript; ++depth) {
    const std::string path = real_path(PROF_TRY(find_program(next)));
    const Fd file = PROF_TRY(open_regular_file(path));
    if (const Result<ElfFile> program = ElfFile::from_borrowed_descriptor(file.get()))
      return StartedProgram{path, loader_of(*program), script};
    if (depth == 0) script = path;
    next = interpreter_of_script(file.get());
  }
  return fail(fmt::format("cannot run '{}': its interpreters are scripts without end", name));
}

constexpr std::string_view kShells = "sh ash bash dash ksh zsh busybox";
constexpr std::string_view kWrappers =
    "env nice ionice chrt taskset numactl timeout time nohup setsid stdbuf flock prlimit setarch setpriv unshare "
    "sudo su runuser xargs";

bool is_program_among(const StartedProgram& program, std::string_view names) {
  return std::ranges::count(split_words(names), base_name(program.path)) != 0;
}

// A guess from words alone. Such a program may be run by another user or never, so its loader is not asked.
class WrappedPrograms {
 public:
  void read_command(std::span<const std::string> command, const StartedProgram& program) {
    if (!is_program_among(program, kShells) && !is_program_among(program, kWrappers)) return;
    follow_shell(program, 0);
    for (const std::string& argument : command.subspan(1)) {
      try_word(argument, 0);
      read_line(argument, 0);
    }
  }

  std::vector<std::string> paths;

 private:
  static constexpr size_t kMostPrograms = 32;
  static constexpr size_t kMostWords = 2048;
  static constexpr size_t kMostScriptBytes = 64 << 10;
  static constexpr int kDeepestWrapper = 3;

  void try_word(const std::string& word, int depth) {
    if (word.empty() || word.starts_with('-')) return;
    if (paths.size() == kMostPrograms || tried_.size() == kMostWords || !tried_.insert(word).second) return;
    const Result<StartedProgram> program = program_started_by(word);
    // A script that is given to a shell need not be executable, nor in the PATH.
    if (std::exchange(follows_shell_, false) && depth == 0 && (!program || !program->script.empty()))
      read_script(word, depth);
    if (!program) return;
    if (is_program_among(*program, kShells)) return follow_shell(*program, depth);
    if (!is_program_among(*program, kWrappers) && std::ranges::count(paths, program->path) == 0)
      paths.push_back(program->path);
  }

  void follow_shell(const StartedProgram& program, int depth) {
    if (!is_program_among(program, kShells)) return;
    if (!program.script.empty()) read_script(program.script, depth);
    follows_shell_ = program.script.empty();
  }

  void read_script(const std::string& path, int depth) {
    const Result<Fd> file = open_regular_file(path);
    if (!file || depth == kDeepestWrapper) return;
    Buffer start(kMostScriptBytes);
    start.resize(read_at(file->get(), 0, start).value_or(0));
    for (const std::string_view line : split(as_text(start), '\n')) {
      if (!trim(line).starts_with('#')) read_line(line, depth + 1);
    }
  }

  void read_line(std::string_view line, int depth) {
    while (!line.empty()) {
      const std::string_view word = line.substr(0, line.find_first_of(" \t\r\n;&|()<>=\"'`"));
      try_word(std::string(word), depth);
      line.remove_prefix(std::min(word.size() + 1, line.size()));
    }
  }

  std::set<std::string> tried_;
  bool follows_shell_ = false;
};

}  // namespace

Result<CommandFiles> files_of_command(std::span<const std::string> command) {
  const StartedProgram program = PROF_TRY(program_started_by(command.front()));
  WrappedPrograms wrapped;
  wrapped.read_command(command, program);
  return CommandFiles{program.path, ask_loader(program.loader, program.path), std::move(wrapped.paths)};
}

}  // namespace prof::sites
