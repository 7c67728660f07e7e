#include "sites/function_search.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace prof::sites {
namespace {

using Fit = NameQuery::Fit;

// Reading all of a file's DWARF takes about a second for this much.
constexpr u64 kMostDwarfForInlining = u64{64} << 20;
constexpr size_t kMostNamesShown = 10;

// One function of one file.
struct Candidate {
  SiteFile* file = nullptr;
  FunctionName name;
  std::vector<const CodeSymbol*> symbols;
  Fit fit = Fit::Symbol;

  // A library's own helpers are seldom what a bare name means.
  bool is_public() const { return file->is_program || std::ranges::any_of(symbols, &CodeSymbol::is_exported); }
  int rank() const { return (is_public() ? 0 : 2) + (fit == Fit::Ending ? 1 : 0); }
  std::string_view file_name() const { return base_name(file->path()); }
};

// Copies of a function in files of one name, as several containers have.
using Function = std::vector<Candidate>;

std::string listed(std::string_view title, const std::vector<std::string>& lines) {
  std::string text(title);
  for (size_t index = 0; index < std::min(lines.size(), kMostNamesShown); ++index) text += "\n  " + lines[index];
  if (lines.size() > kMostNamesShown) text += fmt::format("\n  and {} more", lines.size() - kMostNamesShown);
  return text;
}

std::string lower_case(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

std::vector<Function> group_copies(const std::vector<Candidate>& candidates) {
  std::map<std::pair<std::string_view, std::string_view>, Function> groups;
  for (const Candidate& candidate : candidates)
    groups[{candidate.name.full, candidate.file_name()}].push_back(candidate);
  std::vector<Function> functions;
  functions.reserve(groups.size());
  for (auto& [key, function] : groups) functions.push_back(std::move(function));
  return functions;
}

// Of names for the same code, the one that callers write stays: "write", and not "__libc_write".
void drop_aliases(std::vector<Candidate>& candidates) {
  std::ranges::stable_sort(candidates, {}, [](const Candidate& candidate) {
    const std::string& name = candidate.name.plain;
    return std::tuple(!candidate.symbols.front()->is_exported, candidate.symbols.front()->is_obsolete,
                      name.find_first_not_of('_'), name.size());
  });
  std::set<std::pair<const SiteFile*, u64>> seen;
  std::erase_if(candidates, [&](const Candidate& candidate) {
    bool is_new = false;
    for (const CodeSymbol* symbol : candidate.symbols) is_new |= seen.emplace(candidate.file, symbol->address).second;
    return !is_new;
  });
}

class Search {
 public:
  Search(const FunctionRequest& request, SearchMemory& memory)
      : request_(request), query_(request.query), memory_(memory), shown_(for_pasting(query_.text())) {}

  // A name comes before a glob, as main.(*T).f and operator* have stars of their own.
  Result<std::vector<FunctionSites>> run() {
    std::vector<Candidate> named;
    for (SiteFile* file : request_.files) std::ranges::move(best_fits_in(*file), std::back_inserter(named));
    if (!named.empty()) return std::vector{PROF_TRY(choose(std::move(named)))};
    if (query_.has_wildcards()) {
      std::vector<Candidate> matches = glob_matches();
      if (!matches.empty()) return take_all(matches);
    }
    return explain_absence();
  }

 private:
  template <typename Test>
  std::vector<Candidate> candidates_in(SiteFile& file, Test test) {
    std::map<std::pair<Fit, std::string>, Candidate> found;
    for (const CodeSymbol& symbol : file.symbols()) {
      if (symbol.is_wrapper || !query_.may_fit(symbol.name)) continue;
      const FunctionName name(symbol.name, symbol.is_go);
      const std::optional<Fit> fit = test(name);
      if (!fit) continue;
      if (name.is_entry() || (name.role == FunctionName::Role::Part && name.symbol == query_.text())) {
        found.try_emplace({*fit, name.full}, Candidate{&file, name, {}, *fit}).first->second.symbols.push_back(&symbol);
      } else {
        pieces_.push_back({&file, name, {&symbol}, *fit});
      }
    }
    std::vector<Candidate> candidates;
    for (auto& [key, candidate] : found) {
      if (candidate.fit == found.begin()->first.first) candidates.push_back(std::move(candidate));
    }
    drop_aliases(candidates);
    return candidates;
  }

  std::vector<Candidate> best_fits_in(SiteFile& file) {
    return candidates_in(file, [&](const FunctionName& name) { return query_.fit(name); });
  }

  // Without a file, a glob means the functions of the programs, or else those that libraries export.
  std::vector<Candidate> glob_matches() {
    const bool has_file = !request_.file_name.empty();
    const auto test = [&](const FunctionName& name) {
      return query_.matches_as_glob(name) ? std::optional(Fit::Name) : std::nullopt;
    };
    std::vector<Candidate> matches;
    for (const bool of_programs : {true, false}) {
      for (SiteFile* file : request_.files) {
        if (file->is_program != of_programs) continue;
        for (Candidate& match : candidates_in(*file, test)) {
          if (has_file || match.is_public()) matches.push_back(std::move(match));
        }
      }
      if (!matches.empty() && !has_file) break;
    }
    return matches;
  }

  std::string spelling_of(const Candidate& candidate, bool with_file) const {
    const std::string_view name = candidate.name.is_entry() ? candidate.name.full : candidate.name.symbol;
    if (with_file) return for_pasting(fmt::format("{}@{}", name, candidate.file_name()));
    return for_pasting(request_.file_name.empty() ? std::string(name) : fmt::format("{}@{}", name, request_.file_name));
  }

  Result<FunctionSites> choose(std::vector<Candidate> all) {
    const int best = std::ranges::min(all, {}, &Candidate::rank).rank();
    // A program's function wins over that of a library, unless other programs have the library too.
    const auto is_beaten = [&](const Candidate& candidate) {
      std::set<int> covered;
      for (const Candidate& other : all) {
        if (other.rank() == best && other.file->is_program)
          covered.insert(other.file->users.begin(), other.file->users.end());
      }
      const SiteFile& file = *candidate.file;
      return candidate.rank() != best ||
             (!file.is_program && !covered.empty() && std::ranges::includes(covered, file.users));
    };
    std::vector<Candidate> winners;
    std::vector<std::string> others;
    for (const Candidate& candidate : all) {
      if (!is_beaten(candidate)) {
        winners.push_back(candidate);
      } else if (candidate.is_public()) {
        others.push_back(spelling_of(candidate, true));
      }
    }
    if (!winners.front().is_public()) PROF_TRY(refuse_if_inlined(true));
    const std::vector<Function> functions = group_copies(winners);
    if (functions.size() > 1) return ambiguous(functions);

    const Candidate& chosen = winners.front();
    const bool is_piece = chosen.name.symbol == query_.text() && chosen.name.symbol != chosen.name.stem;
    const bool is_precise = query_.has_parameters() || chosen.fit == Fit::Symbol;
    const std::string name = is_piece ? query_.text() : is_precise ? chosen.name.full : chosen.name.plain;
    Result<FunctionSites> sites = sites_of(functions.front(), name);
    if (!sites) return fail_in(fmt::format("cannot {} {}", verb(), for_pasting(name)), sites.error());
    if (!others.empty()) {
      note({fmt::format("{} is taken to mean {}", shown_, spelling_of(chosen, true)), listed("it also fits:", others)});
    }
    mention_sharing(chosen, name);
    mention_inlining(functions);
    return sites;
  }

  Failure ambiguous(const std::vector<Function>& functions) const {
    const bool spans_files = std::ranges::any_of(functions, [&](const Function& function) {
      return function.front().file_name() != functions.front().front().file_name();
    });
    std::vector<std::string> choices;
    choices.reserve(functions.size());
    for (const Function& function : functions) choices.push_back(spelling_of(function.front(), spans_files));
    return fail(fmt::format("{} fits {} functions", shown_, functions.size()), listed("choose from:", choices));
  }

  Result<std::vector<FunctionSites>> take_all(const std::vector<Candidate>& matches) {
    const std::vector<Function> functions = group_copies(matches);
    if (functions.size() > kMostGlobMatches) {
      return fail(
          fmt::format("{} matches {} functions, and the limit is {}", shown_, functions.size(), kMostGlobMatches),
          "narrow it; 'prof list FILE PATTERN' shows what a pattern matches");
    }
    std::map<std::string_view, int> uses;
    for (const Function& function : functions) {
      const FunctionName& name = function.front().name;
      for (const std::string_view spelling : std::set<std::string_view>{name.plain, name.full}) ++uses[spelling];
    }
    std::vector<FunctionSites> found;
    std::vector<Function> taken;
    std::vector<std::string> refusals;
    for (const Function& function : functions) {
      const Candidate& first = function.front();
      const std::string name = uses[first.name.plain] == 1  ? first.name.plain
                               : uses[first.name.full] == 1 ? first.name.full
                                                            : fmt::format("{}@{}", first.name.full, first.file_name());
      if (Result<FunctionSites> sites = sites_of(function, name)) {
        found.push_back(std::move(*sites));
        taken.push_back(function);
      } else {
        refusals.push_back(fmt::format("{}: {}", printable(name), sites.error().message));
      }
    }
    if (found.empty())
      return fail(fmt::format("cannot {} any function that {} matches", verb(), shown_), listed("they are:", refusals));
    if (!refusals.empty()) {
      note({fmt::format("cannot {} {} that {} matches", verb(), count_of(refusals.size(), "function"), shown_),
            listed("left out:", refusals)});
    }
    mention_inlining(taken);
    return found;
  }

  // Some bodies pass their calls on to another, where they would count again: a version for old programs, a destructor
  // that also frees, and a function that only jumps to its clone.
  bool passes_calls_on(SiteFile& file, const CodeSymbol& symbol, std::span<const u64> entries) {
    if (entries.size() == 1 || symbol.is_indirect) return false;
    const bool is_secondary = symbol.is_obsolete || (symbol.name.starts_with("_Z") && symbol.name.ends_with("D0Ev"));
    return is_secondary ? memory_.bodies.leads_to(file, symbol.address, entries)
                        : memory_.bodies.only_jumps_to(file, symbol.address, entries);
  }

  Result<FunctionSites> sites_of(const Function& function, std::string name) {
    FunctionSites sites{std::move(name)};
    for (const Candidate& copy : function) {
      std::vector<u64> entries;
      for (const CodeSymbol* symbol : copy.symbols)
        std::ranges::copy(PROF_TRY(BodyFinder::entries_of(*copy.file, *symbol)), std::back_inserter(entries));
      std::set<u64> kept(entries.begin(), entries.end());
      for (const CodeSymbol* symbol : copy.symbols) {
        if (kept.size() > 1 && passes_calls_on(*copy.file, *symbol, entries)) kept.erase(symbol->address);
      }
      for (const u64 address : kept)
        sites.bodies.push_back(PROF_TRY(memory_.bodies.body_at(*copy.file, address, request_.need)));
    }
    return sites;
  }

  const InlinedNames& inlined_in(SiteFile& file) {
    const auto [known, added] = memory_.inlined.try_emplace(&file);
    if (added) known->second = find_inlined_names(file, kMostDwarfForInlining);
    return known->second;
  }

  // A library's use of what it exports is its own affair.
  void mention_inlining(const std::vector<Function>& functions) {
    std::vector<std::string> names;
    for (const Function& function : functions) {
      const Candidate& candidate = function.front();
      if (!candidate.file->is_program && candidate.is_public()) continue;
      const InlinedNames& inlined = inlined_in(*candidate.file);
      const FunctionName& name = candidate.name;
      if (inlined.contains(std::string(name.stem)) || inlined.contains(name.plain))
        names.push_back(for_pasting(name.plain));
    }
    const std::string missed = "also inlined in places, and no probe sees those calls";
    if (names.size() == 1) note({fmt::format("{} is {}", names.front(), missed)});
    if (names.size() > 1) note({fmt::format("{} functions are {}", names.size(), missed), listed("they are:", names)});
  }

  // Compilers and linkers fold functions whose code is the same. Names for a library's own use are not worth a word.
  void mention_sharing(const Candidate& chosen, std::string_view name) {
    for (const CodeSymbol* symbol : chosen.symbols) {
      for (const CodeSymbol& alias : chosen.file->symbols_at(symbol->address)) {
        const FunctionName other(alias.name, alias.is_go);
        const std::string& plain = chosen.name.plain;
        if (other.plain.starts_with('_') || other.plain.find(plain) != std::string::npos ||
            plain.find(other.plain) != std::string::npos) {
          continue;
        }
        return note({fmt::format("{} is the same code as {}, so the calls of both are counted", for_pasting(name),
                                 for_pasting(other.full))});
      }
    }
  }

  Status refuse_if_inlined(bool only_in_programs) {
    const std::string remedy = fmt::format("{} a function that calls it, or build it without inlining", verb());
    const auto refusal = [&](std::string_view name, const SiteFile& file, const std::string& more = {}) {
      return fail(fmt::format("cannot {} {}: it is inlined wherever it is used in {}", verb(), for_pasting(name),
                              printable(base_name(file.path()))),
                  remedy + more);
    };
    for (const Candidate& piece : pieces_) {
      if (piece.name.role != FunctionName::Role::Part || (only_in_programs && !piece.file->is_program)) continue;
      return refusal(piece.name.plain, *piece.file,
                     fmt::format("\nthe part of it that is not inlined is {}", spelling_of(piece, false)));
    }
    for (SiteFile* file : request_.files) {
      if (!file->is_program && (only_in_programs || request_.file_name.empty())) continue;
      if (file->go_table_names(query_.text())) return refusal(query_.text(), *file);
      for (const auto& [symbol, places] : inlined_in(*file)) {
        if (!query_.may_fit(symbol)) continue;
        const FunctionName name(symbol, file->is_built_by_go());
        if (query_.fit(name)) return refusal(name.plain, *file);
      }
    }
    return {};
  }

  // Those with the same last word come first, then slips of the keyboard, then names that hold the word.
  std::vector<std::string> near_matches() const {
    const std::string wanted = lower_case(last_word_of(query_.text()));
    std::set<std::tuple<int, bool, size_t, std::string>> near;
    for (SiteFile* file : request_.files) {
      for (const CodeSymbol& symbol : file->symbols()) {
        if (wanted.empty() || (!file->is_program && !symbol.is_exported && request_.file_name.empty())) continue;
        const Candidate candidate{file, FunctionName(symbol.name, symbol.is_go)};
        if (!candidate.name.is_entry() || symbol.is_wrapper) continue;
        const std::string word = lower_case(last_word_of(candidate.name.plain));
        const bool holds_it = lower_case(candidate.name.plain).find(wanted) != std::string::npos;
        const int distance = word == wanted ? 0 : nearest_name(wanted, {&word, 1}) ? 1 : 2;
        if (distance == 2 && !holds_it) continue;
        const bool with_file = !file->is_program && request_.file_name.empty();
        const std::string spelling = spelling_of(candidate, with_file);
        near.emplace(with_file ? std::min(distance * 3, 4) : distance, with_file, spelling.size(), spelling);
      }
    }
    std::vector<std::string> names;
    for (const auto& entry : near) {
      if (names.size() < kMostNamesShown) names.push_back(std::get<std::string>(entry));
    }
    return names;
  }

  Failure explain_absence() {
    for (const Candidate& piece : pieces_) {
      if (piece.name.symbol != query_.text()) continue;
      return fail(fmt::format("{} is a piece of a function, and is never called", shown_),
                  fmt::format("give {}", for_pasting(piece.name.full)));
    }
    const std::vector<std::string> near = near_matches();
    std::vector<std::string> advice;
    if (!near.empty()) advice.push_back(listed("the nearest are:", near));
    if (Status inlined = refuse_if_inlined(false); !inlined) {
      advice.insert(advice.begin(), inlined.error().remedy);
      return fail(inlined.error().message, join(advice, "\n"));
    }
    for (SiteFile* file : request_.files) {
      if ((!file->is_program && request_.file_name.empty()) || advice.size() > 2) continue;
      const std::string name = printable(base_name(file->path()));
      if (!file->can_be_decoded()) {
        advice.push_back(fmt::format("{} is not for x86-64 or aarch64, so its functions cannot be probed", name));
      } else if (std::ranges::all_of(file->symbols(), &CodeSymbol::is_exported)) {
        advice.push_back(fmt::format("{} is stripped; with its debug symbols installed, it has more names", name));
      } else if (file->dwarf_file() == nullptr && near.empty()) {
        advice.push_back(fmt::format("it may have been inlined; {} has no debug data to tell", name));
      }
    }
    if (request_.file_name.empty())
      advice.emplace_back("for a function in a file that is loaded or run later, write NAME@/PATH");
    return fail(fmt::format("there is no function {} in {}", shown_, request_.place), join(advice, "\n"));
  }

  std::string_view verb() const { return request_.need == TargetFiles::Need::Entries ? "probe" : "time"; }
  void note(Notice notice) { memory_.notices.push_back(std::move(notice)); }

  const FunctionRequest& request_;
  const NameQuery& query_;
  SearchMemory& memory_;
  const std::string shown_;
  std::vector<Candidate> pieces_;  // that fit, but at which no call arrives
};

}  // namespace

Result<std::vector<FunctionSites>> search_functions(const FunctionRequest& request, SearchMemory& memory) {
  return Search(request, memory).run();
}

}  // namespace prof::sites
