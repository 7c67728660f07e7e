// The stubs through which a file calls functions that the loader finds. No symbol table lists them.
#pragma once

#include "elf/elf_file.h"

namespace prof {

struct PltStub {
  size_t index = 0;  // of the address that is in it
  u64 start = 0;
  u64 size = 0;
  // "memcpy@plt". Code that is no known stub, such as the header that calls the loader, has its section's name.
  std::string name;
  // For an indirect function of the file's own, which has no name here: the address of its resolver.
  std::optional<u64> resolver;
};

// One for each address that is in a PLT section. Stubs are decoded, on x86-64 and aarch64, and matched with the
// relocation of the slot that they jump through: their order differs between linkers.
std::vector<PltStub> find_plt_stubs(const ElfFile& file, std::span<const u64> addresses);

}  // namespace prof
