// The file of one interval. It grows every few seconds, and can be read at any moment.
//
// Such small blocks compress badly, so at the end the whole is written again and takes the name. That also makes good a
// write that failed earlier. An interval too large to hold in memory has large blocks, and is finished as it is.
#pragma once

#include "perfdata/writer.h"

namespace prof {

class GrowingFile {
 public:
  GrowingFile(std::string dir, const std::string& name, const Metadata& metadata, int compression_level);

  // They are on the disk when it returns, unless the file has failed. `changed` is null if the metadata has not.
  void add(Bytes side_band, Bytes samples, std::span<const Attachment> names, const Metadata* changed);
  // Gives the file's size.
  Result<u64> finish(std::span<const Attachment> names, const Metadata& metadata);

  const std::string& path() const { return path_; }
  // Of what has the name; 0 if nothing does.
  u64 size() const { return writer_ ? writer_->size() : 0; }

 private:
  Result<OutputFile> create_hidden() const;
  Status take_name(const OutputFile& output) const;
  Status begin(const Metadata& metadata);
  Status append(Bytes side_band, Bytes samples, std::span<const Attachment> names, const Metadata* changed);
  Result<u64> write_again(std::span<const Attachment> names, const Metadata& metadata) const;

  const std::string dir_;
  const std::string path_;
  const std::string hidden_path_;
  const int level_;
  std::optional<OutputFile> output_;
  std::unique_ptr<Writer> writer_;
  Status status_;

  bool holds_all_ = true;
  Buffer side_band_;
  Buffer samples_;
};

}  // namespace prof
