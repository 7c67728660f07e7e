#include "pipeline/lock_namer.h"

#include "perfdata/wait_records.h"
#include "symbols/debug_file.h"
#include "symbols/demangle.h"
#include "symbols/symbol_table.h"

namespace prof {
namespace {

// Locks on the heap may come and go without end. One that is forgotten is merely looked up again.
constexpr size_t kMostNotedLocks = 100'000;

bool is_in_variables(const ElfFile& file, u64 address) {
  return std::ranges::any_of(file.segments(), [&](const GElf_Phdr& segment) {
    return segment.p_type == PT_LOAD && (segment.p_flags & PF_W) && address - segment.p_vaddr < segment.p_memsz;
  });
}

std::map<u64, std::string> name_variables(const NamedElf& binary, std::span<const VariablePlace> places,
                                          const Symbolizer& symbolizer) {
  std::vector<u64> keys;
  std::vector<u64> addresses;
  for (const VariablePlace& place : places) {
    const std::optional<u64> code = binary.file.address_of(place.code.offset);
    if (!code || !is_in_variables(binary.file, *code + place.distance)) continue;
    keys.push_back(place.key());
    addresses.push_back(*code + place.distance);
  }
  if (addresses.empty()) return {};

  Symbols symbols(addresses.size());
  const SymbolTable own(binary.file, binary.file.section_of_type(SHT_SYMTAB));
  own.look_up(addresses, symbols);
  SymbolTable::dynamic(binary.file).look_up(addresses, symbols);
  const bool needs_more = own.empty() && !std::ranges::all_of(symbols, &std::optional<Symbol>::has_value);
  const std::optional<NamedElf> debug = needs_more ? symbolizer.open_debug_file(binary) : std::nullopt;
  if (debug) SymbolTable(debug->file, debug->file.section_of_type(SHT_SYMTAB)).look_up(addresses, symbols);

  std::map<u64, std::string> names;
  for (size_t index = 0; index < symbols.size(); ++index) {
    const std::optional<Symbol>& symbol = symbols[index];
    if (!symbol) continue;
    std::string& name = names[keys[index]] = demangle(symbol->name);
    if (const u64 offset = addresses[index] - symbol->start) name += fmt::format("+{:#x}", offset);
  }
  return names;
}

}  // namespace

void LockNamer::note(u64 address, std::span<const ChainFrame> frames, const TaskState& task, const ImageTable& images) {
  const std::optional<VariablePlace> place = place_of_variable(address, frames, task, images);
  if (!place) return;
  const std::lock_guard lock(mutex_);
  if (noted_.size() == kMostNotedLocks) noted_.clear();
  if (!noted_.emplace(place->code.image, place->key()).second) return;
  Unnamed& unnamed = unnamed_[place->code.image];
  if (unnamed.places.empty()) unnamed.image = images[place->code.image];
  unnamed.places.push_back(*place);
}

std::vector<Attachment> LockNamer::name_new(const Symbolizer& symbolizer) {
  std::unique_lock lock(mutex_);
  const std::map<ImageId, Unnamed> due = std::exchange(unnamed_, {});
  lock.unlock();
  LockNotes notes;
  for (const auto& [id, unnamed] : due) {
    const std::optional<NamedElf> binary = symbolizer.open_binary(unnamed.image);
    if (!binary) continue;
    if (auto names = name_variables(*binary, unnamed.places, symbolizer); !names.empty())
      notes.names[identity_of(unnamed.image)] = std::move(names);
  }
  return encode_lock_notes(notes);
}

}  // namespace prof
