// prof list: the events that this machine offers.
#include "events/listing.h"
#include "prof/command.h"
#include "prof/output.h"

namespace prof {
namespace {

class ListCommand : public Command {
 public:
  void declare(CommandLine& line) override {
    line.operands_among_flags("[hw|sw|cache|tool|pmu|tracepoint|form|PATTERN]...");
    line.flag("-j,--json", "print a JSON array", json_);
    line.flag("--raw-dump", "print only the names, one to a line, for shell completion", names_only_);
    line.flag("--no-pager", "do not page, even on a terminal", output_.page, false);
    line.examples(R"(  prof list                  every event
  prof list hw cache         what the CPU can count
  prof list 'sched:*'        the scheduler's tracepoints
  prof list fault            the events with "fault" in their names)");
  }

  Result<int> run(const Invocation& invocation) override {
    if (json_ && names_only_) return fail_usage("--json and --raw-dump are two formats", "choose one");
    EventCatalog catalog{Roots()};
    const EventListing listing = PROF_TRY(list_events(invocation.operands, catalog, *make_running_kernel()));
    const auto print = json_ ? print_listing_json : names_only_ ? print_listing_names : print_listing;
    if (json_ || names_only_) output_.page = false;
    PROF_TRY(write_output(output_, [&](Sink& out) { print(listing, out); }));
    if (!names_only_) tell(listing.notices);
    return 0;
  }

 private:
  OutputOptions output_;
  bool json_ = false;
  bool names_only_ = false;
};

}  // namespace

std::unique_ptr<Command> make_list_command() { return std::make_unique<ListCommand>(); }

}  // namespace prof
