// What the fuzz targets share. Each is one file that defines fuzz_one.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "base/file.h"
#include "host/root_directory.h"
#include "records/record.h"

namespace prof {

void fuzz_one(Bytes input);

inline void require(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "not true: %s\n", claim);
  std::abort();
}

inline Fd file_in_memory(Bytes content) {
  Fd fd(::memfd_create("input", MFD_CLOEXEC));
  require(fd && write_all(fd.get(), content), "a file can be made in memory");
  return fd;
}

inline Attr take_attr(Cursor& in) {
  Attr attr{};
  const Bytes stored = in.bytes(kStoredAttrSize);
  std::copy(stored.begin(), stored.end(), reinterpret_cast<u8*>(&attr));
  return attr;
}

// Beside the target: a copy of the binaries that the seeds ran, and a /proc of another host. An input can name no other
// file.
inline std::string seed_root_path() {
  std::string program(PATH_MAX, '\0');
  require(::readlink("/proc/self/exe", program.data(), program.size()) > 0, "the target can find itself");
  return program.substr(0, program.rfind('/')) + "/root";
}

inline std::shared_ptr<const RootDirectory> seed_root() {
  Result<RootDirectory> root = RootDirectory::open(seed_root_path());
  require(root.has_value(), "the seeds have been made");
  return std::make_shared<RootDirectory>(std::move(*root));
}

}  // namespace prof

// NOLINTNEXTLINE(misc-definitions-in-headers)
extern "C" int LLVMFuzzerTestOneInput(const prof::u8* data, size_t size) {
  prof::fuzz_one({data, size});
  return 0;
}
