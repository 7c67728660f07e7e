// One of the target's ELF files: its functions, its code, and where its imports lead. Addresses are the file's own.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "runtimes/go/function_table.h"
#include "sites/site.h"
#include "symbols/debug_file.h"
#include "unwind/cfi_table.h"

namespace prof::sites {

inline constexpr const char* kDebugDirectory = "/usr/lib/debug";

struct CodeSymbol {
  std::string_view name;  // without its version
  u64 address = 0;
  u64 size = 0;
  bool is_exported = false;
  bool is_indirect = false;  // the address is that of a resolver, which chooses among implementations
  bool is_obsolete = false;  // a version that is kept for old programs
  bool is_go = false;
  bool is_wrapper = false;  // Go's adapter to another function of the same name
};

struct CodeRange {
  u64 start = 0;
  u64 end = 0;
  bool is_exact = true;  // otherwise it just reaches to the next symbol
  bool holds(u64 address) const { return address >= start && address < end; }
};

// Where a jump or a call leads. One member is set.
struct Destination {
  u64 address = 0;
  u64 resolver = 0;
  std::string import;
};

class SiteFile {
 public:
  // Null unless it is an ELF file. Its debug file is sought in `root`, and then on this machine.
  static std::unique_ptr<SiteFile> open(ProbedFile file, std::shared_ptr<const RootDirectory> root);

  const std::string& path() const { return probed_->path; }
  const ProbedFile& probed() const { return *probed_; }
  const ElfFile& elf() const { return binary_.file; }
  bool is_x86() const { return elf().header().e_machine == EM_X86_64; }
  bool can_be_decoded() const;
  std::string_view soname() const;
  // The file with its DWARF, if there is any.
  const NamedElf* dwarf_file();

  // By address.
  const std::vector<CodeSymbol>& symbols();
  std::span<const CodeSymbol> symbols_at(u64 address);
  std::span<const CodeSymbol* const> exported(std::string_view name);
  // The pieces that the compiler has moved out of the function at `address`.
  std::vector<u64> cold_parts_of(u64 address);
  // The function, or the piece of one, around `address`.
  std::optional<CodeRange> range_at(u64 address);
  // Whether the stack pointer has moved since the call. Empty where no table says.
  std::optional<bool> has_frame_at(u64 address);
  // Whether, for the instruction at `address`, the return address is stored at this offset from a register.
  bool is_return_address(u64 address, u8 base, i32 offset);

  // Both take only what lies in a segment with these flags. The first is empty unless it has all.
  Buffer read(u64 address, u64 size, u32 flags = PF_X) const;
  std::optional<u64> offset_of(u64 address, u32 flags = PF_X) const;
  // `address` must be in code.
  Site site_at(u64 address) const { return {probed_, offset_of(address).value_or(0)}; }

  // Looks through a stub of the PLT. Empty for a stub that cannot be read.
  std::optional<Destination> destination_of(u64 address);
  // Empty unless the slot is in the global offset table, which only the loader writes.
  std::optional<Destination> destination_in(u64 slot);

  bool is_built_by_go() const;
  // Null for other languages, and for Go before 1.18.
  go::FunctionTable* go_table();
  // Whether Go's table has this name. It has those of inlined functions too.
  bool go_table_names(std::string_view name);
  // Whether it holds a runtime that walks, moves or switches the stacks of its threads.
  bool manages_stacks();

  // The processes that map it. A command that has yet to start is 0.
  std::set<int> users;
  bool is_program = false;

 private:
  SiteFile(std::shared_ptr<const ProbedFile> probed, NamedElf binary)
      : probed_(std::move(probed)), binary_(std::move(binary)) {}
  const NamedElf* debug_file();
  void add_symbols(const ElfFile& file, u32 table_type);
  void add_go_symbols();
  void index_symbols();
  CfiTable* frames();
  bool may_leave_stack_at_signal();

  std::shared_ptr<const ProbedFile> probed_;
  NamedElf binary_;
  std::optional<std::optional<NamedElf>> debug_;
  std::optional<std::vector<CodeSymbol>> symbols_;
  std::map<std::string_view, std::vector<const CodeSymbol*>> exported_;
  std::multimap<std::string_view, u64> cold_parts_;  // by the function's symbol
  bool is_indexed_ = false;
  std::optional<std::unique_ptr<CfiTable>> frames_;
  std::map<u64, std::optional<Destination>> stubs_;
  std::optional<std::map<u64, Destination>> slots_;
  std::optional<std::unique_ptr<go::FunctionTable>> go_table_;
  go::Extent go_name_table_;
  std::deque<std::string> go_names_;
  std::optional<bool> manages_stacks_;
};

}  // namespace prof::sites
