#include "unwind/root_marks.h"

#include <algorithm>

namespace prof {

bool RootMarks::is_start_up(const ElfFile& file, CfiTable* table, u64 offset) {
  constexpr size_t kMostAnswers = 4096;
  read_symbols(file);
  const auto address = file.address_of(offset);
  if (!address) return false;
  if (std::ranges::any_of(starters_, [&](const Range& range) { return *address - range.start < range.size; })) {
    return true;
  }
  if (!setjmp_ || table == nullptr) return false;
  if (answers_.size() == kMostAnswers) answers_.clear();
  const auto [answer, added] = answers_.try_emplace(offset);
  if (added) answer->second = is_unnamed_starter(file, *table, offset, *address);
  return answer->second;
}

bool RootMarks::starts_greenlet(const NamedElf& binary, u64 address) {
  if (binary.path.find("greenlet") == std::string::npos) return false;
  read_symbols(binary.file);
  return address - greenlet_starter_.start < greenlet_starter_.size;
}

void RootMarks::read_symbols(const ElfFile& file) {
  if (std::exchange(has_read_symbols_, true)) return;
  constexpr size_t kMostStarters = 16;
  const ElfFile::Section* full = file.section_of_type(SHT_SYMTAB);
  const ElfFile::Section* section = full != nullptr ? full : file.section_of_type(SHT_DYNSYM);
  Elf_Data* table = file.data(section);
  if (table == nullptr) return;
  const StringTable names(file.bytes(file.linked(*section)));
  std::optional<Range> thread_starter;
  std::optional<u64> setjmp_address;
  bool has_libc = false;
  GElf_Sym symbol;
  for (int index = 0; starters_.size() < kMostStarters && gelf_getsym(table, index, &symbol) != nullptr; ++index) {
    if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
    const std::string_view name = names.at(symbol.st_name);
    const Range range{symbol.st_value, symbol.st_size};
    if (name == "main" || name == "__libc_start_call_main" || name == "libc_start_main_stage2") {
      starters_.push_back(range);
    }
    if (name == "start_thread") thread_starter = range;
    // Before version 2 of greenlet, the first is not a function of its own.
    const bool is_bootstrap = name.starts_with("_ZN8greenlet12UserGreenlet15inner_bootstrap");
    if ((is_bootstrap || name == "g_initialstub") && !name.ends_with(".cold")) greenlet_starter_ = range;
    if (name == "_setjmp") setjmp_address = range.start;
    has_libc |= name.starts_with("__libc_start_main") || name.starts_with("__pthread_initialize_minimal");
  }
  // A program may have a start_thread of its own.
  if (has_libc && thread_starter) starters_.push_back(*thread_starter);
  if (has_libc && full == nullptr && file.section_named(".gnu.version_d") != nullptr) setjmp_ = setjmp_address;
}

// Distributions strip glibc of both functions' names. They alone call _setjmp, for pthread_exit, and never return.
bool RootMarks::is_unnamed_starter(const ElfFile& file, CfiTable& table, u64 offset, u64 address) const {
  constexpr u64 kLongestStarter = 4096;
  constexpr u8 kCall = 0xe8;
  constexpr size_t kCallSize = 5;
  const auto entry = table.entry_at(address);
  if (!entry || entry->size > kLongestStarter || file.header().e_machine == EM_AARCH64) return false;
  Buffer code(entry->size);
  if (!file.read(offset - (address - entry->start), code)) return false;
  for (size_t at = 0; at + kCallSize <= code.size(); ++at) {
    if (code[at] != kCall || entry->start + at + kCallSize + load<i32>(&code[at + 1]) != *setjmp_) continue;
    return !file.is_wide() || table.cannot_return(address);
  }
  return false;
}

std::optional<UnwindRule> go_mark_at(std::string_view function, CodeAround code, Architecture architecture) {
  constexpr std::string_view kRoots[] = {"runtime.goexit", "runtime.mstart",    "runtime.rt0_go", "runtime.clone",
                                         "runtime.mcall",  "runtime.morestack", "runtime.gogo",   "gogo"};
  constexpr std::string_view kSwitches[] = {"runtime.systemstack",
                                            "runtime.asmcgocall",
                                            "runtime.cgocallback",
                                            "runtime.nanotime1",
                                            "runtime.walltime",
                                            "runtime.walltime1",
                                            "time.now"};
  // A goroutine's first function returns into nop; call goexit1; nop
  const Bytes after = as_bytes(code.after);
  constexpr u32 kArmNop = 0xaa0003e0;  // mov x0, x0
  const bool is_exit = architecture == Architecture::Aarch64
                           ? code.before.size() >= 4 && after.size() >= 4 &&
                                 load<u32>(as_bytes(code.before).last(4).data()) == kArmNop &&
                                 load<u32>(after.data()) >> 26 == 0x25
                           : code.before.ends_with('\x90') && after.size() > 5 && after[0] == 0xe8 && after[5] == 0x90;
  function = function.substr(0, function.rfind(".abi0"));
  if (is_exit && (function.empty() || function == "runtime.goexit")) {
    return UnwindRule{.kind = UnwindRule::Kind::Root, .is_trampoline = true};
  }
  if (std::ranges::count(kRoots, function) != 0) return UnwindRule{UnwindRule::Kind::Root};
  if (std::ranges::count(kSwitches, function) != 0) return UnwindRule{UnwindRule::Kind::Stop};
  return std::nullopt;
}

Landing landing_of(std::string_view code, Architecture architecture) {
  using namespace std::string_view_literals;
  if (architecture == Architecture::Aarch64) {
    if (code.size() < 8) return Landing::Other;
    const u32 first = load<u32>(as_bytes(code).data());
    const u32 second = load<u32>(as_bytes(code).data() + 4);
    // Boost.Context's mov x0, #0; bl _exit
    if (first == 0xd2800000 && second >> 26 == 0x25) return Landing::FiberExit;
    // udf or brk
    return first >> 16 == 0 || (first & 0xffe0001f) == 0xd4200000 ? Landing::Trap : Landing::Other;
  }
  if (code.starts_with("\xf3\x0f\x1e\xfa"sv)) code.remove_prefix(4);  // endbr64
  // Boost.Context's xor %rdi, %rdi; call _exit; hlt
  if (code.size() > 8 && code.starts_with("\x48\x31\xff\xe8"sv) && code[8] == '\xf4') return Landing::FiberExit;
  // ud2, hlt or int3
  const bool traps = code.starts_with("\x0f\x0b"sv) || code.starts_with('\xf4') || code.starts_with('\xcc');
  return traps ? Landing::Trap : Landing::Other;
}

}  // namespace prof
