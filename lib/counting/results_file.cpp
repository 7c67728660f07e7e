#include "counting/results_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

namespace prof {

Result<ResultsFile> ResultsFile::open(std::string path, bool append) {
  const int flags = O_WRONLY | O_CREAT | (append ? O_APPEND : 0);
  Result<Fd> created = open_file(path, flags | O_EXCL, 0666);
  const bool is_new = created.has_value();
  Fd fd = is_new ? std::move(*created) : PROF_TRY(open_file(path, flags, 0666));
  return ResultsFile(std::move(path), std::move(fd), append, is_new);
}

ResultsFile::~ResultsFile() {
  if (fd_ && unused_) ::unlink(path_.c_str());
}

Status ResultsFile::begin() {
  unused_ = false;
  struct stat status {};
  if (append_ || (::fstat(fd(), &status) == 0 && !S_ISREG(status.st_mode)) || ::ftruncate(fd(), 0) == 0) return {};
  const int error = errno;
  return fail_errno(error, "cannot empty " + path_);
}

Status ResultsFile::close() {
  if (::close(fd_.release()) == 0) return {};
  const int error = errno;
  return fail_errno(error, "cannot write " + path_);
}

}  // namespace prof
