#include "sites/command_files.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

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

}  // namespace

Result<std::vector<std::string>> files_of_command(const std::string& name) {
  constexpr int kDeepestScript = 5;
  std::string next = name;
  for (int depth = 0; depth <= kDeepestScript; ++depth) {
    const std::string path = real_path(PROF_TRY(find_program(next)));
    const Fd file = PROF_TRY(open_regular_file(path));
    if (const Result<ElfFile> program = ElfFile::from_borrowed_descriptor(file.get())) {
      std::vector<std::string> paths = ask_loader(loader_of(*program), path);
      paths.insert(paths.begin(), path);
      return paths;
    }
    next = interpreter_of_script(file.get());
  }
  return fail(fmt::format("cannot run '{}': its interpreters are scripts without end", name));
}

}  // namespace prof::sites
