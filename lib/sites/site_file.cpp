#include "sites/site_file.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "base/cursor.h"
#include "elf/exported_symbols.h"
#include "symbols/plt.h"
#include "symbols/symbol_table.h"

namespace prof::sites {
namespace {

bool is_in_section(const ElfFile& file, std::initializer_list<const char*> names, u64 address) {
  return std::ranges::any_of(names, [&](const char* name) {
    const ElfFile::Section* section = file.section_named(name);
    return section != nullptr && address - section->header.sh_addr < section->header.sh_size;
  });
}

std::map<u64, Destination> read_slots(const ElfFile& file) {
  std::map<u64, Destination> slots;
  for (const ElfFile::Section& section : file.sections()) {
    if (section.header.sh_type != SHT_RELA || !(section.header.sh_flags & SHF_ALLOC)) continue;
    const SymbolTable symbols(file, file.linked(section));
    for (Cursor in(file.bytes(&section)); in.remaining() >= sizeof(Elf64_Rela);) {
      const auto relocation = in.read<Elf64_Rela>();
      const auto addend = static_cast<u64>(relocation.r_addend);
      switch (ELF64_R_TYPE(relocation.r_info)) {
        case R_X86_64_RELATIVE:
        case R_AARCH64_RELATIVE:
          slots[relocation.r_offset].address = addend;
          break;
        case R_X86_64_IRELATIVE:
        case R_AARCH64_IRELATIVE:
          slots[relocation.r_offset].resolver = addend;
          break;
        default:
          slots[relocation.r_offset].import = symbols.name_at(ELF64_R_SYM(relocation.r_info));
      }
    }
  }
  return slots;
}

}  // namespace

std::unique_ptr<SiteFile> SiteFile::open(ProbedFile file, std::shared_ptr<const RootDirectory> root) {
  Result<ElfFile> elf = ElfFile::from_borrowed_descriptor(file.fd.get());
  if (!elf) return nullptr;
  NamedElf binary{std::move(*elf), file.path, std::move(root)};
  return std::unique_ptr<SiteFile>(new SiteFile(std::make_shared<ProbedFile>(std::move(file)), std::move(binary)));
}

bool SiteFile::can_be_decoded() const {
  return elf().is_wide() && elf().is_native_order() && (is_x86() || elf().header().e_machine == EM_AARCH64);
}

std::string_view SiteFile::soname() const {
  const ElfFile::Section* section = elf().section_of_type(SHT_DYNAMIC);
  Elf_Data* table = elf().data(section);
  GElf_Dyn entry;
  for (int index = 0; table != nullptr && gelf_getdyn(table, index, &entry) != nullptr; ++index) {
    if (entry.d_tag == DT_SONAME) return StringTable(elf().bytes(elf().linked(*section))).at(entry.d_un.d_val);
  }
  return {};
}

const NamedElf* SiteFile::debug_file() {
  if (!debug_) debug_ = find_debug_file(binary_, kDebugDirectory);
  return *debug_ ? &**debug_ : nullptr;
}

const NamedElf* SiteFile::dwarf_file() {
  return elf().section_named(".debug_info") || elf().section_named(".zdebug_info") ? &binary_ : debug_file();
}

void SiteFile::add_symbols(const ElfFile& file, u32 table_type) {
  constexpr u16 kHiddenVersion = 0x8000;
  const bool is_dynamic = table_type == SHT_DYNSYM;
  const ElfFile::Section* section = file.section_of_type(table_type);
  DynamicSymbols table;
  if (section != nullptr) table = {file.bytes(section), file.bytes(file.linked(*section))};
  if (is_dynamic && file.sections().size() <= 1) table = find_dynamic_symbols(file);
  const StringTable names(table.names);
  Cursor versions(is_dynamic ? file.bytes(file.section_of_type(SHT_GNU_versym)) : Bytes());
  for (Cursor in(table.entries); in.remaining() >= sizeof(Elf64_Sym);) {
    const auto entry = in.read<Elf64_Sym>();
    const bool is_hidden = (versions.u16() & kHiddenVersion) != 0;
    const int type = ELF64_ST_TYPE(entry.st_info);
    if ((type != STT_FUNC && type != STT_GNU_IFUNC) || entry.st_shndx == SHN_UNDEF || entry.st_shndx == SHN_ABS ||
        !offset_of(entry.st_value)) {
      continue;
    }
    const std::string_view name = names.at(entry.st_name);
    const size_t version = name.find('@');
    if (name.empty() || version == 0) continue;
    symbols_->push_back(
        {.name = name.substr(0, version),
         .address = entry.st_value,
         .size = entry.st_size,
         .is_exported = is_dynamic,
         .is_indirect = type == STT_GNU_IFUNC,
         .is_obsolete = is_hidden || (version != std::string_view::npos && !name.substr(version).starts_with("@@"))});
  }
}

// Go's table stands in for the symbols of Go's code, so that a stripped program has the same names.
void SiteFile::add_go_symbols() {
  go::FunctionTable* table = go_table();
  if (table == nullptr) return;
  std::vector<CodeSymbol> found;
  absl::flat_hash_map<std::string_view, int> uses;
  for (u32 index = 0; const std::optional<go::Function> function = table->function_number(index); ++index) {
    const u64 size = table->code_size(*function);
    if (size == 0 || !offset_of(function->start)) continue;
    found.push_back({.name = go_names_.emplace_back(function->name), .address = function->start, .size = size});
    ++uses[found.back().name];
  }
  for (CodeSymbol& symbol : found) {
    symbol.is_go = true;
    if (uses[symbol.name] == 1) continue;
    const std::vector<RuntimeFrame> frames = table->frames_at(symbol.address);
    symbol.is_wrapper = !frames.empty() && frames.back().file == "<autogenerated>";
  }
  std::erase_if(*symbols_, [&](const CodeSymbol& symbol) {
    return std::ranges::binary_search(found, symbol.address, {}, &CodeSymbol::address);
  });
  symbols_->insert(symbols_->end(), found.begin(), found.end());
}

const std::vector<CodeSymbol>& SiteFile::symbols() {
  if (symbols_) return *symbols_;
  std::vector<CodeSymbol>& symbols = symbols_.emplace();
  if (!can_be_decoded()) return symbols;
  add_symbols(elf(), SHT_DYNSYM);
  if (elf().section_of_type(SHT_SYMTAB) != nullptr) {
    add_symbols(elf(), SHT_SYMTAB);
  } else if (const NamedElf* debug = debug_file(); debug != nullptr && debug->file.is_wide()) {
    add_symbols(debug->file, SHT_SYMTAB);
  }
  add_go_symbols();
  // Of the same symbol in two tables, the exported one stays; of two versions at one address, the current one.
  std::ranges::sort(symbols, [](const CodeSymbol& a, const CodeSymbol& b) {
    if (a.address != b.address) return a.address < b.address;
    return std::tie(a.name, b.is_exported, a.is_obsolete) < std::tie(b.name, a.is_exported, b.is_obsolete);
  });
  const auto is_same = [](const CodeSymbol& a, const CodeSymbol& b) {
    return a.address == b.address && a.name == b.name;
  };
  symbols.erase(std::unique(symbols.begin(), symbols.end(), is_same), symbols.end());
  return symbols;
}

std::span<const CodeSymbol> SiteFile::symbols_at(u64 address) {
  return {std::ranges::lower_bound(symbols(), address, {}, &CodeSymbol::address),
          std::ranges::upper_bound(symbols(), address, {}, &CodeSymbol::address)};
}

void SiteFile::index_symbols() {
  if (std::exchange(is_indexed_, true)) return;
  for (const CodeSymbol& symbol : symbols()) {
    if (symbol.is_exported) exported_[symbol.name].push_back(&symbol);
    if (const size_t cold = symbol.name.rfind(".cold"); cold != std::string_view::npos && !symbol.is_go)
      cold_parts_.emplace(symbol.name.substr(0, cold), symbol.address);
  }
}

std::span<const CodeSymbol* const> SiteFile::exported(std::string_view name) {
  // Most files lack the name, and that can be told without reading all their symbols.
  if (!symbols_ && !ExportedSymbols(elf()).find(name)) return {};
  index_symbols();
  const auto found = exported_.find(name);
  return found == exported_.end() ? std::span<const CodeSymbol* const>() : found->second;
}

std::vector<u64> SiteFile::cold_parts_of(u64 address) {
  index_symbols();
  std::vector<u64> parts;
  for (const CodeSymbol& symbol : symbols_at(address)) {
    for (auto [part, end] = cold_parts_.equal_range(symbol.name); part != end; ++part) parts.push_back(part->second);
  }
  return parts;
}

CfiTable* SiteFile::frames() {
  if (!frames_)
    frames_ = CfiTable::from_eh_frame(elf(), convention_of(is_x86() ? Architecture::X86_64 : Architecture::Aarch64));
  return frames_->get();
}

std::optional<CodeRange> SiteFile::range_at(u64 address) {
  const std::vector<CodeSymbol>& all = symbols();
  const auto next = std::ranges::upper_bound(all, address, {}, &CodeSymbol::address);
  CodeRange named;
  if (next != all.begin()) {
    named.start = named.end = next[-1].address;
    for (const CodeSymbol& alias : symbols_at(named.start)) named.end = std::max(named.end, named.start + alias.size);
    if (named.holds(address)) return named;
  }
  if (const auto entry = frames() != nullptr ? frames()->entry_at(address) : std::nullopt)
    return CodeRange{entry->start, entry->start + entry->size};
  if (next == all.begin() || next == all.end() || named.end != named.start) return std::nullopt;
  return CodeRange{named.start, next->address, false};
}

std::optional<bool> SiteFile::has_frame_at(u64 address) {
  if (const auto function = go_table() != nullptr ? go_table()->function_at(address) : std::nullopt) {
    const std::optional<go::Run> depth = go_table()->stack_depth(*function, address);
    return depth ? std::optional(depth->value != 0) : std::nullopt;
  }
  const std::optional<UnwindRule> rule = frames() != nullptr ? frames()->rule_at(address) : std::nullopt;
  if (!rule || rule->kind != UnwindRule::Kind::Layout) return std::nullopt;
  const FrameLayout bare = frameless_layout(convention_of(is_x86() ? Architecture::X86_64 : Architecture::Aarch64));
  return rule->layout.cfa_register != bare.cfa_register || rule->layout.cfa_offset != bare.cfa_offset;
}

bool SiteFile::is_return_address(u64 address, u8 base, i32 offset) {
  const std::optional<UnwindRule> rule = frames() != nullptr ? frames()->rule_at(address) : std::nullopt;
  return rule && rule->kind == UnwindRule::Kind::Layout && rule->layout.cfa_register == base &&
         i64{rule->layout.cfa_offset} + rule->layout.return_offset == offset;
}

std::optional<u64> SiteFile::offset_of(u64 address, u32 flags) const {
  for (const GElf_Phdr& segment : elf().segments()) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & flags) == flags && address - segment.p_vaddr < segment.p_filesz)
      return address - segment.p_vaddr + segment.p_offset;
  }
  return std::nullopt;
}

Buffer SiteFile::read(u64 address, u64 size, u32 flags) const {
  const std::optional<u64> offset = offset_of(address, flags);
  if (!offset || size == 0 || offset_of(address + size - 1, flags) != *offset + size - 1) return {};
  Buffer bytes(size);
  return elf().read(*offset, bytes) ? bytes : Buffer();
}

std::optional<Destination> SiteFile::destination_of(u64 address) {
  if (!is_in_section(elf(), {".plt", ".plt.sec", ".plt.got", ".iplt"}, address)) return Destination{.address = address};
  const auto [known, added] = stubs_.try_emplace(address);
  if (!added) return known->second;
  constexpr std::string_view kMark = "@plt";
  for (const PltStub& stub : find_plt_stubs(elf(), {&address, 1})) {
    if (stub.resolver) {
      known->second = Destination{.resolver = *stub.resolver};
    } else if (stub.name.ends_with(kMark)) {
      known->second = Destination{.import = stub.name.substr(0, stub.name.size() - kMark.size())};
    }
  }
  return known->second;
}

std::optional<Destination> SiteFile::destination_in(u64 slot) {
  if (!is_in_section(elf(), {".got", ".got.plt"}, slot)) return std::nullopt;
  if (!slots_) slots_ = read_slots(elf());
  if (const auto found = slots_->find(slot); found != slots_->end()) return found->second;
  return Destination{.address = Cursor(read(slot, sizeof(u64), PF_R)).u64()};
}

bool SiteFile::is_built_by_go() const {
  return elf().section_named(".gopclntab") || elf().section_named(".go.buildinfo") ||
         elf().section_named(".note.go.buildid");
}

go::FunctionTable* SiteFile::go_table() {
  if (!go_table_) {
    const std::optional<go::Module> module = go::find_module(elf());
    go_table_ = module ? std::make_unique<go::FunctionTable>(elf(), *module) : nullptr;
    if (module) go_name_table_ = module->names;
  }
  return go_table_->get();
}

bool SiteFile::go_table_names(std::string_view name) {
  constexpr u64 kLargestTable = u64{256} << 20;
  if (go_table() == nullptr || go_name_table_.size > kLargestTable) return false;
  const Buffer names = read(go_name_table_.start, go_name_table_.size, PF_R);
  return as_text(names).find('\0' + std::string(name) + '\0') != std::string_view::npos;
}

bool SiteFile::manages_stacks() {
  if (manages_stacks_) return *manages_stacks_;
  // HotSpot and OpenJ9, GraalVM's native images, V8, .NET, Mono, LuaJIT, Julia, OCaml and GHC.
  constexpr std::string_view kMarks[] = {"JNI_CreateJavaVM",
                                         "graal_create_isolate",
                                         "v8dbg_",
                                         "_ZN2v8",
                                         "coreclr_",
                                         "mono_jit_",
                                         "luaJIT_",
                                         "jl_init",
                                         "caml_",
                                         "hs_init"};
  bool found = is_built_by_go() || go_table() != nullptr;
  ExportedSymbols(elf()).for_each([&](std::string_view name, ExportedSymbols::Symbol /*symbol*/) {
    for (const std::string_view mark : kMarks) found = found || name.starts_with(mark);
  });
  manages_stacks_ = found || (is_program && may_leave_stack_at_signal());
  return *manages_stacks_;
}

// A signal can come in any function. Its handler may switch to another fiber, or unwind to cancel the thread.
bool SiteFile::may_leave_stack_at_signal() {
  const auto is_means = [](std::string_view name) {
    return name == "swapcontext" || name == "setcontext" || name == "makecontext" || name == "pthread_setcanceltype";
  };
  if (std::ranges::count(elf().segments(), u32{PT_INTERP}, &GElf_Phdr::p_type) == 0)
    return std::ranges::any_of(symbols(), is_means, &CodeSymbol::name);
  if (!slots_) slots_ = read_slots(elf());
  return std::ranges::any_of(*slots_, [&](const auto& slot) { return is_means(slot.second.import); });
}

}  // namespace prof::sites
