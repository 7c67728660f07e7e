#include "runtimes/v8/layout.h"

#include <fmt/format.h>

#include <map>

#include "base/cursor.h"

namespace prof::v8 {
namespace {

constexpr u64 kLargestSegment = 64 << 20;

std::optional<u32> number_at(const ElfFile& file, std::optional<ExportedSymbols::Symbol> symbol) {
  if (!symbol) return std::nullopt;
  const Bytes bytes = file.loaded_bytes(symbol->address, 4);
  return bytes.size() == 4 ? load<u32>(bytes.data()) : 0;  // a zero is not in the file
}

// False if a constant is missing, or contradicts what is assumed.
bool take_constants(const ElfFile& file, const ExportedSymbols& symbols, Layout& layout) {
  std::map<std::string_view, ExportedSymbols::Symbol> constants;
  symbols.for_each([&](std::string_view name, ExportedSymbols::Symbol symbol) {
    if (name.starts_with("v8dbg_")) constants.emplace(name.substr(6), symbol);
  });
  // A field's symbol ends with its type, which is spelt differently in each version.
  const auto find = [&](std::string_view name) -> std::optional<u32> {
    const auto found = constants.lower_bound(name);
    if (found == constants.end() || !(name.ends_with("__") ? found->first.starts_with(name) : found->first == name))
      return std::nullopt;
    return number_at(file, found->second);
  };
  const std::pair<const char*, u32*> taken[] = {
      {"type_Code__", &layout.code_type},
      {"type_BytecodeArray__", &layout.bytecode_type},
      {"type_SharedFunctionInfo__", &layout.shared_type},
      {"type_Script__", &layout.script_type},
      {"type_ScopeInfo__", &layout.scope_type},
      {"type_DebugInfo__", &layout.debug_info_type},
      {"type_InterpreterData__", &layout.interpreter_data_type},
      {"CodeKindBaseline", &layout.baseline_kind},
      {"class_JSFunction__shared__", &layout.function_shared},
      {"class_SharedFunctionInfo__name_or_scope_info__", &layout.shared_scope},
      {"scopeinfo_idx_first_vars", &layout.scope_locals},
  };
  for (const auto& [name, field] : taken) {
    const std::optional<u32> value = find(name);
    if (!value || *value > 4096) return false;
    *field = *value;
  }
  layout.wrapper_type = find("type_SharedFunctionInfoWrapper__").value_or(0);
  // Compressed pointers, as in Electron, change all of these.
  const std::pair<const char*, u32> assumed[] = {
      {"SmiShiftSize", 31},
      {"class_Map__instance_type__", 12},
      {"class_FixedArray__data__", kArrayData},
      {"class_Script__name__", kScriptName},
      {"class_String__length__", 12},
      {"off_fp_function", 0 - kFrameFunction},
      {"off_fp_bytecode_array", 0 - kFrameBytecode},
      {"off_fp_bytecode_offset", 0 - kFrameOffset},
  };
  return std::ranges::all_of(assumed, [&](const auto& constant) { return find(constant.first) == constant.second; });
}

// No exported symbol marks the builtins, but they are by far the longest stretch of code without unwind tables.
bool find_builtins(const ElfFile& file, Build& build) {
  constexpr u32 kUsualEncodings = 0x3b031b01;
  constexpr u64 kLeastSize = 512 << 10, kMostSize = 8 << 20;
  u64 size = 0;
  for (const GElf_Phdr& segment : file.segments()) {
    if (segment.p_type != PT_GNU_EH_FRAME) continue;
    Cursor in(file.loaded_bytes(segment.p_vaddr, std::min(segment.p_filesz, kLargestSegment)));
    if (in.u32() != kUsualEncodings) continue;
    in.skip(8);
    for (u64 start = 0, entry = 0; in.remaining() >= 8;) {
      const u64 next = segment.p_vaddr + in.i32();
      if (start != 0 && next - start > kLeastSize) {
        Cursor description(file.loaded_bytes(entry + 12, 4));
        const u64 end = start + description.u32();
        if (next - end > std::max(kLeastSize, size) && next - end < kMostSize) {
          build.builtins_start = end;
          size = next - end;
        }
      }
      start = next;
      entry = segment.p_vaddr + in.i32();
    }
  }
  const Bytes code = file.loaded_bytes(build.builtins_start, size);
  build.builtins.assign(code.begin(), code.end());
  return !code.empty();
}

// Node 24 does not export the table. Its three rows begin with the sizes of the prefixes and of the breakpoints.
Buffer find_bytecode_sizes(const ElfFile& file, const ExportedSymbols& symbols) {
  constexpr size_t kLongestRow = 256;
  constexpr std::string_view kRows[] = {"\1\1\1\1\1\2\3\4\5\5\6", "\1\1\1\1\1\3\5\7\11\7\11",
                                        "\1\1\1\1\1\5\11\15\21\13\17"};
  if (const auto symbol = symbols.find("_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE")) {
    const Bytes table = file.loaded_bytes(symbol->address, std::min(symbol->size, 3 * kLongestRow));
    return {table.begin(), table.end()};
  }
  for (const GElf_Phdr& segment : file.segments()) {
    if (segment.p_type != PT_LOAD || segment.p_flags != PF_R) continue;
    Buffer bytes(std::min(segment.p_filesz, kLargestSegment));
    if (!file.read(segment.p_offset, bytes)) continue;
    const size_t start = as_text(bytes).find(kRows[0]);
    if (start == std::string_view::npos) continue;
    const std::string_view table = as_text(bytes).substr(start, 3 * kLongestRow);
    const size_t row = table.find(kRows[1]);
    if (row <= table.size() / 3 && table.find(kRows[2]) == 2 * row) return {table.begin(), table.begin() + 3 * row};
  }
  return {};
}

}  // namespace

std::optional<Layout> layout_of_version(u32 major, u32 minor) {
  Layout layout{.major = major};
  if (major == 11 && minor == 3) return layout;
  if (major == 10 && minor == 2) {
    layout.code_size = 40;
    layout.code_header = 128;
    return layout;
  }
  layout.bytecode_positions = 24;
  layout.bytecode_data = 64;
  layout.code_data = 8;
  layout.code_positions = 16;
  layout.code_size = 52;
  if (major == 12 && minor == 4) return layout;
  layout.shared_script = 40;
  layout.code_flags = 52;
  layout.code_size = 56;
  layout.deopt_literals = 3;
  layout.deopt_shared = 7;
  layout.deopt_inlining = 8;
  if (major == 13 && minor == 6) return layout;
  return std::nullopt;
}

std::optional<Build> recognise(const ElfFile& file, const ExportedSymbols& symbols) {
  if (!symbols.find("v8dbg_SmiTag")) return std::nullopt;
  const u32 major = number_at(file, symbols.find("_ZN2v88internal7Version6major_E")).value_or(0);
  const u32 minor = number_at(file, symbols.find("_ZN2v88internal7Version6minor_E")).value_or(0);
  Build build;
  if (major != 0) build.version = fmt::format("V8 {}.{}", major, minor);
  const std::optional<Layout> layout = layout_of_version(major, minor);
  if (!layout) {
    build.obstacle = GapCause::UnknownVersion;
    return build;
  }
  build.layout = *layout;
  if (file.header().e_machine != EM_X86_64 || !take_constants(file, symbols, build.layout) ||
      !find_builtins(file, build)) {
    build.obstacle = GapCause::UnsupportedBuild;
  }
  if (const auto header = number_at(file, symbols.find("v8dbg_class_Code__instruction_start__uintptr_t")))
    build.layout.code_header = *header;
  if (const auto header = number_at(file, symbols.find("v8dbg_class_BytecodeArray__data__uintptr_t")))
    build.layout.bytecode_data = *header;
  build.layout.bytecode_sizes = find_bytecode_sizes(file, symbols);
  return build;
}

}  // namespace prof::v8
