// A piece of code that addresses are looked up in, and what identifies it.
#pragma once

#include <optional>
#include <string>

#include "process/source_address.h"

namespace prof {

using ImageId = u32;

// For a file without a build-id, prof stores a hash of its content in MMAP2's inode generation. The kernel's own
// values there have only 32 bits.
inline constexpr u64 kContentHashMark = u64{1} << 63;

struct Image {
  // The kind says what an "offset" into the image is.
  enum class Kind : u8 {
    Unmapped,      // the address itself
    File,          // the offset in the file
    Vdso,          // the same
    Anonymous,     // the address itself: JIT code, or data. A CodeChange gives other offsets.
    Kernel,        // the address itself, in the boot that was recorded
    Module,        // from the start of the module's text
    KernelSymbol,  // from the start of a BPF program or trampoline, which `path` names
    Source,        // a function and a line of a language, as in SourceAddress
  };
  Kind kind = Kind::Unmapped;
  std::string path;  // as the process saw it; "[kernel.kallsyms]", "[vdso]"; a module's is its file or "[name]"
  Buffer build_id;   // empty when unknown
  // Of a file whose mapping had no build-id; 0 when unknown.
  u64 device = 0;
  u64 inode = 0;
  u64 content_hash = 0;  // with kContentHashMark
  u32 pid = 0;           // whose anonymous memory it is
  // A symbol of the kernel and its address then, which give the address-space randomisation of that boot.
  std::string anchor_symbol;
  u64 anchor_address = 0;

  bool is_jit() const { return kind == Kind::Anonymous && pid != 0; }
  bool in_kernel() const { return kind >= Kind::Kernel && kind <= Kind::KernelSymbol; }
  bool operator==(const Image&) const = default;
};

Image image_of_language(Language language);
// Empty unless the image is of the Source kind.
std::optional<Language> language_of(const Image& image);

// Bytes that are equal exactly when two images are the same one. Recordings store them.
std::string identity_of(const Image& image);

// As tables show it: "libc.so.6", "[kernel.kallsyms]", "[nf_conntrack]", "[JIT] tid 42", "[unknown]".
std::string short_name(const Image& image);
// As the kernel spells it: "nf_nat", from "[nf-nat]" or "/lib/modules/6.1.0/nf-nat.ko.xz".
std::string module_name(const Image& image);

}  // namespace prof
