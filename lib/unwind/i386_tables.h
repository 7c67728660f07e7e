// The unwind tables of 32-bit x86 programs. They are rare, so rows are kept as libdw gives them, not made compact.
#pragma once

#include <mutex>

#include "unwind/function_starts.h"
#include "unwind/root_marks.h"

namespace prof {

// DWARF's order is eax, ecx, edx, ebx, esp, ebp, esi, edi, and the return address.
inline constexpr u8 kI386Sp = 4;
inline constexpr u8 kI386Fp = 5;
inline constexpr u8 kI386Pc = 8;

struct I386Rule {
  using Expression = std::vector<Dwarf_Op>;
  enum class Kind : u8 { NotCode, NoFile, NoTable, Table, Root };

  Kind kind = Kind::NotCode;
  bool can_be_returned_to = false;
  bool is_signal = false;
  bool has_frame_record = false;
  Expression cfa;
  std::array<Expression, kI386Pc + 1> saved;  // empty for a register that is unchanged
};

// Shared by the threads, each of which holds `mutex` for the whole of a stack.
class I386Tables {
 public:
  I386Tables(const ImageTable& images, UnwindTables::Files files) : images_(images), files_(std::move(files)) {}

  // `place` is that of the instruction to be run next, or of the call's last byte. Valid until the next call.
  const I386Rule& rule_at(Place place, bool is_return);
  bool is_start_up(Place place);
  void forget_if(const std::function<bool(ImageId)>& unwanted);
  void forget(ImageId image) { opened_.erase(image); }

  std::mutex mutex;

 private:
  struct File {
    std::optional<NamedElf> binary;
    std::unique_ptr<CfiTable> table;
    std::optional<FunctionStarts> functions;
    RootMarks marks;
    std::unordered_map<u64, I386Rule> rules;
  };
  File& open(ImageId image);
  static bool makes_frame_record(File& file, u64 offset, u64 address);
  static I386Rule make_rule(File& file, u64 offset, bool is_return);

  const ImageTable& images_;
  UnwindTables::Files files_;
  std::unordered_map<ImageId, File> opened_;
};

}  // namespace prof
