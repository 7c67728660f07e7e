// prof list: the events that this machine offers, or that a program's files do.
#include <unistd.h>

#include <algorithm>

#include "events/listing.h"
#include "prof/command.h"
#include "prof/measurement_flags.h"
#include "prof/output.h"
#include "sites/site_listing.h"

namespace prof {
namespace {

class ListCommand : public Command {
 public:
  void declare(CommandLine& line) override {
    line.operands_among_flags("[hw|sw|cache|tool|pmu|tracepoint|form|FILE|uprobe|usdt|PATTERN]...");
    line.option("-p,--pid", "PIDS", "list the functions and static probes of these processes", append_ids(pids_));
    line.flag("-j,--json", "print a JSON array", json_);
    line.flag("--raw-dump", "print only the names, one to a line, for shell completion", names_only_);
    line.flag("--no-pager", "do not page, even on a terminal", output_.page, false);
    line.examples(R"(  prof list                  every event
  prof list hw cache         what the CPU can count
  prof list 'sched:*'        the scheduler's tracepoints
  prof list fault            the events with "fault" in their names
  prof list ./server parse   a program's functions with "parse" in their names
  prof list -p 4242 usdt     a process's static probes)");
  }

  Result<int> run(const Invocation& invocation) override {
    if (json_ && names_only_) return fail_usage("--json and --raw-dump are two formats", "choose one");
    const EventListing listing = PROF_TRY(list(invocation.operands));
    const auto print = json_ ? print_listing_json : names_only_ ? print_listing_names : print_listing;
    if (json_ || names_only_) output_.page = false;
    PROF_TRY(write_output(output_, [&](Sink& out) { print(listing, out); }));
    if (!names_only_) tell(listing.notices);
    return 0;
  }

 private:
  Result<EventListing> list(std::span<const std::string> operands) const {
    if (!pids_.empty() || std::ranges::any_of(operands, is_path_operand)) return list_sites(operands, pids_, Roots());
    EventCatalog catalog{Roots()};
    EventListing listing = PROF_TRY(list_events(operands, catalog, *make_running_kernel()));
    if (listing.events.empty() && !operands.empty() && ::access(operands.front().c_str(), X_OK) == 0) {
      listing.notices.push_back({fmt::format("to list the functions of the file, write ./{}", operands.front())});
    }
    return listing;
  }

  std::vector<int> pids_;
  OutputOptions output_;
  bool json_ = false;
  bool names_only_ = false;
};

}  // namespace

std::unique_ptr<Command> make_list_command() { return std::make_unique<ListCommand>(); }

}  // namespace prof
