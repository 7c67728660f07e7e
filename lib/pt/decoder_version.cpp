#include "pt/decoder_version.h"

#ifdef PROF_LIBIPT
#include <fmt/core.h>
#include <intel-pt.h>
#endif

namespace prof {

std::optional<std::string> libipt_version() {
#ifdef PROF_LIBIPT
  const pt_version version = pt_library_version();
  return fmt::format("{}.{}.{}", version.major, version.minor, version.patch);
#else
  return std::nullopt;
#endif
}

}  // namespace prof
