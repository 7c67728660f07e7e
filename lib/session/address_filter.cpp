#include "session/address_filter.h"

#include <algorithm>
#include <array>
#include <climits>
#include <set>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "elf/elf_file.h"

namespace prof {
namespace {

constexpr const char* kFilterForm =
    "write 'filter|stop START [/ SIZE|END] [@ FILE]', as in 'filter main @ /bin/prog' or 'stop 0x1130/0x20 @ ./prog'";

// A number, a function, or "*".
struct FilterPoint {
  std::string name;
  std::optional<u64> occurrence;  // #N, from 1
};

struct TypedFilter {
  std::string action;
  FilterPoint start;
  std::optional<FilterPoint> end;
  std::string file;
};

struct CodeRange {
  u64 start = 0;
  u64 size = 0;
  bool operator<(const CodeRange& other) const { return start < other.start; }
};

class FilterParser {
 public:
  explicit FilterParser(std::string_view text) : rest_(text) {}

  Result<std::vector<TypedFilter>> parse() {
    std::vector<TypedFilter> filters;
    do {
      filters.push_back(PROF_TRY(one()));
      take(',');
    } while (!trim(rest_).empty());
    return filters;
  }

 private:
  bool take(char mark) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  Result<std::string> word(std::string_view what, std::string_view enders = " \t\n,/@#") {
    rest_ = trim(rest_);
    const std::string_view found = rest_.substr(0, rest_.find_first_of(enders));
    if (found.empty()) return fail_usage(fmt::format("it lacks {}", what), kFilterForm);
    rest_.remove_prefix(found.size());
    return std::string(found);
  }

  Result<FilterPoint> point() {
    FilterPoint found{PROF_TRY(word("an address or a function"))};
    if (take('#')) found.occurrence = PROF_TRY(parse_count(PROF_TRY(word("a number after #")), 1, INT_MAX));
    return found;
  }

  Result<TypedFilter> one() {
    TypedFilter filter{PROF_TRY(word("an action"))};
    if (filter.action == "tracestop") filter.action = "stop";
    if (filter.action != "filter" && filter.action != "stop")
      return fail_usage(fmt::format("Intel PT has no action '{}'", filter.action), kFilterForm);
    filter.start = PROF_TRY(point());
    if (take('/')) filter.end = PROF_TRY(point());
    if (take('@')) filter.file = PROF_TRY(word("a file after @", " \t\n,"));
    return filter;
  }

  std::string_view rest_;
};

// By offset in the file.
std::set<CodeRange> functions_in_file(const ElfFile& file, std::string_view name) {
  std::set<CodeRange> found;
  for (const u32 type : {SHT_SYMTAB, SHT_DYNSYM}) {
    const ElfFile::Section* section = file.section_of_type(type);
    Elf_Data* const entries = file.data(section);
    if (entries == nullptr) continue;
    const StringTable names(file.bytes(file.linked(*section)));
    GElf_Sym symbol{};
    for (int index = 0; gelf_getsym(entries, index, &symbol) != nullptr; ++index) {
      if (symbol.st_shndx == SHN_UNDEF || names.at(symbol.st_name) != name) continue;
      for (const GElf_Phdr& segment : file.segments()) {
        const u64 within = symbol.st_value - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) && within < segment.p_filesz)
          found.insert({segment.p_offset + within, symbol.st_size});
      }
    }
  }
  return found;
}

// Each reaches to the next symbol. Hidden addresses read as 0, and give none.
Result<std::set<CodeRange>> functions_in_kernel(const Roots& roots, std::string_view name) {
  const std::string listing = PROF_TRY(read_file(roots.proc + "/kallsyms"));
  std::vector<u64> all;
  std::vector<u64> named;
  for (const std::string_view line : split(listing, '\n')) {
    const std::vector<std::string_view> words = split_words(line);
    const u64 address = words.size() < 3 ? 0 : parse_u64(words[0], 16).value_or(0);
    if (address == 0) continue;
    all.push_back(address);
    if (words[2] == name && words[1].find_first_of("tTwW") == 0) named.push_back(address);
  }
  std::ranges::sort(all);
  std::set<CodeRange> found;
  for (const u64 address : named) {
    const auto next = std::ranges::upper_bound(all, address);
    found.insert({address, next == all.end() ? 0 : *next - address});
  }
  return found;
}

// A file, or with none the kernel.
class FilteredCode {
 public:
  FilteredCode(const ElfFile* file, std::string name, const Roots& roots)
      : file_(file), name_(std::move(name)), roots_(roots) {}

  Result<CodeRange> range_of(const TypedFilter& filter) const {
    CodeRange range = PROF_TRY(find(filter.start));
    if (filter.end && parse_u64(filter.end->name, 0)) {
      range.size = *parse_u64(filter.end->name, 0);
    } else if (filter.end) {
      const CodeRange last = PROF_TRY(find(*filter.end));
      if (last.start < range.start)
        return fail_usage(fmt::format("'{}' comes before '{}' in {}", filter.end->name, filter.start.name, name_));
      range.size = last.start + last.size - range.start;
    }
    if (range.size == 0)
      return fail_usage(fmt::format("the range at '{}' has no size", filter.start.name), "give one: START / SIZE");
    return range;
  }

 private:
  Result<CodeRange> find(const FilterPoint& point) const {
    if (const auto number = parse_u64(point.name, 0)) return CodeRange{*number, 0};
    if (point.name == "*" && file_ != nullptr) {
      u64 end = 0;
      for (const GElf_Phdr& segment : file_->segments()) end = std::max<u64>(end, segment.p_offset + segment.p_filesz);
      return CodeRange{0, end};
    }
    const std::set<CodeRange> found =
        file_ != nullptr ? functions_in_file(*file_, point.name) : PROF_TRY(functions_in_kernel(roots_, point.name));
    if (found.empty()) {
      return fail_usage(fmt::format("{} has no function '{}'", name_, point.name),
                        file_ != nullptr ? "give its name as nm shows it, mangled, or its offset and size in the file"
                                         : "for a program's function, add @ FILE; the kernel's addresses need root");
    }
    if (point.occurrence ? *point.occurrence > found.size() : found.size() > 1) {
      return fail_usage(fmt::format("{} has {} named '{}'", name_, count_of(found.size(), "function"), point.name),
                        fmt::format("choose one, by address, from '{0} #1' to '{0} #{1}'", point.name, found.size()));
    }
    return *std::next(found.begin(), static_cast<long>(point.occurrence.value_or(1) - 1));
  }

  const ElfFile* file_;
  std::string name_;
  const Roots& roots_;
};

Result<std::string> resolve_one(const TypedFilter& filter, const FilterRules& rules, const Roots& roots) {
  if (filter.file.empty()) {
    if (!rules.traces_kernel) {
      return fail_usage("a range without a file is in the kernel, which is not being traced",
                        "add @ FILE, or trace the kernel with intel_pt//k");
    }
    const CodeRange range = PROF_TRY(FilteredCode(nullptr, "the kernel", roots).range_of(filter));
    return fmt::format("{} {:#x}/{:#x}", filter.action, range.start, range.size);
  }
  if (!rules.of_tasks)
    return fail_usage("the kernel cannot filter a whole CPU's trace by a file",
                      "trace a command, or a process with -p");
  std::array<char, PATH_MAX> resolved{};
  if (::realpath(filter.file.c_str(), resolved.data()) == nullptr) {
    const int error = errno;
    return fail_errno(error, "cannot open " + filter.file);
  }
  const std::string path = resolved.data();
  if (path.find_first_of(" ,\n") != std::string::npos)
    return fail_usage(fmt::format("the kernel cannot take a path with a space or a comma, as '{}' has", path));
  const Result<ElfFile> file = ElfFile::from_descriptor(PROF_TRY(open_file(path, O_RDONLY | O_NONBLOCK)));
  if (!file) return fail_in(path, file.error());
  const CodeRange range = PROF_TRY(FilteredCode(&*file, path, roots).range_of(filter));
  return fmt::format("{} {:#x}/{:#x}@{}", filter.action, range.start, range.size, path);
}

Result<std::string> resolve_all(std::string_view text, const FilterRules& rules, const Roots& roots) {
  const std::vector<TypedFilter> filters = PROF_TRY(FilterParser(text).parse());
  if (filters.size() > rules.most_ranges) {
    return fail_usage(
        fmt::format("it has {}, and this processor takes {}", count_of(filters.size(), "range"), rules.most_ranges),
        "one range can cover several functions: 'filter first / last @ FILE'");
  }
  std::vector<std::string> resolved;
  resolved.reserve(filters.size());
  for (const TypedFilter& filter : filters) resolved.push_back(PROF_TRY(resolve_one(filter, rules, roots)));
  return join(resolved, ",");
}

}  // namespace

Result<std::string> resolve_address_filter(std::string_view text, const FilterRules& rules, const Roots& roots) {
  Result<std::string> resolved = resolve_all(text, rules, roots);
  return resolved ? resolved : fail_in(fmt::format("--filter '{}'", text), resolved.error());
}

}  // namespace prof
