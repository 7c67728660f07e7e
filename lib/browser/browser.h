// The terminal browser: a Profile as a table with call trees, a flame graph and annotated code, still or live.
#pragma once

#include <functional>
#include <memory>

#include "profile/table.h"
#include "quality/quality.h"
#include "symbols/symbolizer.h"

namespace prof {

class Recording;

// What is shown at one time.
struct BrowserSnapshot {
  std::shared_ptr<const Profile> profile;  // never null; it may have no entries
  std::vector<Weight> unfiltered;          // what each event's shares are of; empty for the events' own totals
  Quality quality;
  std::vector<Notice> notices;  // shown with the quality's warnings and the profile's damage
  std::string status;           // one line for the title: the file's name, or what is being sampled and how fast
  std::string episode;          // these two are the comment lines of a text report
  std::string header;
};

// Feeds a live browser. It is called on the browser's thread, which reads no key meanwhile.
class SnapshotSource {
 public:
  struct Update {
    std::optional<BrowserSnapshot> snapshot;  // replaces the one on screen
    bool ended = false;                       // no more will come; the last stays on screen until the user leaves
    bool quit = false;                        // close the browser now, as after a signal
  };

  virtual ~SnapshotSource() = default;
  // Readable when take() has something to give. It is not polled once the source has ended.
  virtual int descriptor() const = 0;
  // Must leave the descriptor unreadable. It is called while the browser is paused too, which keeps only the newest.
  // An error closes the browser, and browse() returns it.
  virtual Result<Update> take() = 0;
  // The user asks to forget the samples so far (the key z).
  virtual void reset() = 0;
};

struct BrowserOptions {
  std::string title = "prof report";
  Grouping grouping;
  Toward toward = Toward::Callers;
  double percent_limit = 0;  // of rows and branches
  bool full_names = false;
  bool show_samples = false;
  bool show_period = false;

  // For finding the code to annotate.
  SymbolOptions symbols;
  const Recording* recording = nullptr;
  RecordedMachine machine;  // without a recording
};

// Why the browser cannot open: standard output is no terminal, there is no keyboard, or TERM is unset, unknown or
// cannot move the cursor. It changes nothing on the terminal.
Status check_browser_terminal();

// Runs until the user leaves, and gives the signal that closed it, if one did (Ctrl-C is SIGINT). The selection,
// expansions and zooms outlive a new snapshot, by name.
//
// While it runs, SIGINT, SIGQUIT, SIGTERM and SIGHUP are handled and unblocked on the calling thread; masks and
// handlers are then put back. So where a Run has blocked them and reads them on another thread, either may get one: a
// source that does should set Update::quit. The terminal is restored on every way out, a crash included. Nothing else
// may write to the terminal meanwhile.
Result<std::optional<int>> browse(BrowserSnapshot first, const BrowserOptions& options, SnapshotSource* live = nullptr);

}  // namespace prof
