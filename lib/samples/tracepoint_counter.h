// Counts samples as SampleCounter does, and tells a tracepoint's apart by the fields that LoadOptions chooses.
//
// A payload is formatted only when the bytes of those fields are new, so a common value costs one hash.
#pragma once

#include "samples/reading_context.h"
#include "samples/sample_counter.h"
#include "samples/tracepoint_text.h"

namespace prof {

// Those whose samples have payloads that the recording can decode.
std::vector<TracepointFields> tracepoints_of(const Recording& recording);
// Whether every event that takes samples is one of them.
bool has_only_tracepoints(const Recording& recording);

// Names addresses in the payload that `reader` is at. Both must outlive the resolver.
TracepointText::FunctionResolver kernel_function_resolver(const ReadingContext& context, SampleReader& reader);

class TracepointCounter : public SampleCounter {
 public:
  TracepointCounter(const Pass& pass, const ReadingContext& context);

 private:
  struct Wanted {
    std::vector<std::string> fields;  // as the detail names them
    bool whole = false;
  };

  void weigh(Record record) override;
  u32 find_detail(const Wanted& wanted);

  std::optional<TracepointText> text_;
  std::vector<Wanted> wanted_;  // by event
  std::string bytes_;
  absl::flat_hash_map<Hash128, u32, Hash128::Hasher> recent_details_;  // by the hash of `bytes_`
};

}  // namespace prof
