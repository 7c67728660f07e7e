// The vdso that this kernel gives to 32-bit x86 programs.
#pragma once

#include "elf/elf_file.h"

namespace prof {

// Fails on other architectures, and on a kernel without CONFIG_CHECKPOINT_RESTORE or that seals the vdso.
Result<ElfFile> own_vdso32();

}  // namespace prof
