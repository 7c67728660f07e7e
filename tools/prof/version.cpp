#include "prof/version.h"

#include <capstone/capstone.h>
#include <elfutils/libdwfl.h>
#include <fmt/core.h>
#include <lzma.h>
#include <sys/auxv.h>
#include <zlib.h>
#include <zstd.h>

#include "pt/decoder_version.h"

// Its header defines macros, such as `erase`, that would break the files compiled together with this one.
extern "C" const char* curses_version();

namespace prof {

std::string describe_build() {
#ifdef __clang__
  const std::string compiler = fmt::format("Clang {}.{}", __clang_major__, __clang_minor__);
#else
  const std::string compiler = fmt::format("GCC {}.{}", __GNUC__, __GNUC_MINOR__);
#endif
  // The address of the dynamic loader.
  const bool is_static = ::getauxval(AT_BASE) == 0;
  const std::optional<std::string> libipt = libipt_version();
  const std::pair<std::string_view, std::string> parts[] = {
      {"Built with", fmt::format("{}, as a {} executable", compiler, is_static ? "static" : "dynamic")},
      {"Names and stacks", fmt::format("libelf and libdw {}, libunwind", ::dwfl_version(nullptr))},
      {"Compression",
       fmt::format("zstd {}, xz {}, zlib {}", ::ZSTD_versionString(), ::lzma_version_string(), ::zlibVersion())},
      {"Disassembly", fmt::format("Capstone {}.{}", CS_API_MAJOR, CS_API_MINOR)},
      {"Terminal browser", ::curses_version()},
      {"Tracepoint data", "libtraceevent"},
      {"Intel PT decoding", libipt ? "libipt " + *libipt : "no"},
      {"debuginfod", is_static ? "no" : "where libdebuginfod is installed"},
      {"Pushing profiles", is_static ? "no" : "where libcurl is installed"},
  };
  std::string text = "prof " PROF_VERSION "\n";
  for (const auto& [subject, detail] : parts) text += fmt::format("  {:<20}{}\n", subject, detail);
  return text;
}

}  // namespace prof
