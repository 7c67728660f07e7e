// Files that are written under a hidden name, and take their own only when they are ready.
#pragma once

#include <optional>
#include <string>

#include "base/fd.h"

namespace prof {

// "DIRECTORY/.NAME.`suffix`". Whatever watches the directory for files does not pick it up.
std::string hidden_name_beside(const std::string& path, std::string_view suffix);
// Whether `path` leads to the open file.
bool names_file(const std::string& path, int fd);
// /dev/stdout and its like are links that must be written through, never renamed.
bool names_a_descriptor(std::string_view path);

// The errors here have an errno, and callers word them.
class StagedFile {
 public:
  // A new one in the directory of `path`, with mode 0600.
  static Result<StagedFile> beside(const std::string& path);
  StagedFile(StagedFile&& other) noexcept;
  StagedFile& operator=(StagedFile&& other) noexcept;
  // Removes a file that still has its hidden name.
  ~StagedFile();

  int fd() const { return fd_.get(); }
  // Empty once it has been renamed or kept.
  const std::string& hidden_name() const { return hidden_name_; }

  // Replaces whatever has the name.
  Status rename_to(const std::string& path);
  // Leaves it under its hidden name, and gives that.
  std::string keep() { return std::exchange(hidden_name_, {}); }

 private:
  StagedFile(Fd fd, std::string hidden_name) : fd_(std::move(fd)), hidden_name_(std::move(hidden_name)) {}

  Fd fd_;
  std::string hidden_name_;
};

// Makes `to` a copy of `from`. The room is taken first, so a full disk leaves `to` as it was.
Status copy_content(int from, int to);

// A page, an export or any other result. The file at the path keeps its content until commit(), and its mode, owner
// and links after that. A FIFO or a device is written directly.
class ResultFile {
 public:
  static Result<ResultFile> create(const std::string& path);

  int fd() const;
  // What a signal handler has to remove; empty if nothing.
  std::string hidden_name() const { return staged_ ? staged_->hidden_name() : std::string(); }
  Status commit();

 private:
  explicit ResultFile(std::string path) : path_(std::move(path)) {}
  Status put_in_place();

  std::string path_;
  Fd existing_;
  std::optional<StagedFile> staged_;
  Fd in_memory_;  // in its place, where the directory takes no new file
};

}  // namespace prof
