#include "annotate/sampled_functions.h"

#include <algorithm>

#include "base/text.h"
#include "profile/function_names.h"
#include "profile/thread_states.h"
#include "symbols/demangle.h"

namespace prof {
namespace {

std::vector<std::string> spellings_with_origin(const Profile& profile, const FunctionNames& names, FunctionId id) {
  std::vector<std::string> spellings = names.spellings(id);
  if (profile.functions[id].source) return spellings;
  const std::string& symbol = profile.functions[id].symbol;
  size_t end = std::string::npos;
  for (const char* suffix : {".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".__uniq."}) {
    end = std::min(end, symbol.find(suffix));
  }
  if (end != std::string::npos) {
    const std::string origin = symbol.substr(0, end);
    spellings.insert(spellings.end(), {origin, demangle(origin), demangle(origin, Parameters::Omit)});
  }
  return spellings;
}

// By function.
Result<std::vector<bool>> mark_holders_of(const Profile& profile, std::string_view name) {
  std::vector<bool> sampled(profile.locations.size());
  for (const Profile::Entry& entry : profile.entries) sampled[profile.locations_of(entry.stack).front()] = true;
  const FunctionNames names(profile);
  std::vector<std::optional<bool>> matches(profile.functions.size());
  std::vector<bool> holders(profile.functions.size());
  std::vector<std::string> others;
  for (LocationId id = 0; id < sampled.size(); ++id) {
    if (!sampled[id]) continue;
    for (const Profile::Frame& frame : profile.frames_of(id)) {
      std::optional<bool>& match = matches[frame.function];
      if (!match) {
        const std::vector<std::string> spellings = spellings_with_origin(profile, names, frame.function);
        match = std::ranges::find(spellings, name) != spellings.end();
        others.push_back(names.of(frame.function).shown);
      }
      if (*match) holders[profile.function_at(id)] = true;
    }
  }
  if (std::find(holders.begin(), holders.end(), true) != holders.end()) return holders;
  std::ranges::sort(others);
  const std::optional<std::string> near = nearest_name(name, others);
  return fail(fmt::format("no sample fell in a function called '{}'", name),
              near ? fmt::format("did you mean '{}'?", *near)
                   : "'prof report -g none' lists those that have samples of their own");
}

}  // namespace

Result<std::vector<std::vector<SampledFunction>>> find_sampled_functions(const Profile& profile,
                                                                         std::string_view name) {
  std::vector<bool> wanted(profile.functions.size(), true);
  if (!name.empty()) wanted = PROF_TRY(mark_holders_of(profile, name));
  const auto is_hotter = [&](const SampledFunction& a, const SampledFunction& b) {
    const auto identity = [&](FunctionId id) {
      const Profile::Function& function = profile.functions[id];
      const Image& image = profile.images[function.image].image;
      return std::tie(function.symbol, image.path, image.build_id, image.pid, function.start);
    };
    return a.weight.period != b.weight.period ? a.weight.period > b.weight.period
                                              : identity(a.function) < identity(b.function);
  };
  std::vector<std::vector<SampledFunction>> by_event(profile.events.size());
  for (u32 event = 0; event < by_event.size(); ++event) {
    std::vector<Weight> weights(profile.functions.size());
    for (const Profile::Entry& entry : profile.entries) {
      if (entry.event != event || is_state_mark(profile, profile.locations_of(entry.stack).front())) continue;
      weights[profile.function_at(profile.locations_of(entry.stack).front())] += entry.weight;
    }
    for (FunctionId id = 0; id < weights.size(); ++id) {
      if (wanted[id] && weights[id].samples != 0) by_event[event].push_back({id, weights[id]});
    }
    std::ranges::sort(by_event[event], is_hotter);
  }
  return by_event;
}

}  // namespace prof
