// Downloads from the servers that DEBUGINFOD_URLS names. libdebuginfod does the work and keeps the cache. It brings
// curl and TLS with it, so it is loaded only when a file is first wanted.
#pragma once

#include <atomic>
#include <mutex>

#include "symbols/debug_file.h"

namespace prof {

// Several threads may use it at once.
class Debuginfod {
 public:
  // Null unless the variable is set.
  static std::shared_ptr<const Debuginfod> from_environment();
  explicit Debuginfod(std::string library = "libdebuginfod.so.1") : library_name_(std::move(library)) {}

  // Only a file that has this build-id itself is returned.
  std::optional<NamedElf> fetch_debug_file(Bytes build_id) const;
  std::optional<NamedElf> fetch_executable(Bytes build_id) const;

  // What has gone wrong so far. That a server lacks a file is not among it.
  std::vector<Notice> notices() const;

 private:
  std::optional<NamedElf> fetch(const char* function, Bytes build_id) const;
  void note(Notice notice) const;

  std::string library_name_;
  mutable std::once_flag loaded_;
  mutable void* library_ = nullptr;  // never unloaded: its own libraries leave exit handlers behind
  mutable std::atomic<bool> unreachable_ = false;
  mutable std::mutex mutex_;
  mutable std::vector<Notice> notices_;
};

}  // namespace prof
