// One function's instructions, with their source lines and their weights in one event, as a plain value.
//
// Names, paths and source text are raw bytes that a profiled program chose: show them through printable().
#pragma once

#include <optional>

#include "profile/profile.h"
#include "symbols/symbolizer.h"

namespace prof {

class Recording;

enum class AsmSyntax : u8 { Att, Intel };  // of x86

struct AnnotateOptions {
  AsmSyntax syntax = AsmSyntax::Att;
  bool source_text = true;
  std::string source_prefix;          // put before each source path,
  u32 source_strip = 0;               // once this many of its directories have been taken off
  bool trace_kept_addresses = false;  // the Profile was loaded with LoadOptions::keep_addresses
};

struct Annotation {
  struct SourceLine {
    std::string file;
    u32 line = 0;                      // 0, and no file, where only `inlined` is known
    std::vector<std::string> inlined;  // the inlined functions that it is in, demangled, the innermost first
    std::optional<std::string> text;
    bool doubtful = false;  // the file may have changed since the build
    Weight weight;          // of all its instructions
  };
  struct Instruction {
    u64 address = 0;  // as objdump gives it; without code, the offset in the image
    Buffer bytes;
    std::string mnemonic;  // with its prefixes; empty if the bytes could not be decoded, or there is no code
    std::string operands;
    std::optional<u64> target;  // of a direct call or jump
    std::string target_name;    // "memcpy@plt", "main+0x1c"; of a call through the GOT too
    bool is_target = false;     // of a jump in this function
    bool inexact = false;       // some of its samples fell after its first byte
    std::optional<u32> source;  // into `lines`
    Weight weight;
  };

  std::string name;    // demangled
  std::string binary;  // its short name
  std::string path;    // that the code was read from
  u64 start = 0;       // in the instructions' terms
  Weight weight;       // of the samples that fell in it; the sum of the instructions', if they have any
  // If not, `notices` says why, and `instructions` holds only the sampled offsets, with any lines that the Profile has.
  bool has_code = false;
  // It is a function of Python, Java or JavaScript. Each of `instructions` is then one of `lines`, in their order.
  bool lines_only = false;
  std::vector<Instruction> instructions;  // by address
  std::vector<SourceLine> lines;
  std::vector<Notice> notices;  // to be shown with it
};

// Reads code only from files that are known to be those that ran. `symbols.held` supplies the files of a caller that
// holds them itself. One thread at a time may use it.
class Annotator {
 public:
  Annotator(const SymbolOptions& symbols, RecordedMachine machine);
  Annotator(const SymbolOptions& symbols, const Recording& recording);
  ~Annotator();

  // `function` is a real one: the last of some location's frames.
  Annotation annotate(const Profile& profile, u32 event, FunctionId function,
                      const AnnotateOptions& options = {}) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace prof
