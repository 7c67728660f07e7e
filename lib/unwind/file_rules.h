// Works out the rule for an address of one ELF file: from its tables, else from its code. One thread at a time.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "runtimes/runtime.h"
#include "unwind/cfi_table.h"
#include "unwind/frame_analysis.h"
#include "unwind/function_starts.h"
#include "unwind/machine_code.h"
#include "unwind/root_marks.h"

namespace prof {

// What libunwind needs for one function. The bytes never change, and last as long as the FileRules.
struct FrameDescription {
  Bytes section;
  u64 section_address = 0;
  FrameEntry entry;
  u64 address = 0;  // the file's own, for the offset that was asked about
};

class FileRules {
 public:
  FileRules(NamedElf binary, const CallingConvention& convention, const UnwindTables::Files& files);

  // `offset` is that of the instruction to be run next, or of the one to be returned to.
  UnwindRule rule_at(u64 offset, bool is_return);
  InstructionEffect effect_at(u64 offset) { return instructions_.effect_of(code_around(offset).after); }
  Landing landing_at(u64 offset) { return landing_of(code_around(offset).after, convention_.architecture); }
  // These take the offset of any byte of an instruction.
  std::optional<FrameDescription> describe(u64 offset);
  bool cannot_return(u64 offset);
  bool is_start_up(u64 offset) { return root_marks_.is_start_up(binary_.file, eh_frame_.get(), offset); }
  bool is_in_entry_function(u64 offset);
  // FrameAnalysis::fixed_frame_size, for the return address at `offset`.
  std::optional<u32> fixed_frame_size(u64 offset);
  // RuntimeFile::hidden_caller, by distances from `offset`.
  std::optional<u64> hidden_caller(u64 offset, std::optional<u64> to_callee, u64 to_outer);

 private:
  struct Spot {
    u64 offset;
    u64 address;
    bool is_return;
    u64 instruction() const { return address - is_return; }
  };

  UnwindRule make_rule(u64 offset, bool is_return);
  UnwindRule choose_rule(const Spot& spot, CodeAround code, bool follows_call);
  std::optional<UnwindRule> debug_frame_rule(u64 address);
  std::optional<UnwindRule> analysed_rule(const Spot& spot);
  UnwindRule rule_from_code(const Spot& spot, CodeAround code);
  FrameAnalysis& analysis();
  bool keeps_frame_record(const Spot& spot, const FrameLayout& layout);
  bool is_go_without_table() const;
  bool is_in_plt(u64 address) const;
  bool is_in_start_routine(const Spot& spot) const;
  const FunctionStarts::Function* function_at(u64 address);
  // Both are valid until the next call of the same function.
  CodeAround code_around(u64 offset);
  std::string_view code_before(u64 offset, u64 size);

  NamedElf binary_;
  const CallingConvention& convention_;
  const InstructionSet& instructions_;
  const UnwindTables::Files& files_;
  std::unique_ptr<RuntimeFile> runtime_;
  std::unique_ptr<CfiTable> eh_frame_;
  std::optional<std::unique_ptr<CfiTable>> debug_frame_;
  std::optional<FunctionStarts> functions_;
  std::optional<FrameAnalysis> analysis_;
  absl::flat_hash_map<std::pair<u64, bool>, UnwindRule> made_;  // every thread asks for much the same ones
  absl::flat_hash_map<u64, std::optional<u32>> frame_sizes_;
  // The addresses that are asked about lie close together, and each read costs a system call.
  absl::flat_hash_map<u64, std::string> code_pieces_;
  Buffer before_;
  RootMarks root_marks_;
};

}  // namespace prof
