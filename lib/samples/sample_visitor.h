// One thread's share of a pass over samples. A kind of profile derives from it, and says only what a sample weighs.
#pragma once

#include "samples/load_options.h"
#include "samples/sample_reader.h"

namespace prof {

// What the visitors of one pass share.
struct Pass {
  SampleSource source;
  const LoadOptions& options;
  ProfileTables& tables;
};

class SampleVisitor {
 public:
  explicit SampleVisitor(const Pass& pass) : pass_(pass), reader_(pass.source, &pass.tables) {}
  SampleVisitor(const SampleVisitor&) = delete;
  SampleVisitor& operator=(const SampleVisitor&) = delete;
  virtual ~SampleVisitor() = default;

  void add(const Batch& batch) {
    for (const Record record : Records(batch.records)) {
      if (record.type() != PERF_RECORD_SAMPLE) {
        add_other(record);
      } else if (!read(record, batch)) {
        ++malformed_;
      } else if (takes_all_ || is_within(pass_.options, sample_)) {
        weigh(record);
      }
    }
    end_batch(batch);
  }
  u64 malformed() const { return malformed_; }

  // After the last batch. Gives the number of entries that it has for the Profile.
  virtual size_t finish() = 0;
  virtual void move_entries_to(std::span<Profile::Entry> entries) = 0;

 protected:
  // The reader has just read `record`.
  virtual void weigh(Record record) = 0;
  virtual void add_other(Record /*record*/) {}
  virtual void end_batch(const Batch& /*batch*/) {}

  bool read(Record record, const Batch& batch) {
    if (!reader_.read(record, batch.position_of(record))) return false;
    if (!pass_.options.keep_callers) reader_.drop_chain();
    return true;
  }

  const Pass pass_;
  SampleReader reader_;
  const Sample& sample_ = reader_.sample();
  bool takes_all_ = false;  // even those outside the chosen times and CPUs
  u64 malformed_ = 0;
};

}  // namespace prof
