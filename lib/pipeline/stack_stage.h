// The stage of a sample lane that looks inside samples: it turns stack copies into call chains, and notes every
// address that will need a name.
#pragma once

#include "pipeline/copy_size.h"
#include "pipeline/tracker.h"

namespace prof {

// What the lanes' stages share.
class StackStages {
 public:
  struct Options {
    bool keep_copies = false;  // samples keep the kernel's layout
    bool note_places = true;   // the kernel's too, which unlike those in files can be named at any time
  };

  // `opened` are the events as the kernel writes their samples.
  StackStages(const EventTable& opened, Tracker& tracker, CopySize& copy_size, Options options);

  std::unique_ptr<RecordConsumer> make_stage(std::unique_ptr<RecordConsumer> next);

 private:
  class Stage;

  const EventTable& opened_;
  Tracker& tracker_;
  CopySize& copy_size_;
  const Options options_;
  std::vector<Attr> stored_attrs_;
};

}  // namespace prof
