// The one way from a recording's samples to a named Profile. Whatever a caller weighs them by, the Profile has the
// recording's losses, notices and damage, the names of its generated code, and stacks that say whether they are cut.
#pragma once

#include <deque>

#include "samples/reading_context.h"
#include "samples/sample_visitor.h"

namespace prof {

class Scan {
 public:
  // Each has its own table of entries, so more would cost memory and gain little.
  static constexpr size_t kMostThreads = 16;

  // `context` must outlive it.
  Scan(ReadingContext& context, LoadOptions options) : context_(context), options_(std::move(options)) {}
  Scan(const Scan&) = delete;
  Scan& operator=(const Scan&) = delete;

  // Has `count` fill a Profile that starts with the recording's events and no entries, and then names it. When
  // generated code turns out to have been replaced, `count` is called once more, and must start from nothing.
  Status run(const std::function<Status()>& count);

  // For `count`: replaces `visitors` with one for each thread, each made from the Pass and `arguments`, gives them
  // every record, and adds their entries. A single visitor gets the records in the file's order.
  template <typename Visitor, typename... Arguments>
  Status read(std::deque<Visitor>& visitors, size_t most_threads, Arguments&... arguments) {
    visitors.clear();
    std::vector<SampleVisitor*> made(threads(most_threads));
    for (SampleVisitor*& visitor : made) visitor = &visitors.emplace_back(pass(), arguments...);
    return read_with(made);
  }
  // For `count`: leaves out the events that only track processes or hold a trace, and renumbers the rest.
  void drop_idle_events();

  // These two are valid from the last call to `count` on.
  ProfileTables& tables() { return *tables_; }
  Pass pass() { return {context_.source(options_.own_frames), options_, tables()}; }

  const ReadingContext& context() const { return context_; }
  const Recording& recording() const { return context_.recording(); }
  const LoadOptions& options() const { return options_; }

  Profile profile;

 private:
  Status start();
  Status check_fields() const;
  size_t threads(size_t most) const;
  Status read_with(std::span<SampleVisitor* const> visitors);

  ReadingContext& context_;
  const LoadOptions options_;
  std::unique_ptr<ProfileTables> tables_;
};

}  // namespace prof
