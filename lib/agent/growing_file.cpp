#include "agent/growing_file.h"

#include <unistd.h>

#include "base/file.h"

namespace prof {
namespace {

// A minute of some twenty busy CPUs.
constexpr size_t kMostHeldOfInterval = size_t{8} << 20;
constexpr int kFinishedFileLevel = 5;

}  // namespace

GrowingFile::GrowingFile(std::string dir, const std::string& name, const Metadata& metadata, int compression_level)
    : dir_(std::move(dir)), path_(dir_ + "/" + name), hidden_path_(dir_ + "/.interval.new"), level_(compression_level) {
  status_ = begin(metadata);
  if (!status_) ::unlink(hidden_path_.c_str());
}

// Always under one name, so that kills leave no litter.
Result<OutputFile> GrowingFile::create_hidden() const {
  ::unlink(hidden_path_.c_str());
  Result<Fd> file = open_file(hidden_path_, O_RDWR | O_CREAT | O_EXCL, 0600);
  if (!file) return fail_errno(file.error().errno_value, "cannot write " + path_);
  return OutputFile::adopt(std::move(*file), path_);
}

// In this order, a power cut leaves no name without a recording behind it.
Status GrowingFile::take_name(const OutputFile& output) const {
  PROF_TRY(output.sync());
  if (::rename(hidden_path_.c_str(), path_.c_str()) != 0) {
    const int error = errno;
    return fail_errno(error, "cannot write " + path_);
  }
  if (const Result<Fd> folder = open_file(dir_, O_RDONLY | O_DIRECTORY)) ::fsync(folder->get());
  return {};
}

Status GrowingFile::begin(const Metadata& metadata) {
  const OutputFile& output = output_.emplace(PROF_TRY(create_hidden()));
  std::unique_ptr<Writer> writer = PROF_TRY(Writer::start(output, metadata, level_));
  PROF_TRY(take_name(output));
  writer_ = std::move(writer);
  return {};
}

void GrowingFile::add(Bytes side_band, Bytes samples, std::span<const Attachment> names, const Metadata* changed) {
  holds_all_ &= side_band_.size() + samples_.size() + side_band.size() + samples.size() <= kMostHeldOfInterval;
  if (holds_all_) {
    Encoder(side_band_).bytes(side_band);
    Encoder(samples_).bytes(samples);
  } else {
    side_band_ = Buffer();
    samples_ = Buffer();
  }
  if (status_ && (!side_band.empty() || !samples.empty() || !names.empty() || changed != nullptr))
    status_ = append(side_band, samples, names, changed);
}

// The samples go last, so that none is without its names.
Status GrowingFile::append(Bytes side_band, Bytes samples, std::span<const Attachment> names, const Metadata* changed) {
  if (changed != nullptr) PROF_TRY(writer_->update_metadata(*changed));
  if (!names.empty()) PROF_TRY(writer_->attach(names));
  if (!side_band.empty()) PROF_TRY(writer_->write_records(side_band));
  if (!samples.empty()) PROF_TRY(writer_->write_records(samples));
  return output_->sync();
}

Result<u64> GrowingFile::write_again(std::span<const Attachment> names, const Metadata& metadata) const {
  const OutputFile output = PROF_TRY(create_hidden());
  const auto writer = PROF_TRY(Writer::start(output, metadata, level_ == 0 ? 0 : std::max(level_, kFinishedFileLevel)));
  PROF_TRY(writer->write_records(side_band_));
  PROF_TRY(writer->write_records(samples_));
  PROF_TRY(writer->attach(names));
  PROF_TRY(writer->finish(metadata));
  PROF_TRY(take_name(output));
  return writer->size();
}

Result<u64> GrowingFile::finish(std::span<const Attachment> names, const Metadata& metadata) {
  if (holds_all_) {
    if (Result<u64> size = write_again(names, metadata)) return size;
    ::unlink(hidden_path_.c_str());
  }
  PROF_TRY(Status(status_));
  PROF_TRY(writer_->attach(names));
  PROF_TRY(writer_->finish(metadata));
  PROF_TRY(output_->sync());
  if (::access(path_.c_str(), F_OK) != 0) return fail(path_ + " was removed, and cannot be written again");
  return writer_->size();
}

}  // namespace prof
