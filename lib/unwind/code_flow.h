// One file's code as instructions, and which of its calls come back. Addresses are the file's own.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "unwind/function_starts.h"
#include "unwind/instruction_step.h"

namespace prof {

class CodeFlow {
 public:
  enum class Returns : u8 {
    Never,
    Perhaps,
    Surely,  // by some path
    Always,  // and it calls nothing
  };

  // Both must outlive this.
  CodeFlow(const ElfFile& file, const FunctionStarts& functions) : file_(file), functions_(functions) {}

  InstructionStep step_at(u64 address);
  // Whether what follows the call at `address` is where it returns to, and not just the next piece of code.
  Returns call_returns(u64 address, const InstructionStep& call) { return call_returns(address, call, 0); }
  // The call that ends at `address`. An indirect one may have no size.
  InstructionStep call_before(u64 address);
  // The places up to `address` that nothing falls through to, or only a call, nearest first. Functions start at such.
  std::vector<u64> breaks_before(u64 address);
  // Where a symbol says that the function is entered.
  std::optional<u64> entry_of(u64 address) const;

 private:
  Returns call_returns(u64 address, const InstructionStep& call, u8 depth);
  Returns function_returns(u64 entry, u8 depth);
  Returns search_for_return(u64 entry, u8 depth);
  Returns import_returns(u64 slot);
  const GElf_Phdr* segment_of(u64 address) const;
  bool is_aarch64() const { return file_.header().e_machine == EM_AARCH64; }

  const ElfFile& file_;
  const FunctionStarts& functions_;
  absl::flat_hash_map<u64, std::string> pages_;
  absl::flat_hash_map<std::pair<u64, u8>, Returns> returns_;
  std::optional<absl::flat_hash_set<u64>> final_imports_;  // the GOT slots of functions that never return
};

}  // namespace prof
