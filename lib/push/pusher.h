// Sends the agent's finished intervals to a store, oldest first, on a thread of its own. The folder is the queue.
#pragma once

#include <functional>
#include <memory>

#include "push/push_options.h"

namespace prof {

class Pusher {
 public:
  // Call it before this run makes its first file: those that are there count as finished. `tell` is called on any
  // thread. Nothing is sent before there is a profile to send.
  static Result<std::unique_ptr<Pusher>> start(const PushOptions& options, const std::string& dir,
                                               std::function<void(const Notice&)> tell);
  // Gives up whatever is under way.
  ~Pusher();

  // From any thread, for each of this run's files in turn. It never waits for the network.
  void finished(const std::string& path);
  // Goes on for a few seconds if the store is taking profiles, and tells what is left.
  void stop();

 private:
  class Sender;
  explicit Pusher(std::unique_ptr<Sender> sender);

  std::unique_ptr<Sender> sender_;
};

}  // namespace prof
