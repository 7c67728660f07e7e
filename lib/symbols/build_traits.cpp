#include "symbols/build_traits.h"

#include <algorithm>

namespace prof {
namespace {

constexpr u64 kLongestComment = 4096;
constexpr u64 kLongestPrologue = 64;
constexpr u64 kLargestStub = 16;
constexpr size_t kMostPrologues = 32;

Buffer read_or_nothing(const ElfFile& file, u64 offset, u64 size) {
  Buffer bytes(size);
  return file.read(offset, bytes) ? bytes : Buffer();
}

// GHC's runtime is linked last, so the name of its environment variable is among the last constants.
bool has_constants_of_ghc(const ElfFile& file) {
  constexpr u64 kSearched = 256 << 10;
  const ElfFile::Section* constants = file.section_named(".rodata");
  if (constants == nullptr || file.section_of_type(SHT_SYMTAB)) return false;
  const u64 size = std::min(constants->header.sh_size, kSearched);
  const Buffer last = read_or_nothing(file, constants->header.sh_offset + constants->header.sh_size - size, size);
  return as_text(last).find("GHCRTS") != std::string_view::npos;
}

BuildTraits::Compiler find_compiler(const ElfFile& file, std::span<const ImageNames::Function> functions) {
  using Compiler = BuildTraits::Compiler;
  if (file.section_named(".go.buildinfo") || file.section_named(".gopclntab")) return Compiler::Go;
  Buffer comment;
  if (const ElfFile::Section* section = file.section_named(".comment"))
    comment = read_or_nothing(file, section->header.sh_offset, std::min<u64>(section->header.sh_size, kLongestComment));
  const auto mentions = [&](std::string_view text) { return as_text(comment).find(text) != std::string_view::npos; };
  // Distributions strip the comment.
  const auto is_of_ghc = [](const ImageNames::Function& function) { return function.name.starts_with("stg_"); };
  if (mentions("GHC ") || std::ranges::any_of(functions, is_of_ghc) || has_constants_of_ghc(file)) return Compiler::Ghc;
  return mentions("rustc version") ? Compiler::Rust : Compiler::Other;
}

bool sets_frame_pointer(u16 machine, Bytes code) {
  if (machine == EM_X86_64) {
    // Once the stack has grown (sub $N,%rsp), mov %rsp,%rbp only takes the address of a local.
    const std::string_view text = as_text(code);
    return text.find("\x48\x89\xe5") < std::min(text.find("\x48\x81\xec"), text.find("\x48\x83\xec"));
  }
  for (size_t at = 0; machine == EM_AARCH64 && at + 4 <= code.size(); at += 4) {
    if ((load<u32>(code.data() + at) & 0xffc003ff) == 0x910003fd) return true;  // add x29, sp, #N
  }
  return false;
}

}  // namespace

BuildTraits find_build_traits(const ElfFile& file, std::span<const ImageNames::Function> functions) {
  const BuildTraits::Compiler compiler = find_compiler(file, functions);
  if (compiler == BuildTraits::Compiler::Go) return {compiler, file.is_wide()};
  size_t seen = 0;
  size_t with_frame = 0;
  for (const ImageNames::Function& function : functions) {
    // These two come from the toolchain, whatever the program's own flags.
    if (function.size <= kLargestStub || function.name == "_start" || function.name == "__do_global_dtors_aux")
      continue;
    const Buffer prologue = read_or_nothing(file, function.start, std::min(function.size, kLongestPrologue));
    with_frame += sets_frame_pointer(file.header().e_machine, prologue);
    if (++seen == kMostPrologues) break;
  }
  // Even with frame pointers, a function that needs no stack may set none up.
  return {compiler, with_frame != 0 && 2 * with_frame >= seen, seen == 0};
}

}  // namespace prof
