// Turns the address of a function into the places where its calls begin and end.
#pragma once

#include "sites/code_trace.h"
#include "sites/target_files.h"

namespace prof::sites {

class BodyFinder {
 public:
  // `files` are those that imports may come from, and must outlive it.
  explicit BodyFinder(const std::vector<std::unique_ptr<SiteFile>>& files) : files_(files) {}

  // The addresses at which calls of the symbol arrive. In these two, an error's message says only why.
  static Result<std::vector<u64>> entries_of(SiteFile& file, const CodeSymbol& symbol);
  Result<FunctionBody> body_at(SiteFile& file, u64 address, TargetFiles::Need need);

  // Whether the function at `address` itself calls or jumps to one of `others`.
  bool leads_to(SiteFile& file, u64 address, std::span<const u64> others);
  bool only_jumps_to(SiteFile& file, u64 address, std::span<const u64> others);

 private:
  using Place = std::pair<SiteFile*, u64>;

  const CodeTrace& trace(Place place);
  std::vector<Place> places_of(SiteFile& file, const std::optional<Destination>& to);
  Status add_exits(Place start, FunctionBody& body);
  bool is_closed(Place place, int depth);
  bool is_harmless_import(const SiteFile& file, const std::optional<Destination>& to);
  bool bears_return_probe(Place place);

  const std::vector<std::unique_ptr<SiteFile>>& files_;
  std::map<Place, CodeTrace> traces_;
  std::map<Place, bool> closed_;
};

}  // namespace prof::sites
