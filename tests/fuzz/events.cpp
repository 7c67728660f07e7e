// The event syntax, on a server and on a hybrid CPU. Each line of an input is one -e; a tab starts its --filter.
#include "events/syntax.h"
#include "fuzz/fuzzing.h"
#include "unit/support/sysfs_fixture.h"

namespace prof {
namespace {

struct FixtureMachine {
  explicit FixtureMachine(bool hybrid) { hybrid ? files.add_hybrid_pmus() : files.add_server_pmus(); }

  SysfsFixture files;
  EventCatalog catalog{files.roots()};
};

std::vector<EventRequest> requests_in(std::string_view text) {
  std::vector<EventRequest> requests;
  text = text.substr(0, text.find('\0'));  // as no argument can hold one
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    const size_t tab = std::min(line.find('\t'), line.size());
    requests.push_back({std::string(line.substr(0, tab)), std::string(line.substr(std::min(tab + 1, line.size())))});
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return requests;
}

}  // namespace

void fuzz_one(Bytes input) {
  static FixtureMachine machines[] = {FixtureMachine(false), FixtureMachine(true)};
  const std::vector<EventRequest> requests = requests_in(as_text(input));
  for (FixtureMachine& machine : machines) {
    const auto specs = parse_events(requests, machine.catalog);
    if (!specs) {
      require(!specs.error().message.empty(), "a refusal says why");
      continue;
    }
    require(specs->size() >= requests.size() && specs->size() <= kEventLimit, "each -e gives events, within the limit");
    require(specs->empty() || !specs->front().in_group, "a member has a leader");
    for (const EventSpec& spec : *specs) require(!spec.name.empty(), "every event has a name");
  }
}

}  // namespace prof
