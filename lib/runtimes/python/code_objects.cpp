#include "runtimes/python/code_objects.h"

#include "runtimes/python/probe_plan.h"

namespace prof::python {
namespace {

constexpr size_t kMostKnownCodeBytes = 8 << 20;
constexpr size_t kBytesPerCode = 256;
constexpr u64 kLongestLineTable = 1 << 20;
constexpr u64 kMostCodeCopies = 1024;
// A thread that has no state finds that of the thread with the next stack, which is at least this far away.
constexpr u64 kSmallestUsualStack = 128 << 10;
// From 3.12, the owners from this one on mark where the evaluator was called.
constexpr u8 kFirstEntryOwner = 3;

}  // namespace

NamedChain NamedChain::from(std::span<const u64> named) {
  if (named.size() < 2) return {};
  return {static_cast<ChainEnd>(named[0]), named[1] != 0, named.subspan(2)};
}

CodeObjects::CodeObjects(const Build& build, u64 bias, const TargetMemory& memory, SourceFunctions& functions)
    : layout_(build.layout),
      parameters_(probe_parameters(layout_, build.runtime + bias)),
      memory_(memory),
      functions_(functions),
      qualified_names_(layout_, memory, build.function_type + bias) {}

bool CodeObjects::name(std::vector<u64>& words) {
  if (words.size() < plan::kChainWords) {
    words.clear();
    return true;
  }
  has_read_ = false;
  const ProbedChain chain{words[0], words[1], words[2]};
  named_.assign({chain.end, u64{chain.distance < kSmallestUsualStack}});
  u64 cframe = layout_.thread_cframe != 0 ? chain.cframe : 0;
  const auto end_call = [&](u64 address) { named_.push_back(SourceAddress::is_one(address) ? 0 : address); };
  const bool is_usable = chain.end != static_cast<u64>(ChainEnd::Broken);
  for (size_t at = plan::kChainWords; is_usable && at + plan::kFrameWords <= words.size(); at += plan::kFrameWords) {
    const ProbedFrame frame{words[at], words[at + 1], words[at + 2]};
    if (layout_.minor >= 12 && frame.kind() >= kFirstEntryOwner) {
      // From 3.15 every chain ends with one that is part of the thread's state, and stands for no call.
      const bool is_base = layout_.minor >= 15 && chain.end == static_cast<u64>(ChainEnd::Whole) &&
                           at + plan::kFrameWords == words.size();
      if (!is_base) end_call(frame.place);
      // The state is idle. If the thread is in the evaluator, that is for another interpreter.
      if (is_base && at == plan::kChainWords) named_[0] = static_cast<u64>(ChainEnd::NoThread);
      continue;
    }
    if (Code* const code = find(frame); code == nullptr) {
      named_.push_back(gap_address(Language::Python, GapCause::ReadTooLate).word());
    } else if (code->function) {
      named_.push_back(code->function->at(line_of(frame, *code)).word());
    }
    if (layout_.minor <= 10 || (layout_.minor == 11 && frame.kind() != 0)) end_call(std::exchange(cframe, 0));
  }
  words = std::vector(named_);
  return !has_read_;
}

CodeObjects::Code* CodeObjects::find(const ProbedFrame& frame) {
  const std::pair key{frame.code(), frame.fingerprint()};
  if (const auto known = known_.find(key); known != known_.end()) return &known->second;
  has_read_ = true;
  std::optional<Code> code = read(frame);
  if (!code) return nullptr;
  if (known_bytes_ > kMostKnownCodeBytes) {
    known_.clear();
    known_bytes_ = 0;
  }
  known_bytes_ += kBytesPerCode + code->lines.bytes();
  return &known_.emplace(key, std::move(*code)).first->second;
}

// The object may have been freed since the sample, or while it is being read.
std::optional<CodeObjects::Code> CodeObjects::read(const ProbedFrame& frame) {
  ObjectHead head;
  const auto is_same = [&] {
    return head.read(memory_, frame.code(), layout_.code_size()) &&
           fingerprint_of(head, parameters_, memory_) == frame.fingerprint();
  };
  if (!is_same()) return std::nullopt;
  const auto string_type = memory_.read<u64>(head.word(layout_.code_name) + layout_.object_type);
  const auto text = [&](u64 field) {
    const u64 address = head.word(field);
    if (memory_.read<u64>(address + layout_.object_type) != string_type) return std::optional<std::string>();
    return read_string(layout_, memory_, address, SourceFunctions::kLongestName);
  };
  const auto name = text(layout_.code_name);
  const auto file = text(layout_.code_file);
  if (!name || !file) return std::nullopt;
  // From 3.13, a frame of this code lies under that of a class's __init__.
  if (*name == "__init__" && *file == "__init__") return Code();

  std::string qualified = layout_.minor <= 10 ? qualified_names_.find(frame.code(), head, frame.place, *name)
                                              : text(layout_.code_qualified_name).value_or("");
  if (!qualified.ends_with(*name)) qualified = *name;
  const u32 first_line = head.half(layout_.code_first_line);
  LineTable lines = read_lines(head, first_line);
  if (!is_same()) return std::nullopt;
  SourceFunctionRef function = functions_.add(Language::Python, qualified, *file, first_line);
  if (!function) return std::nullopt;
  return Code{std::move(function), std::move(lines)};
}

LineTable CodeObjects::read_lines(const ObjectHead& code, u32 first_line) const {
  // A freed object starts with the allocator's link to the next, or with 0. Its table may be another's by now.
  const u64 references = code.word(0);
  if (!layout_.is_free_threaded && (references == 0 || (references >> 36 != 0 && references >> 48 == 0))) return {};
  const u64 table = code.word(layout_.code_line_table);
  const auto size = memory_.read<u64>(table + layout_.bytes_size);
  if (!size || *size > kLongestLineTable) return {};
  Buffer encoded(*size);
  if (!memory_.read(table + layout_.bytes_data, encoded)) return {};
  LineTable lines(layout_.minor, encoded, first_line);
  // No version describes the table's format. Read rightly, it ends where the instructions do.
  const u32 end = code.half(layout_.bytes_size) * 2;
  if (layout_.minor >= 13 && (!lines.line_at(end - 1) || lines.line_at(end))) return {};
  return lines;
}

u32 CodeObjects::line_of(const ProbedFrame& frame, Code& code) {
  u32 offset = frame.instruction();
  if (layout_.minor == 10) offset *= 2;
  if (layout_.minor >= 11) offset -= static_cast<u32>(frame.code() + layout_.code_instructions);
  const bool has_not_started = offset >= ~u32{1};
  if (has_not_started) return code.function->first_line;
  if (const auto line = code.lines.line_at(offset)) return *line;
  if (!layout_.is_free_threaded || layout_.code_copies == 0) return 0;
  for (const bool is_fresh : {false, true}) {
    if (is_fresh) read_copies(frame.code(), code);
    for (const u32 copy : code.copies) {
      if (const auto line = code.lines.line_at(frame.instruction() - copy)) return *line;
    }
  }
  return 0;
}

void CodeObjects::read_copies(u64 address, Code& code) {
  const u64 array = memory_.read<u64>(address + layout_.code_copies).value_or(0);
  Buffer entries(std::min(memory_.read<u64>(array).value_or(0), kMostCodeCopies) * 8);
  if (!memory_.read(array + 8, entries)) return;
  known_bytes_ -= code.copies.size() * sizeof(u32);
  code.copies.clear();
  for (Cursor in(entries); in.remaining() != 0;) {
    if (const u64 copy = in.u64()) code.copies.push_back(static_cast<u32>(copy));
  }
  known_bytes_ += code.copies.size() * sizeof(u32);
}

}  // namespace prof::python
