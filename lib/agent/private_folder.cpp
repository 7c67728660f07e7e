#include "agent/private_folder.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <tuple>

#include "base/file.h"
#include "base/staged_file.h"
#include "base/text.h"

namespace prof {
namespace {

constexpr const char* kFolderLockName = ".agent.lock";
constexpr const char* kOwnFolderRemedy = "give --dir a folder of its own, such as /var/lib/prof-agent";
constexpr int kMostLinksToFolder = 40;

// Goes one name at a time, making what is missing, so that it sees who made each symbolic link on the way.
Result<Fd> walk_to_folder(const std::string& whole, std::string_view path, int from, int& links) {
  Fd at = PROF_TRY(open_file(path.starts_with('/') ? "/" : ".", O_PATH | O_DIRECTORY, 0, from));
  for (const std::string_view piece : split(path, '/')) {
    if (piece.empty()) continue;
    const std::string name(piece);
    struct stat status {};
    if (::fstatat(at.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 &&
        ::mkdirat(at.get(), name.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
      const int error = errno;
      return fail_errno(error, "cannot make " + whole, "give --dir a folder that this user can write to");
    }
    Fd next = PROF_TRY(open_file(name, O_PATH | O_NOFOLLOW, 0, at.get()));
    ::fstat(next.get(), &status);
    if (S_ISLNK(status.st_mode)) {
      if (status.st_uid != 0 && status.st_uid != ::geteuid()) {
        return fail(
            fmt::format("cannot use {}: '{}' is a symbolic link of another user (uid {})", whole, name, status.st_uid),
            "give --dir the folder's real path");
      }
      if (++links > kMostLinksToFolder) return fail_errno(ELOOP, "cannot use " + whole);
      std::string target(PATH_MAX, '\0');
      target.resize(static_cast<size_t>(std::max<ssize_t>(::readlinkat(next.get(), "", target.data(), PATH_MAX), 0)));
      next = PROF_TRY(walk_to_folder(whole, target, at.get(), links));
    } else if (!S_ISDIR(status.st_mode)) {
      return fail(fmt::format("cannot use {}: '{}' is not a folder", whole, name), kOwnFolderRemedy);
    }
    at = std::move(next);
  }
  return at;
}

Result<bool> holds_only_own(int directory, const std::function<bool(std::string_view)>& is_own) {
  const std::vector<std::string> names = PROF_TRY(list_directory(".", directory));
  return std::ranges::all_of(names, [&](const std::string& name) {
    struct stat status {};
    return name == "lost+found" || ((name == kFolderLockName || is_own(name)) &&
                                    ::fstatat(directory, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                                    !S_ISLNK(status.st_mode) && status.st_uid == ::geteuid());
  });
}

// The lock is the kernel's, so it ends with its holder. The file only says who that is.
Result<Fd> lock_folder(const std::string& path, int directory) {
  Result<Fd> lock = open_file(kFolderLockName, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0600, directory);
  if (!lock) return fail_errno(lock.error().errno_value, "cannot write in " + path);
  if (::flock(lock->get(), LOCK_EX | LOCK_NB) != 0) {
    const int error = errno;
    if (error != EWOULDBLOCK) return fail_errno(error, "cannot lock " + path, "give --dir a folder on a local disk");
    const std::optional<i64> pid = read_integer(kFolderLockName, directory);
    return fail(fmt::format("another prof agent{} is using {}", pid ? fmt::format(" (pid {})", *pid) : "", path),
                "stop that one, or give --dir another folder");
  }
  // On a full disk this fails, which only makes that message poorer.
  if (::ftruncate(lock->get(), 0) == 0) std::ignore = write_all(lock->get(), as_bytes(fmt::format("{}\n", ::getpid())));
  return lock;
}

}  // namespace

Result<PrivateFolder> PrivateFolder::take(const std::string& path, const std::function<bool(std::string_view)>& is_own,
                                          const std::function<void(const Notice&)>& tell) {
  int links = 0;
  const Fd place = PROF_TRY(walk_to_folder(path, path, AT_FDCWD, links));
  struct stat status {};
  ::fstat(place.get(), &status);
  if (status.st_uid != ::geteuid()) {
    return fail(fmt::format("cannot use {}: it belongs to another user (uid {})", path, status.st_uid),
                "run the agent as that user, or give --dir a new folder");
  }
  Result<Fd> directory = open_file(".", O_RDONLY | O_DIRECTORY, 0, place.get());
  if (!directory) return fail_errno(directory.error().errno_value, "cannot read " + path);

  const bool others_write = (status.st_mode & (S_IWGRP | S_IWOTH)) != 0;
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    // A sticky directory, such as /tmp, is meant to be shared even while it is empty.
    if ((status.st_mode & S_ISVTX) == 0 && PROF_TRY(holds_only_own(directory->get(), is_own))) {
      if (::fchmod(directory->get(), S_IRWXU) != 0) {
        const int error = errno;
        return fail_errno(error, fmt::format("cannot close {} to other users", path));
      }
      tell({fmt::format("{} was open to other users, and now has mode 0700", path)});
    } else if (others_write) {
      return fail(fmt::format("cannot use {}: other users can write to it", path), kOwnFolderRemedy);
    }
  }
  Fd lock = PROF_TRY(lock_folder(path, directory->get()));
  return PrivateFolder(path, std::move(*directory), std::move(lock));
}

bool PrivateFolder::is_in_place() const {
  return names_file(path_, directory_.get()) && names_file(path_ + "/" + kFolderLockName, lock_.get());
}

}  // namespace prof
