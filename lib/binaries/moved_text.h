// Recognises a binary's code after a program has copied it to other memory at the same address, as is done to get it
// onto huge pages. The kernel then reports only that memory. Addresses suggest whose code it is, and the bytes decide.
#pragma once

#include <deque>

#include "binaries/binary_keeper.h"
#include "host/processes.h"

namespace prof {

// Whether a mapping, after the keeper has had it, is of memory that code may be copied to.
bool may_hold_moved_text(const MapRecord& record);

// One thread at a time uses it.
class MovedText {
 public:
  // Part of a process's memory, and the part of a file that belongs there.
  struct Text {
    u32 pid = 0;
    u64 start = 0;
    u64 end = 0;
    u64 offset = 0;
    Image image;

    // As if the file were mapped there. It has views of the image.
    MapRecord as_record() const;
  };

  // `keeper` must outlive it.
  MovedText(BinaryKeeper& keeper, Roots roots) : keeper_(keeper), roots_(std::move(roots)) {}

  // The files' code in a new mapping. `model` is as it was before it.
  std::vector<Text> find_in_new(const MapRecord& record, const ProcessModel& model);
  // The same in one that procfs listed, of which the past is unknown.
  std::vector<Text> find_in_listed(const MapRecord& record);
  // Code that has arrived since its memory was mapped.
  std::vector<Text> find_late();

 private:
  // The code of a file that was mapped over a moment ago.
  struct Displaced {
    Text text;
    u64 expires_ns = 0;
    bool awaited = false;  // the memory there can be written and run, so no record need tell of the copy
  };

  // What procfs said of the process whose mappings are being listed.
  struct Listing {
    u32 pid = 0;
    u64 expires_ns = 0;
    std::vector<Text> texts;
  };

  void add_texts_of(const Image& image, u32 pid, u64 address, u64 offset, std::vector<Text>& texts) const;
  void add_program_texts(u32 pid, std::vector<Text>& texts);
  std::vector<Text> list_texts(u32 pid);
  Image identify(MapRecord record);
  bool is_copy(const Text& text, bool may_be_unwritten) const;

  BinaryKeeper& keeper_;
  const Roots roots_;
  std::deque<Displaced> displaced_;
  Listing listing_;
};

}  // namespace prof
