// Which samples the browser is looking at, and how they are grouped. Its choices are names, so they outlive a snapshot.
#pragma once

#include <array>
#include <future>

#include "browser/browser.h"

namespace prof {

// Narrows the samples. A binary or the kernel holds a sample's own address or, with totals, any in its stack.
struct Zoom {
  enum class Kind : u8 { Thread, Process, Cgroup, Binary, Kernel };
  Kind kind = Kind::Thread;
  u32 id = 0;        // of a thread or process
  std::string name;  // of a cgroup or binary; for a task, only to show
  std::string host;  // of a task, where there are several
  u64 born = 0;      // of a task

  std::string label() const;
};

// What the cursor is on.
struct Subject {
  const FunctionName* function = nullptr;
  std::string binary;            // if known
  std::span<const u32> entries;  // its row's
};

// Whether `text` holds `search`, in any case unless `search` has a capital.
bool matches_search(std::string_view text, std::string_view search);

class BrowserScope {
 public:
  // `busy` is called before work that takes long enough to notice.
  BrowserScope(BrowserSnapshot snapshot, BrowserOptions options, std::function<void()> busy);

  void replace(BrowserSnapshot snapshot);
  void step_event(int step);
  void zoom_in(Zoom zoom);
  // The one of that kind, or the latest. False if there is none.
  bool zoom_out(std::optional<Zoom::Kind> kind = std::nullopt);
  void set_options(BrowserOptions options);
  void set_search(std::string search);
  void toggle_relative();
  // Starts on a large table of totals, on another thread, so that it is there when it is asked for. It acts only once.
  void prepare_totals();

  // Changes with each of the above. What was made from the entries, the table or the names is then void.
  u64 version() const { return version_; }
  const BrowserSnapshot& snapshot() const { return snapshot_; }
  const Profile& profile() const { return *snapshot_.profile; }
  const BrowserOptions& options() const { return options_; }
  const FunctionNames& names() const { return *names_; }
  u32 event() const { return event_; }
  std::span<const Zoom> zooms() const { return zooms_; }
  const std::string& search() const { return search_; }
  bool relative() const { return relative_; }
  void expect_delay(size_t entries) const;

  std::span<const u32> entries() { return chosen().entries; }
  Weight weight() { return chosen().weight; }
  // Of the event, before the command line's filters too.
  Weight event_weight() const;
  // What shares are of.
  u64 whole_period() { return (relative_ ? weight() : event_weight()).period; }
  // Both stay the same object for as long as their samples do.
  std::shared_ptr<const Table> table();
  std::shared_ptr<const void> samples_identity();

  // The threads, processes, cgroups or binaries that `entries` fell in, heaviest first.
  std::vector<std::pair<Zoom, Weight>> zooms_among(Zoom::Kind kind, std::span<const u32> entries) const;
  // Of the entries with a function in their stack that the search matches.
  Weight matched_weight();
  // Of those with the subject's name, the one with most samples of its own.
  std::optional<FunctionId> function_of(const Subject& subject);
  // Null if this snapshot has no such function.
  const FunctionName* name_like(std::string_view full, bool in_kernel) const;
  const std::string& binary_of(FunctionId function) const {
    return profile().images[profile().functions[function].image].name;
  }
  // False for one that is only ever inlined.
  bool has_own_code(FunctionId function) const;

 private:
  struct Chosen {
    std::vector<u32> entries;
    Weight weight;
  };
  // Self and total have one each, as people go back and forth.
  struct Made {
    std::shared_ptr<const Chosen> chosen;
    std::shared_ptr<const Table> table;
  };

  const Chosen& chosen();
  void narrow(std::vector<u32>& entries, const Zoom& zoom) const;
  void forget();
  void set_zooms(std::vector<Zoom> zooms);
  void make_names();

  BrowserSnapshot snapshot_;
  BrowserOptions options_;
  std::function<void()> busy_;
  std::unique_ptr<FunctionNames> names_;
  u32 event_ = 0;
  std::vector<Zoom> zooms_;
  std::string search_;
  bool relative_ = false;
  u64 version_ = 1;
  std::array<Made, 2> made_;
  std::array<Made, 2> unzoomed_;  // kept for the way back
  bool prepared_ = false;
  std::future<std::shared_ptr<const Table>> unzoomed_totals_;  // last, as it reads the members above
};

}  // namespace prof
