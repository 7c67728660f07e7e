#include "jit/jit_advice.h"

#include <algorithm>

#include "base/text.h"

namespace prof {
namespace {

struct JitRuntime {
  std::string_view programs;  // and libraries, separated by spaces
  std::string_view remedy;
};

// Those that others embed come first. Python is last, as it generates no code unless asked to.
constexpr JitRuntime kJitRuntimes[] = {
    {"libjvm java",
     "run java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, or run 'jcmd PID Compiler.perfmap' before "
     "the recording ends (JDK 17 or later)"},
    {"libcoreclr libclrjit dotnet", "set DOTNET_PerfMapEnabled=1 (COMPlus_PerfMapEnabled=1 before .NET 6)"},
    {"node nodejs libnode",
     "prof's own recordings name JavaScript with no flag; for WebAssembly, stock perf or a version that prof does "
     "not know, run node with --perf-basic-prof"},
    {"deno", "run deno with --v8-flags=--perf-basic-prof"},
    {"chrome chromium electron", "run it with --no-sandbox --js-flags=--perf-basic-prof"},
    {"d8 libv8", "give V8 the flag --perf-basic-prof"},
    {"beam", "run erl with +JPperf true (ERL_FLAGS='+JPperf true')"},
    {"julia libjulia", "set ENABLE_JITPROFILING=1"},
    {"wasmtime libwasmtime", "run wasmtime with --profile=perfmap"},
    {"luajit libluajit", "build LuaJIT with XCFLAGS=-DLUAJIT_USE_PERFTOOLS"},
    {"postgres postmaster llvmjit", "start PostgreSQL with jit_profiling_support=on"},
    {"php libphp opcache", "run PHP with -d opcache.jit_debug=16"},
    {"ruby libruby", "run ruby with --yjit-perf (Ruby 3.3 or later)"},
    {"python libpython", "run python with -X perf, or set PYTHONPERFSUPPORT=1 (Python 3.12 or later)"},
};

// "python" is in "/usr/bin/python3.12", and "php" in "php-fpm8.2", but "node" is not in "node_exporter".
bool is_program(std::string_view path, std::string_view program) {
  const std::string_view name = base_name(path);
  return name.starts_with(program) && name.substr(program.size(), 1).find_first_not_of("0123456789.- ") != 0;
}

const JitRuntime* runtime_among(std::span<const std::string> paths) {
  for (const JitRuntime& runtime : kJitRuntimes) {
    for (const std::string_view program : split_words(runtime.programs)) {
      const auto matches = [&](const std::string& path) { return is_program(path, program); };
      if (std::any_of(paths.begin(), paths.end(), matches)) return &runtime;
    }
  }
  return nullptr;
}

}  // namespace

std::string jit_map_remedy(std::span<const std::string> images, std::string_view comm) {
  const JitRuntime* runtime = runtime_among(images);
  const std::string named[] = {std::string(comm)};
  if (runtime == nullptr) runtime = runtime_among(named);
  return std::string(runtime != nullptr ? runtime->remedy
                                        : "have the program describe its code in /tmp/perf-PID.map or a jitdump file");
}

}  // namespace prof
