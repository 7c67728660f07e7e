#include "flight/pressure_source.h"

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "host/memory.h"

namespace prof {
namespace {

constexpr u64 kUnprivilegedWindowStepUs = 2'000'000;

class PressureSource : public TriggerSource {
 public:
  PressureSource(ParsedTrigger trigger, std::optional<Cgroup> cgroup, std::string path, clockid_t clock)
      : trigger_(std::move(trigger)), cgroup_(std::move(cgroup)), path_(std::move(path)), clock_(clock) {}

  // The kernel watches for as long as the descriptor is open.
  Result<Fd> attach() const {
    Result<Fd> fd = open_file(path_, O_RDWR | O_NONBLOCK);
    if (!fd) return refusal(fd.error().errno_value);
    const StallThreshold& threshold = trigger_.threshold;
    const std::string request = fmt::format("{} {} {}", line_name(), threshold.stall_us, threshold.window_us);
    // With its NUL, as the kernel overwrites the last byte.
    const Status written = write_all(fd->get(), as_bytes(std::string_view(request.c_str(), request.size() + 1)));
    if (!written) return refusal(written.error().errno_value);
    return fd;
  }

  void arm(std::vector<Notice>& notices) override {
    stalled_before_us_ = stalled_us();
    Result<Fd> fd = attach();
    if (!fd && cgroup_ && (fd.error().errno_value == ENOENT || fd.error().errno_value == ENODEV)) return lose(notices);
    if (std::exchange(away_, false) && cgroup_)
      notices.push_back(make_notice(NoticeKind::TriggerCgroupReturned, {printable(cgroup_->name)}));
    waiting_ = false;
    if (!fd) return notices.push_back(source_missing(trigger_.text, fd.error()));
    fd_ = std::move(*fd);
  }

  void disarm() override {
    fd_.reset();
    waiting_ = false;
  }

  void follow_cgroups(std::vector<Notice>& notices) override {
    if (waiting_) arm(notices);
  }
  bool waits_for_cgroup() const override { return waiting_; }

  // It always looks readable.
  void add_descriptors(std::vector<pollfd>& descriptors) const override {
    if (fd_) descriptors.push_back({fd_.get(), POLLPRI, 0});
  }

  std::optional<Firing> check(std::span<const pollfd> polled, std::vector<Notice>& notices) override {
    const auto own = std::ranges::find(polled, fd_.get(), &pollfd::fd);
    const int events = fd_ && own != polled.end() ? own->revents : 0;
    if ((events & ~POLLPRI) != 0) lose(notices);
    if (events != POLLPRI) return std::nullopt;
    const u64 time_ns = clock_ns(clock_);
    const StallThreshold& threshold = trigger_.threshold;
    // The kernel may charge a new trigger's first window with stalls from long before it (psi_trigger_create).
    const std::optional<u64> now_us = stalled_us();
    if (now_us && stalled_before_us_ && *now_us - *stalled_before_us_ < threshold.stall_us) return std::nullopt;
    return Firing{.trigger = trigger_.text,
                  .source = path_,
                  .detail = fmt::format("with {} tasks stalled for at least {:g} ms in {:g} s",
                                        threshold.full ? "all" : "some", static_cast<double>(threshold.stall_us) / 1e3,
                                        static_cast<double>(threshold.window_us) / 1e6),
                  .time_ns = time_ns};
  }

 private:
  std::string_view line_name() const { return trigger_.threshold.full ? "full" : "some"; }

  std::optional<u64> stalled_us() const {
    for (const PressureLine& line : read_pressure_lines(path_, trigger_.threshold.resource)) {
      if (line.kind == line_name()) return line.total_ns / 1000;
    }
    return std::nullopt;
  }

  Failure refusal(int cause) const {
    std::string remedy;
    if (cause == ENOENT || cause == EOPNOTSUPP) {
      remedy = "it needs Linux 5.2 or later with CONFIG_PSI, and on some distributions psi=1 at boot";
    } else if (cause == EINVAL && trigger_.threshold.window_us % kUnprivilegedWindowStepUs != 0) {
      remedy = "without CAP_SYS_RESOURCE, the window must be a multiple of 2s";
    } else if (cause == EACCES || cause == EPERM) {
      remedy = "run as root (in a container, with CAP_SYS_RESOURCE)";
    }
    return fail_errno(cause, "cannot watch " + printable(path_), remedy);
  }

  void lose(std::vector<Notice>& notices) {
    fd_.reset();
    if (!cgroup_) return notices.push_back(source_missing(trigger_.text, {printable(path_) + " has gone"}));
    waiting_ = true;
    if (!std::exchange(away_, true))
      notices.push_back(make_notice(NoticeKind::TriggerCgroupRemoved, {printable(cgroup_->name)}));
  }

  const ParsedTrigger trigger_;
  const std::optional<Cgroup> cgroup_;
  const std::string path_;
  const clockid_t clock_;
  Fd fd_;
  std::optional<u64> stalled_before_us_;  // the total when it was armed
  bool away_ = false;                     // its cgroup was, at the last look
  bool waiting_ = false;                  // for the cgroup, to be armed
};

Result<std::string> pressure_file(const StallThreshold& threshold, const std::optional<Cgroup>& cgroup,
                                  const Roots& roots) {
  if (!cgroup) {
    if (threshold.full && threshold.resource == "cpu")
      return fail("a whole machine is never fully stalled on its CPUs", "leave out 'full', or add -G");
    return fmt::format("{}/pressure/{}", roots.proc, threshold.resource);
  }
  for (const Mount& mount : PROF_TRY(read_mounts(roots))) {
    const auto directory = mount.type == "cgroup2" ? directory_in(mount, cgroup->path) : std::nullopt;
    if (directory && open_file(*directory, O_PATH))
      return fmt::format("{}/{}.pressure", *directory, threshold.resource);
  }
  return fail(fmt::format("cgroup2 has no {}", printable(cgroup->path)), "only cgroup2 keeps a cgroup's pressure");
}

}  // namespace

Result<std::unique_ptr<TriggerSource>> open_pressure_source(const ParsedTrigger& trigger,
                                                            const std::optional<Cgroup>& cgroup, clockid_t clock,
                                                            const Roots& roots) {
  std::string path = PROF_TRY(pressure_file(trigger.threshold, cgroup, roots));
  auto source = std::make_unique<PressureSource>(trigger, cgroup, std::move(path), clock);
  PROF_TRY(source->attach());
  return std::unique_ptr<TriggerSource>(std::move(source));
}

}  // namespace prof
