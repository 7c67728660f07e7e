#include "sites/site_listing.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/text.h"
#include "events/target.h"
#include "sites/file_set.h"
#include "sites/function_name.h"
#include "sites/static_probes.h"

namespace prof {
namespace {

class SiteFilter {
 public:
  void add(const std::string& word) {
    if (word == "uprobe") {
      functions_ = true;
    } else if (word == "usdt" || word == "sdt") {
      static_probes_ = true;
    } else {
      globs_.push_back(word.find_first_of("*?[") == std::string::npos ? "*" + word + "*" : word);
    }
  }
  bool wants_functions() const { return functions_ || !static_probes_; }
  bool wants_static_probes() const { return static_probes_ || !functions_; }
  bool passes(const std::string& name) const {
    const auto matches = [&](const std::string& glob) {
      return ::fnmatch(glob.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
    };
    return globs_.empty() || std::ranges::any_of(globs_, matches);
  }

 private:
  bool functions_ = false;
  bool static_probes_ = false;
  std::vector<std::string> globs_;
};

// An overloaded name, or one that -e would cut at a comma or a brace, goes by its symbol.
void list_functions(sites::SiteFile& file, std::string_view file_name, const SiteFilter& filter,
                    std::vector<ListedEvent>& events) {
  std::map<std::string, std::map<std::string, std::string_view>> by_name;  // a symbol, by plain and full name
  for (const sites::CodeSymbol& symbol : file.symbols()) {
    const sites::FunctionName name(symbol.name, symbol.is_go);
    if (name.is_entry() && !symbol.is_wrapper) by_name[name.plain].emplace(name.full, name.stem);
  }
  for (const auto& [plain, overloads] : by_name) {
    for (const auto& [full, symbol] : overloads) {
      if (!filter.passes(plain)) continue;
      const bool is_enough = overloads.size() == 1 && plain.find_first_of(", {}") == std::string::npos;
      ListedEvent event{EventKind::Function, fmt::format("uprobe:{}@{}", is_enough ? plain : symbol, file_name)};
      if (!is_enough && full != symbol) event.other_name = fmt::format("uprobe:{}@{}", full, file_name);
      events.push_back(std::move(event));
    }
  }
}

}  // namespace

bool is_path_operand(const std::string& operand) {
  struct stat status {};
  return operand.starts_with('/') || operand.starts_with("./") || operand.starts_with("../") ||
         (operand.find('/') != std::string::npos && ::stat(operand.c_str(), &status) == 0 && S_ISREG(status.st_mode));
}

Result<EventListing> list_sites(std::span<const std::string> operands, std::span<const int> pids, const Roots& roots) {
  EventListing listing;
  sites::FileSet set(roots);
  if (!pids.empty()) {
    const TargetRequest request{.pids = {pids.begin(), pids.end()}, .inherit = false};
    const Target target = PROF_TRY(resolve_target(request, std::nullopt, roots));
    for (const int pid : target.processes) {
      const Status added = set.add_process(pid);
      if (!added && set.files().empty()) return fail(added.error().message, "run prof as root");
      if (!added) listing.notices.push_back({added.error().message});
    }
  }
  SiteFilter filter;
  std::vector<sites::SiteFile*> files;
  for (const std::string& operand : operands) {
    if (is_path_operand(operand)) {
      std::ranges::copy(PROF_TRY(set.select(operand)), std::back_inserter(files));
    } else {
      filter.add(operand);
    }
  }
  if (files.empty()) files = PROF_TRY(set.select(""));

  // A process's files go by their base names, which mean the same inside and outside its container.
  const auto name_of = [&](const sites::SiteFile& file) {
    return file.users.empty() ? std::string_view(file.path()) : base_name(file.path());
  };
  for (sites::SiteFile* file : files) {
    if (!filter.wants_functions()) break;
    list_functions(*file, name_of(*file), filter, listing.events);
    if (!file->can_be_decoded()) {
      listing.notices.push_back({fmt::format("{} is not for x86-64 or aarch64", printable(file->path()))});
    } else if (file->is_program && std::ranges::all_of(file->symbols(), &sites::CodeSymbol::is_exported)) {
      listing.notices.push_back(
          {fmt::format("{} is stripped, so only what it exports is listed", printable(file->path())),
           "install its debug symbols"});
    }
  }
  for (const sites::SiteFile* file : files) {
    if (!filter.wants_static_probes()) break;
    for (const StaticProbe& probe : sites::read_static_probes(*file)) {
      const std::string name = probe.provider + ":" + probe.name;
      if (filter.passes(name) || filter.passes(probe.name))
        listing.events.push_back({EventKind::StaticProbe, fmt::format("usdt:{}@{}", name, name_of(*file))});
    }
  }
  if (listing.events.empty()) listing.notices.push_back({"no function or static probe matches"});
  return listing;
}

}  // namespace prof
