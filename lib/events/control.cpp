#include "events/control.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "base/file.h"
#include "base/text.h"

namespace prof {
namespace {

constexpr size_t kLongestCommand = 256;
// With the NUL that perf sends, as its clients read five bytes.
constexpr char kAcknowledgement[] = "ack\n";

// For both reading and writing, so that opening does not wait and a client may come and go.
Result<Fd> open_fifo(std::string_view name) {
  const std::string path(name);
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISFIFO(status.st_mode)) {
    return fail(fmt::format("--control: {} is not a FIFO", path), "make it with mkfifo");
  }
  return open_file(path, O_RDWR | O_NONBLOCK);
}

Result<Fd> adopt_descriptor(std::string_view number) {
  const std::optional<u64> parsed = parse_u64(number);
  Fd copy(parsed && *parsed <= INT_MAX ? ::fcntl(static_cast<int>(*parsed), F_DUPFD_CLOEXEC, 0) : -1);
  if (!copy) return fail_usage(fmt::format("--control: '{}' is not an open descriptor", number));
  return copy;
}

}  // namespace

Result<ControlChannel> ControlChannel::open(std::string_view description) {
  const bool fifos = description.starts_with("fifo:");
  const std::vector<std::string_view> ends = split(description.substr(description.find(':') + 1), ',');
  if ((!fifos && !description.starts_with("fd:")) || ends.size() > 2) {
    return fail_usage(fmt::format("--control: '{}' is not fifo:CONTROL[,ACK] or fd:CONTROL[,ACK]", description));
  }
  const auto open_end = fifos ? open_fifo : adopt_descriptor;
  ControlChannel channel;
  channel.control_ = PROF_TRY(open_end(ends[0]));
  if (ends.size() == 2) channel.acknowledgements_ = PROF_TRY(open_end(ends[1]));
  return channel;
}

Status ControlChannel::read(const std::function<Status(std::string_view command)>& obey) {
  std::array<char, kLongestCommand> buffer{};
  const ssize_t size = ::read(control_.get(), buffer.data(), buffer.size());
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return {};
  if (size <= 0) {
    control_.reset();
    return {};
  }
  for (const char letter : std::string_view(buffer.data(), static_cast<size_t>(size))) {
    if (letter != '\n' && letter != '\0') {
      if (partial_.size() < kLongestCommand) partial_ += letter;
      continue;
    }
    const std::string command = std::exchange(partial_, {});
    if (trim(command).empty()) continue;
    PROF_TRY(obey(trim(command)));
    // A client that reads none must not be able to stall the run.
    pollfd room{acknowledgements_.get(), POLLOUT};
    if (::poll(&room, 1, 0) == 1) static_cast<void>(write_all(room.fd, bytes_of(kAcknowledgement)));
  }
  return {};
}

}  // namespace prof
