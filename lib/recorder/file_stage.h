// The last stage of a lane that records to a file: it gathers records, compresses them and writes them.
#pragma once

#include "perfdata/writer.h"
#include "pipeline/consumer.h"

namespace prof {

class FileStage : public RecordConsumer {
 public:
  explicit FileStage(Writer& writer) : writer_(writer), encoder_(writer.make_encoder()) {}

  Status consume(Bytes records) override;
  Status flush() override;

 private:
  Status write(Bytes records);

  Writer& writer_;
  BlockEncoder encoder_;
  Buffer pending_;
  Buffer blocks_;
};

}  // namespace prof
