#include "runtimes/v8/functions.h"

namespace prof::v8 {
namespace {

constexpr size_t kLongestSource = 64 << 20;
constexpr size_t kEntryBytes = 256;

struct ScopeNames {
  u64 name = 0;  // strings, if there are any
  u64 inferred_name = 0;
  i32 start = -1;
};

// After a ScopeInfo's local variables come parts that are there only if its flags say so.
std::optional<ScopeNames> read_scope(Heap& heap, u64 scope) {
  constexpr u64 kMostInlineNames = 74;
  constexpr u32 kHasClassVariable = 1 << 10, kHasName = 3 << 12, kHasInferredName = 1 << 14;
  const auto slot = [&](u64 index) { return heap.field(scope, 8 + index * 8); };
  const bool has_fixed_positions = heap.layout.scope_locals == 5;
  const auto flags = static_cast<u32>(has_fixed_positions ? slot(0) : slot(0) >> 32);
  const u64 locals = slot(2) >> 32;
  u64 next = heap.layout.scope_locals + locals + (locals > kMostInlineNames ? 1 : locals);
  if (flags & kHasClassVariable) ++next;
  ScopeNames names;
  if (flags & kHasName) names.name = slot(std::exchange(next, next + 2));
  if (flags & kHasInferredName) names.inferred_name = slot(next++);
  const u64 start = slot(has_fixed_positions ? 3 : next);
  if (!is_small_integer(start)) return std::nullopt;
  names.start = small_integer(start);
  return names;
}

}  // namespace

u32 Script::line_of(i32 position) const {
  const u32 line = position < 0 ? 0 : outline.line_of(position);
  return line == 0 ? 0 : static_cast<u32>(std::max<i64>(0, i64{line} + line_offset));
}

FunctionKey Functions::key_of(u64 shared) const {
  const Layout& layout = heap_.layout;
  return {shared,
          heap_.field(shared, layout.shared_scope) ^ heap_.field(heap_.field(shared, layout.shared_script), kScriptId)};
}

FunctionRef Functions::find(FunctionKey key) {
  if (const auto known = functions_.find(key); known != functions_.end()) return known->second;
  const auto is_in_place = [&] {
    return heap_.type_of(key.shared) == heap_.layout.shared_type && key_of(key.shared) == key;
  };
  if (!is_in_place()) return nullptr;
  FunctionRef function = read_function(key.shared);
  heap_.forget(key.shared);
  if (!function || !is_in_place()) return nullptr;
  bytes_ += kEntryBytes + (function->source ? function->source->name.size() + function->source->file.size() : 0);
  return functions_[key] = std::move(function);
}

FunctionRef Functions::read_function(u64 shared) {
  constexpr u32 kDebugInfoScript = 24;
  const Layout& layout = heap_.layout;
  u64 script = heap_.field(shared, layout.shared_script);
  if (heap_.type_of(script) == layout.debug_info_type) script = heap_.field(script, kDebugInfoScript);
  const u32 script_type = heap_.type_of(script);
  const u64 scope = heap_.field(shared, layout.shared_scope);
  if (script_type == Heap::kNoType) return nullptr;
  // What WebAssembly exports has a script, but a name in place of a scope.
  if (script_type != layout.script_type || heap_.is_string(scope)) return std::make_shared<Function>();
  if (heap_.type_of(scope) != layout.scope_type) return nullptr;
  const std::optional<ScopeNames> names = read_scope(heap_, scope);
  Function function{nullptr, find_script(script)};
  if (!names || !function.script) return nullptr;

  std::string name;
  for (const u64 string : {names->name, names->inferred_name}) {
    if (!name.empty() || !is_object(string)) continue;
    if (heap_.type_of(string) != Heap::kNoType && !heap_.is_string(string)) continue;  // it is undefined
    const std::optional<std::string> text = heap_.text_of(string);
    if (!text) return nullptr;
    name = *text;
  }
  if (const Outline::Span span = function.script->outline.class_of(names->start); span.size != 0 && !name.empty()) {
    const std::string owner = class_name(script, span);
    if (owner.empty()) return nullptr;
    if (name != owner && !name.starts_with(owner + '.')) name = owner + '.' + name;
  }
  function.source = names_.add(Language::JavaScript, name.empty() ? "(anonymous)" : name, function.script->name,
                               function.script->line_of(names->start));
  return function.source ? std::make_shared<Function>(std::move(function)) : nullptr;
}

std::string Functions::class_name(u64 script, Outline::Span span) {
  const u64 string = heap_.field(script, kScriptSource);
  const auto source = heap_.characters_of(string);
  if (!source) return {};
  const auto name = heap_.text_of({source->address + u64{span.start} * source->width, span.size, source->width});
  heap_.forget(script);
  return name && heap_.field(script, kScriptSource) == string ? *name : "";
}

std::shared_ptr<const Script> Functions::find_script(u64 script) {
  const u64 name = heap_.field(script, kScriptName);
  const u64 source = heap_.field(script, kScriptSource);
  const std::array place{script, heap_.field(script, kScriptId), name, source};
  if (const auto known = scripts_in_place_.find(place); known != scripts_in_place_.end()) return known->second;
  if (heap_.type_of(name) == Heap::kNoType || heap_.type_of(source) == Heap::kNoType) return nullptr;
  std::optional<std::string> path = heap_.is_string(name) ? heap_.text_of(name) : "";
  if (!path) return nullptr;
  if (path->starts_with("file:///")) path->erase(0, 7);
  const std::tuple key{heap_.field(script, kScriptId), heap_.field(source, 8) >> 32, *path};
  if (const auto known = scripts_.find(key); known != scripts_.end()) {
    bytes_ += kEntryBytes;
    return scripts_in_place_[place] = known->second;
  }

  const u64 map = heap_.field(source, 0);
  const std::string text = read_source(source);
  heap_.forget(script);
  heap_.forget(source);
  if (heap_.field(script, kScriptSource) != source || heap_.field(source, 0) != map) return nullptr;
  const auto read = std::make_shared<const Script>(
      Script{*path, small_integer(heap_.field(script, kScriptLineOffset)), text.empty() ? Outline() : Outline(text)});
  bytes_ += kEntryBytes + path->size() + read->outline.bytes();
  return scripts_[key] = read;
}

// As an Outline wants it.
std::string Functions::read_source(u64 string) {
  const auto source = heap_.characters_of(string);
  if (!source || source->count > kLongestSource) return {};
  std::string text;
  Buffer piece;
  while (text.size() < source->count) {
    const size_t done = text.size();
    const size_t count = std::min<size_t>(source->count - done, 64 << 10);
    piece.resize(count * source->width);
    if (!heap_.memory.read(source->address + done * source->width, piece)) return {};
    text.resize(done + count);
    char* const out = &text[done];
    const u8* in = piece.data();
    for (size_t at = 0, width = source->width; at < count; ++at, in += width) {
      const int unit = width == 1 ? in[0] : in[0] | in[1] << 8;
      if (unit > Outline::kLineSeparator && unit < 0x80) {
        out[at] = static_cast<char>(unit);
      } else if (unit == 0x2028 || unit == 0x2029) {
        out[at] = Outline::kLineSeparator;
      } else {
        out[at] = unit < 0x80 || unit == 0xa0 || unit == 0xfeff ? ' ' : Outline::kWideLetter;
      }
    }
  }
  return text;
}

u64 Functions::bytecode_of(u64 shared) {
  const Layout& layout = heap_.layout;
  u64 data = heap_.field(shared, layout.shared_data);
  if (heap_.type_of(data) == layout.code_type) data = heap_.field(data, layout.code_data);
  if (heap_.type_of(data) == layout.interpreter_data_type) data = heap_.field(data, 8);
  return heap_.type_of(data) == layout.bytecode_type ? data : 0;
}

i32 Functions::position_in_bytecode(FunctionKey key, u64 bytecode, u32 offset) {
  auto known = positions_.find({key, bytecode});
  if (known == positions_.end()) {
    if (bytecode_of(key.shared) != bytecode) return -1;
    const auto table = heap_.bytes_of(heap_.field(bytecode, heap_.layout.bytecode_positions), kLargestTable);
    known = positions_.try_emplace({key, bytecode}, table.value_or(Buffer())).first;
    bytes_ += kEntryBytes + known->second.bytes();
  }
  return known->second.at(offset).in_script;
}

}  // namespace prof::v8
