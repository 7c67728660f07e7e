#include "symbols/source_frames.h"

#include <absl/container/flat_hash_map.h>
#include <dwarf.h>

#include <map>
#include <set>

#include "base/cursor.h"
#include "dwarf/dwarf_names.h"
#include "dwarf/dwarf_scopes.h"
#include "symbols/split_files.h"

namespace prof {
namespace {

CodeBounds code_bounds_of(const ElfFile& file) {
  CodeBounds code;
  for (const ElfFile::Section& section : file.sections()) {
    if (!(section.header.sh_flags & SHF_EXECINSTR)) continue;
    code.start = std::min(code.start, section.header.sh_addr);
    code.end = std::max(code.end, section.header.sh_addr + section.header.sh_size);
  }
  return code;
}

// Gives each address to the first compilation unit that claims it.
class UnitFinder {
 public:
  UnitFinder(DwarfFile& file, std::span<const u64> addresses, CodeBounds code, DwarfBudget& budget)
      : addresses_(addresses), code_(code), budget_(budget), claimed_(addresses.size()), left_(addresses.size()) {
    read_index(file.address_ranges());
    // Clang and Go leave their units out of the index, and a binary may mix them with GCC's.
    for (auto unit = file.unit_at(0); unit && left_ > 0 && budget.step(); unit = file.unit_at(unit->end)) {
      auto root = indexed_.contains(unit->offset) ? std::nullopt : file.root_of(*unit);
      if (!root) continue;
      for_each_covered_run(file, *root, addresses, code, budget,
                           [&](size_t first, size_t last) { claim(unit->offset, first, last); });
    }
  }

  std::map<u64, std::vector<u64>> addresses_by_unit;

 private:
  void read_index(Bytes index) {
    for (Cursor sets(index); sets.remaining() > 0 && budget_.step();) {
      const TableLength table = read_table_length(sets);
      Cursor in(sets.bytes(table.length));
      const u16 version = in.u16();
      const u64 unit = read_sized(in, table.offset_size);
      const u8 size = in.u8();
      const u8 segment_size = in.u8();
      if (version != 2 || (size != 4 && size != 8) || segment_size != 0) continue;
      const u64 header_size = in.offset() + (table.offset_size == 8 ? 12 : 4);
      in.skip(round_up(header_size, 2 * size) - header_size);
      indexed_.insert(unit);
      while (in.remaining() > 0 && budget_.step()) {
        const u64 start = read_sized(in, size);
        const u64 end = start + read_sized(in, size);
        if (code_.holds(start)) claim(unit, position_of(start), position_of(end));
      }
    }
  }
  size_t position_of(u64 address) const {
    return std::lower_bound(addresses_.begin(), addresses_.end(), address) - addresses_.begin();
  }
  void claim(u64 unit, size_t first, size_t last) {
    for (size_t index = first; index < last; ++index) {
      if (claimed_[index]) continue;
      claimed_[index] = true;
      --left_;
      addresses_by_unit[unit].push_back(addresses_[index]);
    }
  }

  std::span<const u64> addresses_;
  CodeBounds code_;
  DwarfBudget& budget_;
  std::set<u64> indexed_;
  std::vector<bool> claimed_;
  size_t left_;
};

bool has_scoped_names(Dwarf_Die& root) {
  const u64 language = DwarfFile::number(root, DW_AT_language).value_or(0);
  return language != DW_LANG_C && language != DW_LANG_C89 && language != DW_LANG_C99 && language != DW_LANG_C11 &&
         language != DW_LANG_Go;
}

// A lack of symbols matters more.
void note_problem(ImageNames& names, NameProblem problem) {
  if (names.problem == NameProblem::None) names.problem = problem;
}

// Collects the frames of addresses, a unit at a time.
class SourceFrames {
 public:
  using Frame = ImageNames::Frame;

  SourceFrames(const ElfQuery& query, CodeBounds code, DwarfBudget& budget, SplitFiles& split_files, ImageNames& names)
      : query_(query), code_(code), budget_(budget), split_files_(split_files), names_(names) {}

  // Call it before the file that the units came from is closed.
  void forget_entries() {
    function_by_origin_.clear();
    lines_.reset();
  }

  void add_unit(DwarfFile& file, const DwarfFile::Unit& unit, std::span<const u64> addresses) {
    auto root = query_.inlines ? file.entry_at(unit.root) : file.root_of(unit);
    if (!root) return note_problem(names_, NameProblem::DebugDataDamaged);
    file_ids_.clear();
    lines_.reset();
    if (query_.lines) lines_.emplace(file, *root);
    const auto rows = lines_ ? lines_->look_up(addresses, code_) : std::vector<SourceLine>(addresses.size());
    auto [scopes, scope_root] = find_scopes(file, unit, *root);
    const InlinedCalls inlined =
        query_.inlines ? find_inlined_calls(*scopes, scope_root, addresses, code_, budget_) : InlinedCalls();
    const std::vector<Call> calls = describe(*scopes, inlined, has_scoped_names(scope_root));
    if (scopes != &file) function_by_origin_.clear();

    for (size_t index = 0; index < addresses.size(); ++index) {
      std::vector<Frame>& frames = frames_[addresses[index]];
      Frame frame = frame_at(rows[index]);
      u32 call = query_.inlines ? inlined.innermost[index] : InlinedCalls::kNone;
      for (; call != InlinedCalls::kNone; call = inlined.calls[call].outer) {
        if (calls[call].function) frames.push_back({*calls[call].function, frame.file, frame.line});
        frame = calls[call].site;
      }
      frames.push_back(frame);
      if (!budget_.step(frames.size() * sizeof frame)) return;
    }
  }

  // The last has no function yet. Empty for an address that no unit describes.
  std::span<const Frame> of(u64 address) const {
    const auto found = frames_.find(address);
    return found == frames_.end() ? std::span<const Frame>() : found->second;
  }

 private:
  struct Call {
    std::optional<u32> function;  // unless it has no name
    Frame site;
  };

  // The unit that has the inlined calls. rustc, and Clang on request, leave a copy of them in the skeleton.
  SplitFiles::Found find_scopes(DwarfFile& file, const DwarfFile::Unit& unit, Dwarf_Die root) {
    if (const auto skeleton = query_.inlines ? file.skeleton_of(unit) : std::nullopt) {
      if (const auto found = split_files_.find(*skeleton)) return *found;
      if (dwarf_haschildren(&root) <= 0) note_problem(names_, NameProblem::SplitDwarfMissing);
    }
    return {&file, root};
  }

  std::vector<Call> describe(DwarfFile& file, const InlinedCalls& inlined, bool qualify) {
    EntryNames entry_names(file, budget_);
    std::vector<Call> calls;
    for (InlinedCalls::Call call : inlined.calls) {
      const auto number = [&](unsigned of) { return static_cast<u32>(DwarfFile::number(call.entry, of).value_or(0)); };
      const Dwarf_Die origin = file.reference(call.entry, DW_AT_abstract_origin).value_or(call.entry);
      const auto [known, added] = function_by_origin_.try_emplace(origin.addr);
      if (added && budget_.step()) known->second = function_named(entry_names.of(origin, qualify));
      calls.push_back({known->second, frame_at({number(DW_AT_call_file), number(DW_AT_call_line)})});
    }
    return calls;
  }

  std::optional<u32> function_named(std::string name) {
    if (name.empty() || !budget_.step(2 * name.size())) return std::nullopt;
    const auto [known, added] = function_by_name_.try_emplace(name, names_.functions.size());
    if (added) names_.functions.push_back({std::move(name)});
    return known->second;
  }

  std::optional<u32> file_named(std::string path) {
    if (path.empty() || !budget_.step(2 * path.size())) return std::nullopt;
    const auto [known, added] = file_by_path_.try_emplace(path, names_.files.size());
    if (added) names_.files.push_back(std::move(path));
    return known->second;
  }

  Frame frame_at(SourceLine source) {
    if (!lines_ || source.line == 0) return {};
    const auto [known, added] = file_ids_.try_emplace(source.file);
    if (added) known->second = file_named(lines_->path_of(source.file));
    return known->second ? Frame{0, *known->second, source.line} : Frame();
  }

  const ElfQuery& query_;
  CodeBounds code_;
  DwarfBudget& budget_;
  SplitFiles& split_files_;
  ImageNames& names_;
  absl::flat_hash_map<u64, std::vector<Frame>> frames_;
  absl::flat_hash_map<const void*, std::optional<u32>> function_by_origin_;
  absl::flat_hash_map<std::string, u32> function_by_name_;
  absl::flat_hash_map<std::string, u32> file_by_path_;
  // Of the current unit.
  std::optional<LineTable> lines_;
  absl::flat_hash_map<u32, std::optional<u32>> file_ids_;
};

}  // namespace

void add_source_frames(const NamedElf& binary, const NamedElf& file, std::span<const u64> addresses,
                       const ElfQuery& query, ImageNames& names) {
  if ((!query.inlines && !query.lines) || !DwarfFile::is_in(file.file)) return;
  const CodeBounds code = code_bounds_of(file.file);
  std::vector<u64> wanted;
  for (size_t index = 0; index < addresses.size(); ++index) {
    if (!names.frames_of(index).empty() && code.holds(addresses[index])) wanted.push_back(addresses[index]);
  }
  std::sort(wanted.begin(), wanted.end());
  wanted.erase(std::unique(wanted.begin(), wanted.end()), wanted.end());
  if (wanted.empty()) return;

  DwarfBudget budget;
  const bool has_alt = query.alt_file && file.file.section_named(".gnu_debugaltlink");
  const std::optional<NamedElf> alt = has_alt ? query.alt_file(file) : std::nullopt;
  const auto open = [&] { return DwarfFile::open(file.file, alt ? &alt->file : nullptr, budget); };
  auto dwarf = open();
  if (!dwarf)
    return note_problem(names, file.file.is_native_order() ? NameProblem::DebugDataDamaged : NameProblem::None);
  if (!dwarf->unit_at(0)) return note_problem(names, NameProblem::DebugDataDamaged);

  ImageNames result{.functions = names.functions, .first_frame = {0}, .problem = names.problem, .source = names.source};
  SplitFiles split_files(binary, file, budget);
  SourceFrames source(query, code, budget, split_files, result);
  UnitFinder units(*dwarf, wanted, code, budget);
  for (auto& [offset, in_unit] : units.addresses_by_unit) {
    if (dwarf->is_worth_reopening()) {
      source.forget_entries();
      budget.release(dwarf->held_bytes());
      dwarf.reset();
      dwarf = open();
      if (!dwarf) return note_problem(names, NameProblem::DebugDataDamaged);
    }
    std::sort(in_unit.begin(), in_unit.end());
    if (const auto unit = dwarf->unit_at(offset))
      source.add_unit(*dwarf, *unit, in_unit);
    else
      note_problem(result, NameProblem::DebugDataDamaged);
    if (budget.spent()) return note_problem(names, NameProblem::DebugDataDamaged);
  }
  if (has_alt && !alt && query.inlines) note_problem(result, NameProblem::DwzFileMissing);
  for (size_t index = 0; index < addresses.size(); ++index) {
    if (!names.frames_of(index).empty()) {
      const auto frames = source.of(addresses[index]);
      result.from_debug_data |= !frames.empty();
      result.frames.insert(result.frames.end(), frames.begin(), frames.end());
      if (frames.empty()) result.frames.emplace_back();
      result.frames.back().function = names.frames[names.first_frame[index]].function;
    }
    result.first_frame.push_back(static_cast<u32>(result.frames.size()));
  }
  names = std::move(result);
}

}  // namespace prof
