#include "machine.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>
#include <utility>

namespace pmu {
namespace {

constexpr u64 kFormatLost = 1 << 4;

u64 read_clock(clockid_t clock) {
  timespec now{};
  ::clock_gettime(clock, &now);
  return now.tv_sec * u64{1'000'000'000} + now.tv_nsec;
}

long open_dummy(int pid, int cpu, unsigned long flags) {
  perf_event_attr attr{};
  attr.type = PERF_TYPE_SOFTWARE;
  attr.size = sizeof attr;
  attr.config = PERF_COUNT_SW_DUMMY;
  attr.disabled = attr.exclude_kernel = 1;
  return real_call(SYS_perf_event_open, reinterpret_cast<long>(&attr), pid, cpu, -1, static_cast<long>(flags));
}

// `stop` ranges and ranges of the kernel are checked, and have no effect.
int set_filter(Event& event, std::string text) {
  if (!event.traces()) return -EINVAL;
  std::replace(text.begin(), text.end(), ',', ' ');
  std::istringstream words(text);
  std::vector<AddressFilter> filters;
  size_t count = 0;
  for (std::string action, range; words >> action; ++count) {
    if (!(words >> range) || (action != "filter" && action != "stop" && action != "start")) return -EINVAL;
    char* rest = nullptr;
    const u64 offset = std::strtoull(range.c_str(), &rest, 0);
    const u64 size = *rest == '/' ? std::strtoull(rest + 1, &rest, 0) : 0;
    if (*rest != '@' && (*rest != '\0' || event.attr.exclude_kernel)) return -EINVAL;
    if (action == "start" || size == 0 || (*rest == '@' && event.tid < 0)) return -EOPNOTSUPP;
    if (*rest == '@' && ::access(rest + 1, F_OK) != 0) return -ENOENT;
    if (action == "filter" && *rest == '@') filters.push_back({offset, size, rest + 1});
  }
  if (count > event.pmu->most_filters) return -EOPNOTSUPP;
  event.filters = std::move(filters);
  return 0;
}

std::string json_string(const std::string& text) {
  std::string out = "\"";
  for (const char c : text) out += c == '\n' ? "\\n" : c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return out + '"';
}

}  // namespace

std::string member(const char* name, long long value) {
  return ", " + json_string(name) + ": " + std::to_string(value);
}

Fields Event::counts() const {
  const u64 format = attr.read_format;
  Fields fields;
  fields.add(format & PERF_FORMAT_GROUP ? u64{1} : count);
  if (format & PERF_FORMAT_TOTAL_TIME_ENABLED) fields.add(times_enabled);
  if (format & PERF_FORMAT_TOTAL_TIME_RUNNING) fields.add(times_enabled);
  if (format & PERF_FORMAT_GROUP) fields.add(count);
  if (format & PERF_FORMAT_ID) fields.add(id);
  if (format & kFormatLost) fields.add(lost);
  return fields;
}

Machine::Machine(std::string path)
    : directory(std::move(path)), log_(::open((directory + "/log").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)) {
  read_setup();
  calibrate();
}

void Machine::read_setup() {
  std::ifstream file(directory + "/setup");
  for (std::string line, word; std::getline(file, line);) {
    std::istringstream in(line);
    in >> word;
    if (word == "stable_tsc") {
      in >> stable_tsc_;
    } else if (word == "pmu") {
      Pmu& pmu = pmus_.emplace_back();
      in >> pmu.type >> pmu.traces >> pmu.takes_precise_cycles >> pmu.most_filters;
    } else {
      Pmu::Refusal& refusal = pmus_.back().refusals.emplace_back();
      in >> refusal.error;
      for (Pmu::Condition c{}; in >> c.word >> c.mask >> c.equal >> c.value;) refusal.conditions.push_back(c);
    }
  }
}

// Real events share the simulated ones' clock if the real kernel tells how it follows the TSC.
void Machine::calibrate() {
  const long fd = open_dummy(0, -1, PERF_FLAG_FD_CLOEXEC);
  if (const long page = real_call(SYS_mmap, 0, kPage, PROT_READ, MAP_SHARED, fd); page > 0) {
    clock_ = *reinterpret_cast<const perf_event_mmap_page*>(page);
    real_call(SYS_munmap, page, kPage);
  }
  real_call(SYS_close, fd);
  if (clock_.cap_user_time_zero) return;
  const u64 first_ns = read_clock(CLOCK_MONOTONIC);
  const u64 first_tsc = __builtin_ia32_rdtsc();
  ::usleep(10'000);
  const u64 now_ns = read_clock(CLOCK_MONOTONIC);
  catch_up();
  clock_.time_shift = 24;
  clock_.time_mult = static_cast<u32>(((now_ns - first_ns) << clock_.time_shift) / (tsc - first_tsc));
  clock_.time_zero = 0;
  clock_.time_zero = now_ns - perf_time();
}

// Far enough ahead that the times in nanoseconds differ too.
void Machine::catch_up() {
  for (const u64 least = tsc + 32; (tsc = __builtin_ia32_rdtsc()) < least;) continue;
}

u64 Machine::perf_time() const {
  return clock_.time_zero + static_cast<u64>(static_cast<__uint128_t>(tsc) * clock_.time_mult >> clock_.time_shift);
}

u64 Machine::time_for(const Event& event) const {
  return event.attr.use_clockid ? read_clock(event.attr.clockid) : perf_time();
}

void Machine::log(const char* what, const Event* event, const std::string& members) const {
  std::string line = "{\"what\": " + json_string(what);
  if (event != nullptr) line += member("event", static_cast<long long>(event->id)) + member("type", event->attr.type);
  line += members + "}\n";
  if (::write(log_, line.data(), line.size()) < 0) std::abort();
}

int Machine::check(const Event& event, const std::array<u64, 17>& words) const {
  if (event.pmu == nullptr) return 0;
  const auto holds = [&](const Pmu::Condition& c) {
    return ((words.at(c.word) & c.mask) == c.value) == (c.equal != 0);
  };
  for (const Pmu::Refusal& refusal : event.pmu->refusals) {
    if (std::all_of(refusal.conditions.begin(), refusal.conditions.end(), holds)) return refusal.error;
  }
  if (event.attr.type != event.pmu->type && event.attr.precise_ip == 3) return EOPNOTSUPP;
  for (const auto& [fd, other] : events) {
    if (!event.traces() || other.pmu != event.pmu) continue;
    const bool share_cpu = other.cpu == event.cpu || other.cpu < 0 || event.cpu < 0;
    if ((other.tid < 0) != (event.tid < 0) || (other.tid == event.tid && share_cpu)) return EBUSY;
  }
  return 0;
}

std::optional<long> Machine::open(const perf_event_attr& given, int pid, int cpu, int group, unsigned long flags) {
  Event event;
  const perf_event_attr& attr = event.attr;
  std::memcpy(&event.attr, &given, std::clamp<size_t>(given.size, PERF_ATTR_SIZE_VER0, sizeof attr));
  const bool cycles = (attr.type == PERF_TYPE_HARDWARE && attr.config == PERF_COUNT_HW_CPU_CYCLES) ||
                      (attr.type == PERF_TYPE_RAW && (attr.config == 0x76 || attr.config == 0xc1));
  for (const Pmu& pmu : pmus_) {
    if (pmu.type == attr.type || (pmu.takes_precise_cycles && cycles && attr.precise_ip != 0)) event.pmu = &pmu;
  }
  const bool side_band = attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_DUMMY &&
                         (attr.mmap || attr.comm || attr.task || attr.context_switch);
  if (event.pmu == nullptr && !side_band) return std::nullopt;

  const bool of_cgroup = (flags & PERF_FLAG_PID_CGROUP) != 0;
  event.tid = of_cgroup ? -1 : pid == 0 ? ::gettid() : pid;
  event.cpu = cpu;
  event.leader = group;
  event.enabled = !attr.disabled && group < 0;
  std::array<u64, 17> words{};
  std::memcpy(words.data(), &attr, std::min(sizeof attr, 16 * sizeof(u64)));
  words.back() = of_cgroup ? 2 : pid < 0 ? 4 : 1;
  const int refusal = check(event, words);
  const long fd = refusal != 0 ? -refusal : open_dummy(pid, cpu, flags);
  if (fd >= 0) real_call(SYS_ioctl, fd, PERF_EVENT_IOC_ID, reinterpret_cast<long>(&event.id));

  std::string list;
  for (const u64 word : words) list += (list.empty() ? ", \"words\": [" : ", ") + std::to_string(word);
  log("open", &event,
      list + "]" + member("pid", pid) + member("cpu", cpu) + member("aux_watermark", attr.aux_watermark) +
          member("error", fd < 0 ? -fd : 0));
  if (fd >= 0) events[static_cast<int>(fd)] = std::move(event);
  return fd;
}

void Machine::set_enabled(Event& event, bool enabled) {
  const bool burst = std::exchange(in_burst, false);
  if (!enabled) stop_trace(event);
  in_burst = burst;
  event.times_enabled += enabled && !event.enabled;
  event.enabled = enabled;
  log(enabled ? "enable" : "disable", &event, "");
}

int Machine::set_output(int fd, int target) {
  Event& event = events.at(fd);
  const auto found = events.find(target);
  if (found == events.end()) return -EINVAL;
  const Event& owner = found->second;
  const auto clock = [](const Event& of) { return of.attr.use_clockid ? of.attr.clockid : -1; };
  if (event.ring || !owner.ring || owner.cpu != event.cpu || (owner.cpu < 0 && owner.tid != event.tid) ||
      clock(owner) != clock(event) || owner.attr.write_backward != event.attr.write_backward) {
    return -EINVAL;
  }
  event.ring = owner.ring;
  // A recorder does this in order to rename itself, so that a record follows any loss. The renaming is not seen here.
  if (event.attr.comm && event.enabled && event.tid == ::gettid()) {
    const Task self{static_cast<u32>(::getpid()), static_cast<u32>(event.tid)};
    catch_up();
    write(event, PERF_RECORD_COMM, 0, Fields().add(self).add_text("prof"), self, event.cpu);
  }
  return 0;
}

long Machine::control(int fd, unsigned long request, unsigned long argument) {
  Event& event = events.at(fd);
  switch (request) {
    case PERF_EVENT_IOC_ENABLE:
    case PERF_EVENT_IOC_DISABLE:
      for (auto& [other_fd, other] : events) {
        if (other_fd == fd || other.leader == fd) set_enabled(other, request == PERF_EVENT_IOC_ENABLE);
      }
      return 0;
    case PERF_EVENT_IOC_SET_OUTPUT:
      return set_output(fd, static_cast<int>(argument));
    case PERF_EVENT_IOC_PAUSE_OUTPUT:
      if (!event.ring || event.ring->data.size == 0) return -EINVAL;
      event.ring->paused = static_cast<u32>(argument) != 0;
      return 0;
    case PERF_EVENT_IOC_SET_FILTER: {
      const char* text = reinterpret_cast<const char*>(argument);
      const int result = set_filter(event, text);
      log("filter", &event, ", \"text\": " + json_string(std::string(text)) + member("error", -result));
      return result;
    }
    default:
      return real_call(SYS_ioctl, fd, static_cast<long>(request), static_cast<long>(argument));
  }
}

}  // namespace pmu
