// libiberty's demanglers trust their input: a short name can expand to terabytes, or spin for years and print nothing.
// Output is therefore capped, and the few names whose shape allows the second are demangled in a child process.
#include "symbols/demangle.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <memory>

#include "base/file.h"
#include "symbols/language_names.h"

#define HAVE_DECL_BASENAME 1  // or libiberty.h declares one that conflicts with glibc's
#include <libiberty/demangle.h>

namespace prof {
namespace {

constexpr size_t kLongestName = size_t{32} << 10;
constexpr size_t kLongestResult = size_t{256} << 10;
// The longest C++ name that libiberty takes while it bounds its own use of the stack.
constexpr size_t kLongestBoundedName = DEMANGLE_RECURSION_LIMIT / 2;
constexpr suseconds_t kChildCpuLimitUs = 100'000;

struct Output {
  std::string text;
  std::jmp_buf overflow;
};

void append(const char* piece, size_t size, void* opaque) {
  auto& output = *static_cast<Output*>(opaque);
  if (output.text.size() + size > kLongestResult) std::longjmp(output.overflow, 1);
  output.text.append(piece, size);
}

bool run_demanglers(const char* name, int options, Output& output) {
  if (setjmp(output.overflow) != 0) return false;
  // A legacy Rust name is also a valid C++ name, so Rust goes first.
  if (rust_demangle_callback(name, options, append, &output)) {
    if (name[1] == 'Z' && output.text.find('$') != std::string::npos) output.text = finish_rust_escapes(output.text);
    return true;
  }
  output.text.clear();
  return cplus_demangle_v3_callback(name, options, append, &output) != 0;
}

std::string demangle_d(const std::string& name, int options) {
  const size_t clone = std::min(name.find('.'), name.size());
  const std::unique_ptr<char, decltype(&std::free)> raw(dlang_demangle(name.substr(0, clone).c_str(), options),
                                                        std::free);
  if (!raw || std::strlen(raw.get()) > kLongestResult) return {};
  std::string text = without_repeated_d_templates(raw.get());
  if (options & DMGL_PARAMS)
    return clone == name.size() ? text : fmt::format("{} [clone {}]", text, name.substr(clone));
  size_t open = text.rfind(')');
  if (open == std::string::npos) return text;
  for (int depth = 1; depth > 0 && open > 0;) {
    --open;
    depth += (text[open] == ')') - (text[open] == '(');
  }
  const bool are_parameters = open > 0 && text[open - 1] != '!' && text.find('.', text.rfind(')')) == std::string::npos;
  return are_parameters ? text.substr(0, open) : text;
}

// Both give nothing for a name that cannot be demangled.
std::string demangle_here(const std::string& name, int options) {
  if (is_d_symbol(name)) return demangle_d(name, options);
  Output output;
  if (!run_demanglers(name.c_str(), options, output)) return {};
  return std::move(output.text);
}

std::string demangle_in_child(const std::string& name, int options) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  const pid_t child = ::fork();
  if (child == 0) {
    ::prctl(PR_SET_DUMPABLE, 0);
    sigset_t timer_signal;
    ::sigemptyset(&timer_signal);
    ::sigaddset(&timer_signal, SIGVTALRM);
    ::sigprocmask(SIG_UNBLOCK, &timer_signal, nullptr);
    for (const int fatal : {SIGVTALRM, SIGSEGV}) std::signal(fatal, SIG_DFL);
    const itimerval limit{{}, {0, kChildCpuLimitUs}};
    ::setitimer(ITIMER_VIRTUAL, &limit, nullptr);
    const std::string text =
        demangle_here(name, options | DMGL_NO_RECURSE_LIMIT) + '\0';  // the NUL shows that it is whole
    ::_exit(write_all(writer.get(), as_bytes(text)) ? 0 : 1);
  }
  writer.reset();
  if (child < 0) return {};
  const std::string text = read_to_end(reader.get()).value_or("");
  while (::waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  return text.ends_with('\0') ? text.substr(0, text.size() - 1) : std::string();
}

size_t occurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

// "S_", "S1A_" and "T0_", each of which stands for an earlier part of a C++ name.
size_t back_references(std::string_view name) {
  size_t count = 0;
  for (size_t at = name.find_first_of("ST"); at != std::string_view::npos; at = name.find_first_of("ST", at + 1)) {
    const size_t end = name.find_first_not_of("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ", at + 1);
    count += end != std::string_view::npos && name[end] == '_';
  }
  return count;
}

bool could_run_away(std::string_view name) {
  if (name.size() > kLongestBoundedName) return true;
  if (is_d_symbol(name)) {
    // Each back reference, template and function type may double the work.
    const auto doubles = [](char c) { return std::string_view("QFUWVRY").find(c) != std::string_view::npos; };
    return std::ranges::count_if(name, doubles) + 2 * occurrences(name, "__T") > 14;
  }
  if (name.starts_with("_R")) {
    // A binder's count of lifetimes, in base 62, is looped over even where nothing is printed.
    for (size_t at = name.find('G'); at != std::string_view::npos; at = name.find('G', at + 1)) {
      if ((name[at - 1] == 'F' || name[at - 1] == 'D') && name.find('_', at) - at > 2) return true;
    }
    return false;
  }
  // Nested conversion operators are parsed by backtracking, and the search for a pack follows every reference.
  const size_t packs = occurrences(name, "Dp") + occurrences(name, "sp") + occurrences(name, "sZ");
  return occurrences(name, "cv") > 8 || (packs > 0 && back_references(name) > 30);
}

}  // namespace

std::string demangle(std::string_view symbol, Parameters parameters) {
  if (symbol.size() > kLongestName) return std::string(symbol);
  const std::string_view bare = symbol.substr(0, symbol.find('@'));  // before "@plt" or a version
  if (!bare.starts_with("_Z") && !bare.starts_with("_R") && !is_d_symbol(bare)) {
    std::string text = ocaml_name(bare);
    if (text.empty()) text = fortran_name(bare);
    return text.empty() ? std::string(symbol) : text.append(symbol.substr(bare.size()));
  }
  const std::string name(bare);
  const int options = parameters == Parameters::Keep ? DMGL_PARAMS | DMGL_ANSI : DMGL_NO_OPTS;
  std::string text = could_run_away(name) ? demangle_in_child(name, options) : demangle_here(name, options);
  if (text.empty()) return std::string(symbol);
  text += symbol.substr(name.size());
  return text;
}

}  // namespace prof
