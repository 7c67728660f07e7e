#include "elf/build_id.h"

#include <algorithm>

#include "base/file.h"
#include "elf/elf_file.h"

namespace prof {
namespace {

Buffer build_id_of(const Result<ElfFile>& file) { return file ? file->build_id() : Buffer(); }

Buffer build_id_in(const std::string& notes_path) {
  return build_id_in_notes(as_bytes(read_file(notes_path).value_or("")));
}

}  // namespace

Buffer file_build_id(int fd) { return build_id_of(ElfFile::from_borrowed_descriptor(fd)); }

Buffer kernel_build_id(const Roots& roots) { return build_id_in(roots.sys + "/kernel/notes"); }

Buffer module_build_id(const Roots& roots, std::string_view module) {
  return build_id_in(fmt::format("{}/module/{}/notes/.note.gnu.build-id", roots.sys, module));
}

Buffer vdso_build_id() { return build_id_of(own_vdso()); }

bool same_build_id(Bytes recorded, Bytes actual) {
  if (actual.empty()) return false;
  Buffer fitted(actual.begin(), actual.end());
  if (recorded.size() == kRecordedBuildIdSize) fitted.resize(kRecordedBuildIdSize);
  return std::equal(recorded.begin(), recorded.end(), fitted.begin(), fitted.end());
}

}  // namespace prof
