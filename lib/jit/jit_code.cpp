#include "jit/jit_code.h"

#include "base/packing.h"
#include "records/stored_notices.h"

namespace prof {
namespace {

bool is_sound_jit_function(const JitFunction& function) {
  return function.dating <= JitFunction::Dating::Timed && function.size != 0 &&
         function.size <= std::min(kLargestJitFunction, ~function.start) && !function.name.empty() &&
         std::ranges::is_sorted(function.lines, {}, &JitFunction::Line::offset);
}

}  // namespace

void packed_fields(MaybeConst<JitFunction::Line> auto& line, auto&& visit) {
  visit(line.offset, line.number, line.file);
}

void packed_fields(MaybeConst<JitFunction> auto& function, auto&& visit) {
  visit(function.start, function.size, function.dating, function.loaded_ns, function.name, function.lines);
}

void packed_fields(MaybeConst<JitProcess> auto& process, auto&& visit) {
  visit(process.parent, process.forked_ns, process.functions);
}

Buffer encode_jit_code(const JitCode& code) {
  Buffer content;
  Encoder out(content);
  Packer{out}(code.processes);
  encode_notice_words(code.notices, out);
  return content;
}

void attach_jit_code(const JitCode& code, std::vector<Attachment>& out) {
  out.push_back({AttachmentKind::Jit, encode_jit_code(code)});
  if (code.notices.empty()) return;
  Encoder values(out.emplace_back(Attachment{AttachmentKind::JitNotices}).content);
  encode_notice_values(code.notices, values);
}

std::optional<JitCode> decode_jit_code(Bytes content, std::span<const Attachment> others) {
  JitCode code;
  Unpacker take{Cursor(content)};
  Cursor& in = take.in;
  do {
    take(code.processes);
    code.notices = decode_notice_words(in);
  } while (in.remaining() > 0 && !in.overran());
  for (const auto& [pid, process] : code.processes) {
    if (!std::ranges::all_of(process.functions, is_sound_jit_function)) return std::nullopt;
  }
  for (const Attachment& other : others) {
    Cursor values(other.content);
    if (other.kind == AttachmentKind::JitNotices) decode_notice_values(values, code.notices);
  }
  return in.overran() ? std::nullopt : std::optional(std::move(code));
}

}  // namespace prof
