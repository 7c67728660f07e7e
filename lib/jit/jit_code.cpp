#include "jit/jit_code.h"

#include "base/cursor.h"

#include "records/stored_notices.h"

namespace prof {
namespace {

void encode_jit_function(const JitFunction& function, Encoder& out) {
  for (const u64 number : {function.start, function.size, static_cast<u64>(function.dating), function.loaded_ns}) {
    out.varint(number);
  }
  out.text(function.name);
  out.varint(function.lines.size());
  for (const JitFunction::Line& line : function.lines) {
    out.varint(line.offset);
    out.varint(line.number);
    out.text(line.file);
  }
}

std::optional<JitFunction> decode_jit_function(Cursor& in) {
  JitFunction function{.start = in.varint(), .size = in.varint()};
  const u64 dating = in.varint();
  function.dating = static_cast<JitFunction::Dating>(dating);
  function.loaded_ns = in.varint();
  function.name = in.text();
  for (u64 left = in.varint(); left > 0 && !in.overran(); --left) {
    function.lines.push_back({static_cast<u32>(in.varint()), static_cast<u32>(in.varint()), std::string(in.text())});
  }
  const auto by_offset = [](const auto& a, const auto& b) { return a.offset < b.offset; };
  if (dating > static_cast<u64>(JitFunction::Dating::Timed) || function.size == 0 ||
      function.size > std::min(kLargestJitFunction, ~function.start) || function.name.empty() ||
      !std::is_sorted(function.lines.begin(), function.lines.end(), by_offset)) {
    return std::nullopt;
  }
  return function;
}

}  // namespace

Buffer encode_jit_code(const JitCode& code) {
  Buffer content;
  Encoder out(content);
  out.varint(code.processes.size());
  for (const auto& [pid, process] : code.processes) {
    for (const u64 number : {u64{pid}, u64{process.parent}, process.forked_ns, u64{process.functions.size()}}) {
      out.varint(number);
    }
    for (const JitFunction& function : process.functions) encode_jit_function(function, out);
  }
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
  Cursor in(content);
  do {
    for (size_t processes = in.count(); processes > 0; --processes) {
      JitProcess& process = code.processes[static_cast<u32>(in.varint())];
      process.parent = static_cast<u32>(in.varint());
      process.forked_ns = in.varint();
      for (size_t left = in.count(); left > 0; --left) {
        std::optional<JitFunction> function = decode_jit_function(in);
        if (!function) return std::nullopt;
        process.functions.push_back(std::move(*function));
      }
    }
    code.notices = decode_notice_words(in);
  } while (in.remaining() > 0 && !in.overran());
  for (const Attachment& other : others) {
    Cursor values(other.content);
    if (other.kind == AttachmentKind::JitNotices) decode_notice_values(values, code.notices);
  }
  return in.overran() ? std::nullopt : std::optional(std::move(code));
}

}  // namespace prof
