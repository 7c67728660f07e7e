#include "browser/scope.h"

#include <algorithm>
#include <map>

#include "profile/cgroup_labels.h"

namespace prof {
namespace {

constexpr size_t kNoticeableEntries = 200'000;

bool is_of_code(const Zoom& zoom) { return zoom.kind == Zoom::Kind::Binary || zoom.kind == Zoom::Kind::Kernel; }

}  // namespace

std::string Zoom::label() const {
  switch (kind) {
    case Kind::Thread:
    case Kind::Process:
      return fmt::format("{} {}:{}{}", kind == Kind::Thread ? "thread" : "process", static_cast<i32>(id), name,
                         host.empty() ? "" : " on " + host);
    case Kind::Cgroup:
      return "cgroup " + (name.empty() ? "[unknown]" : name);
    case Kind::Binary:
      return "library " + name;
    case Kind::Kernel:
      break;
  }
  return "kernel";
}

bool matches_search(std::string_view text, std::string_view search) {
  const auto is_capital = [](char letter) { return letter >= 'A' && letter <= 'Z'; };
  if (search.empty() || std::any_of(search.begin(), search.end(), is_capital))
    return text.find(search) != std::string_view::npos;
  return std::search(text.begin(), text.end(), search.begin(), search.end(), [&](char have, char want) {
           return (is_capital(have) ? have - 'A' + 'a' : have) == want;
         }) != text.end();
}

BrowserScope::BrowserScope(BrowserSnapshot snapshot, BrowserOptions options, std::function<void()> busy)
    : snapshot_(std::move(snapshot)), options_(std::move(options)), busy_(std::move(busy)) {
  make_names();
  const std::vector<Profile::Event>& events = profile().events;
  const auto sampled =
      std::find_if(events.begin(), events.end(), [](const auto& event) { return event.total.samples > 0; });
  if (sampled != events.end()) event_ = static_cast<u32>(sampled - events.begin());
}

void BrowserScope::forget() {
  unzoomed_totals_ = {};
  made_ = unzoomed_ = {};
  ++version_;
}

void BrowserScope::make_names() {
  forget();
  names_ = std::make_unique<FunctionNames>(profile(), options_.full_names ? NameForm::Full : NameForm::Short);
}

void BrowserScope::replace(BrowserSnapshot snapshot) {
  const BrowserSnapshot old = std::exchange(snapshot_, std::move(snapshot));
  make_names();
  if (event_ >= profile().events.size()) event_ = 0;
}

void BrowserScope::step_event(int step) {
  const auto count = static_cast<u32>(profile().events.size());
  if (count < 2) return;
  event_ = (event_ + count + step) % count;
  forget();
}

void BrowserScope::set_zooms(std::vector<Zoom> zooms) {
  if (zooms_.empty()) unzoomed_ = made_;
  zooms_ = std::move(zooms);
  made_ = zooms_.empty() ? unzoomed_ : std::array<Made, 2>();
  ++version_;
}

void BrowserScope::zoom_in(Zoom zoom) {
  zoom_out(zoom.kind);
  std::vector<Zoom> zooms = zooms_;
  zooms.push_back(std::move(zoom));
  set_zooms(std::move(zooms));
}

bool BrowserScope::zoom_out(std::optional<Zoom::Kind> kind) {
  std::vector<Zoom> zooms = zooms_;
  const auto found =
      std::find_if(zooms.rbegin(), zooms.rend(), [&](const Zoom& zoom) { return !kind || zoom.kind == *kind; });
  if (found == zooms.rend()) return false;
  zooms.erase(std::next(found).base());
  set_zooms(std::move(zooms));
  return true;
}

void BrowserScope::prepare_totals() {
  if (std::exchange(prepared_, true) || options_.grouping.children || entries().size() < kNoticeableEntries) return;
  unzoomed_totals_ = std::async(
      std::launch::async | std::launch::deferred,
      [&all = profile(), &called = names(), samples = made_[0].chosen, by = options_.grouping] {
        return std::make_shared<const Table>(all, called, samples->entries, Grouping{by.keys, true, by.filter});
      });
}

void BrowserScope::set_options(BrowserOptions options) {
  const BrowserOptions old = std::exchange(options_, std::move(options));
  if (old.full_names != options_.full_names) make_names();
  if (old.grouping.keys != options_.grouping.keys) forget();
  ++version_;
}

void BrowserScope::set_search(std::string search) {
  search_ = std::move(search);
  ++version_;
}

void BrowserScope::toggle_relative() {
  relative_ = !relative_;
  ++version_;
}

void BrowserScope::expect_delay(size_t entries) const {
  if (entries >= kNoticeableEntries) busy_();
}

Weight BrowserScope::event_weight() const {
  if (event_ < snapshot_.unfiltered.size()) return snapshot_.unfiltered[event_];
  return event_ < profile().events.size() ? profile().events[event_].total : Weight();
}

void BrowserScope::narrow(std::vector<u32>& entries, const Zoom& zoom) const {
  const Profile& all = profile();
  std::vector<u8> inside(is_of_code(zoom) ? all.locations.size() : 0);
  for (LocationId id = 0; id < inside.size(); ++id) {
    const Profile::Function& function = all.functions[all.function_at(id)];
    inside[id] = zoom.kind == Zoom::Kind::Kernel ? function.in_kernel : all.images[function.image].name == zoom.name;
  }
  CgroupNames cgroups(all);
  std::erase_if(entries, [&](u32 index) {
    const Profile::Entry& entry = all.entries[index];
    if (zoom.kind == Zoom::Kind::Cgroup) return cgroups.of(entry) != zoom.name;
    if (!is_of_code(zoom)) {
      const Profile::Thread& thread = all.threads[entry.thread];
      const auto [host, id, born] = thread.task(zoom.kind == Zoom::Kind::Process);
      return id != zoom.id || born != zoom.born || (!zoom.host.empty() && all.hosts[host] != zoom.host);
    }
    std::span<const LocationId> stack = all.locations_of(entry.stack);
    if (!options_.grouping.children) stack = stack.first(1);
    return std::none_of(stack.begin(), stack.end(), [&](LocationId id) { return inside[id]; });
  });
}

const BrowserScope::Chosen& BrowserScope::chosen() {
  std::shared_ptr<const Chosen>& kept = made_[options_.grouping.children].chosen;
  if (!kept && std::none_of(zooms_.begin(), zooms_.end(), is_of_code)) kept = made_[!options_.grouping.children].chosen;
  if (kept) return *kept;
  Chosen fresh;
  for (u32 index = 0; index < profile().entries.size(); ++index) {
    if (profile().entries[index].event == event_) fresh.entries.push_back(index);
  }
  for (const Zoom& zoom : zooms_) narrow(fresh.entries, zoom);
  for (const u32 index : fresh.entries) fresh.weight += profile().entries[index].weight;
  kept = std::make_shared<const Chosen>(std::move(fresh));
  return *kept;
}

std::shared_ptr<const Table> BrowserScope::table() {
  std::shared_ptr<const Table>& kept = made_[options_.grouping.children].table;
  if (!kept) {
    expect_delay(entries().size());
    const bool prepared = options_.grouping.children && zooms_.empty() && unzoomed_totals_.valid();
    Grouping grouping = options_.grouping;
    // A zoom into code shows that code's rows, in place of those that the filter names.
    if (std::any_of(zooms_.begin(), zooms_.end(), is_of_code)) grouping.filter = {};
    kept = prepared ? unzoomed_totals_.get() : std::make_shared<const Table>(profile(), names(), entries(), grouping);
  }
  return kept;
}

std::shared_ptr<const void> BrowserScope::samples_identity() {
  chosen();
  return made_[options_.grouping.children].chosen;
}

std::vector<std::pair<Zoom, Weight>> BrowserScope::zooms_among(Zoom::Kind kind, std::span<const u32> entries) const {
  const Profile& all = profile();
  CellSource source(all, names());
  CgroupNames cgroups(all);
  const bool of_task = kind == Zoom::Kind::Thread || kind == Zoom::Kind::Process;
  std::map<std::tuple<u32, u64, std::string_view>, size_t> slots;  // by a task and its host, or by a name
  std::vector<std::pair<Zoom, Weight>> found;
  for (const u32 index : entries) {
    const Profile::Entry& entry = all.entries[index];
    const Profile::Thread& thread = all.threads[entry.thread];
    const auto [host, id, born] = of_task ? thread.task(kind == Zoom::Kind::Process) : Profile::Thread::Task();
    const std::string& name = of_task ? all.hosts[host]
                              : kind == Zoom::Kind::Cgroup
                                  ? cgroups.of(entry)
                                  : binary_of(all.function_at(all.locations_of(entry.stack)[0]));
    const auto [slot, added] = slots.try_emplace({id, born, name}, found.size());
    if (added)
      found.emplace_back(of_task ? Zoom{kind, id, source.usual_comm(thread, kind == Zoom::Kind::Process),
                                        all.hosts.size() > 1 ? name : "", born}
                                 : Zoom{kind, 0, name},
                         Weight());
    found[slot->second].second += entry.weight;
  }
  std::sort(found.begin(), found.end(), [](const auto& a, const auto& b) {
    return std::tie(b.second.period, a.first.name, a.first.id, a.first.host) <
           std::tie(a.second.period, b.first.name, b.first.id, b.first.host);
  });
  return found;
}

Weight BrowserScope::matched_weight() {
  const Profile& all = profile();
  std::vector<u8> by_function(all.functions.size());
  for (FunctionId id = 0; id < by_function.size(); ++id)
    by_function[id] = matches_search(names().of(id).shown, search_);
  std::vector<u8> by_location(all.locations.size());
  for (LocationId id = 0; id < by_location.size(); ++id) {
    for (const Profile::Frame& frame : all.frames_of(id)) by_location[id] |= by_function[frame.function];
  }
  Weight matched;
  for (const u32 index : entries()) {
    const std::span<const LocationId> stack = all.locations_of(all.entries[index].stack);
    if (std::any_of(stack.begin(), stack.end(), [&](LocationId id) { return by_location[id]; }))
      matched += all.entries[index].weight;
  }
  return matched;
}

const FunctionName* BrowserScope::name_like(std::string_view full, bool in_kernel) const {
  for (FunctionId id = 0; id < profile().functions.size(); ++id) {
    const FunctionName& name = names().of(id);
    if (name.full == full && name.in_kernel == in_kernel) return &name;
  }
  return nullptr;
}

bool BrowserScope::has_own_code(FunctionId function) const {
  for (LocationId id = 0; id < profile().locations.size(); ++id) {
    if (profile().function_at(id) == function) return true;
  }
  return false;
}

std::optional<FunctionId> BrowserScope::function_of(const Subject& subject) {
  const Profile& all = profile();
  std::map<FunctionId, u64> periods;
  for (FunctionId id = 0; id < all.functions.size(); ++id) {
    const bool in_binary = subject.binary.empty() || all.images[all.functions[id].image].name == subject.binary;
    if (in_binary && &names().of(id) == subject.function) periods[id] = 0;
  }
  if (periods.empty()) return std::nullopt;
  for (LocationId id = 0; id < all.locations.size(); ++id) {
    // A real function comes before an inlined copy, even without samples.
    if (const auto found = periods.find(all.function_at(id)); found != periods.end()) found->second = 1;
  }
  for (const u32 index : periods.size() > 1 ? entries() : std::span<const u32>()) {
    const auto found = periods.find(all.function_at(all.locations_of(all.entries[index].stack)[0]));
    if (found != periods.end()) found->second += all.entries[index].weight.period;
  }
  return std::max_element(periods.begin(), periods.end(),
                          [](const auto& a, const auto& b) { return a.second < b.second; })
      ->first;
}

}  // namespace prof
