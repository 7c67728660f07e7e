// A command that is forked at once, but held back from its exec until its events are open.
#pragma once

#include <sys/resource.h>

#include <optional>

#include "base/fd.h"

namespace prof {

// The file that a command of this name runs. It fails as Workload::hold does.
Result<std::string> find_program(const std::string& name);

class Workload {
 public:
  struct Exit {
    int status = 0;  // 128+N after signal N
    rusage usage{};
  };

  // Fails with exit status 127 or 126 for a command that is not there or not executable.
  static Result<Workload> hold(const std::vector<std::string>& command, bool stdout_to_stderr);
  Workload(Workload&& other) noexcept = default;
  Workload& operator=(Workload&& other) = delete;
  // One that is still held is removed. One that was released is left to its owner.
  ~Workload();

  const std::string& name() const { return name_; }
  const std::string& path() const { return path_; }
  int pid() const { return pid_; }
  bool is_held() const { return static_cast<bool>(gate_); }

  // Returns once the exec has succeeded, or has failed (with exit status 127 or 126).
  Status release();
  // Reaps it if it has exited. Never blocks.
  const std::optional<Exit>& check_exit();
  // False when prof may not signal it.
  bool send(int signal_number) const;

 private:
  Workload(std::string name, std::string path, int pid, Fd gate)
      : name_(std::move(name)), path_(std::move(path)), pid_(pid), gate_(std::move(gate)) {}
  void reap(int options);

  std::string name_;
  std::string path_;
  int pid_;
  Fd gate_;  // a byte sent releases it; it answers with an errno, or the exec closes its end
  std::optional<Exit> exit_;
};

}  // namespace prof
