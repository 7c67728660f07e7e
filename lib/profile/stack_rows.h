// A Profile's stacks as rows of numbers from the root, each row once: what flame graphs and exports are written from.
//
// Things are numbered by their content, so the rows do not depend on how threads shared the reading. They are in
// order, so those that share a beginning are neighbours.
#pragma once

#include <functional>
#include <map>

#include "profile/frame_walk.h"

namespace prof {

inline constexpr u32 kNoNumber = ~u32{0};

// A row is its entry's heading, unless that is kNoNumber, and then what `append` makes of its stack.
struct RowNumbering {
  std::function<u32(const Profile::Entry& entry)> heading;
  std::function<void(FrameWalk walk, std::vector<u32>& numbers)> append;
  // For numbers that were given as things were met: once all have been, what each is to become.
  std::function<std::vector<u32>()> ranks;
};

class StackRows {
 public:
  struct Row {
    std::span<const u32> numbers;
    Weight weight;
  };

  // Of the entries of `events`. The Profile must outlive it.
  StackRows(const Profile& profile, std::span<const u32> events, const RowNumbering& numbering);
  StackRows(const StackRows&) = delete;
  StackRows& operator=(const StackRows&) = delete;

  std::span<const std::span<const u32>> all() const { return rows_; }
  u32 row_of_entry(size_t entry) const { return row_of_entry_[entry]; }
  // The rows that have weight in some of those events.
  std::vector<Row> weighed(std::span<const u32> events) const;

 private:
  const Profile& profile_;
  std::vector<u32> numbers_;
  std::vector<std::span<const u32>> rows_;
  std::vector<u32> row_of_entry_;
};

// Rows whose numbers are places in an ordered list of labels. Frames with equal labels are one.
template <typename Label>
class LabelledStacks {
 public:
  using OfThread = std::function<std::optional<Label>(const Profile::Thread& thread)>;  // to start its rows with
  using OfFrame = std::function<Label(ShownFrame frame)>;

  LabelledStacks(const Profile& profile, std::span<const u32> events, const OfThread& of_thread,
                 const OfFrame& of_frame)
      : rows(number(profile, events, of_thread, of_frame)) {}

  std::vector<Label> labels;
  StackRows rows;

 private:
  StackRows number(const Profile& profile, std::span<const u32> events, const OfThread& of_thread,
                   const OfFrame& of_frame) {
    std::map<Label, u32> met;
    const auto meet = [&](Label label) { return met.try_emplace(std::move(label), met.size()).first->second; };
    std::vector<std::optional<u32>> by_thread(profile.threads.size());
    const auto heading = [&](const Profile::Entry& entry) {
      std::optional<u32>& known = by_thread[entry.thread];
      if (known) return *known;
      const std::optional<Label> label = of_thread(profile.threads[entry.thread]);
      return known.emplace(label ? meet(*label) : kNoNumber);
    };
    std::vector<u32> by_frame(2 * profile.functions.size() + 1, kNoNumber);
    const auto append = [&](FrameWalk walk, std::vector<u32>& numbers) {
      while (!walk.done()) {
        const ShownFrame frame = walk.next(profile);
        u32& known = frame.function ? by_frame[2 * size_t{*frame.function} + frame.inlined] : by_frame.back();
        if (known == kNoNumber) known = meet(of_frame(frame));
        numbers.push_back(known);
      }
    };
    const auto ranks = [&] {
      std::vector<u32> places(met.size());
      while (!met.empty()) {
        auto first = met.extract(met.begin());
        places[first.mapped()] = static_cast<u32>(labels.size());
        labels.push_back(std::move(first.key()));
      }
      return places;
    };
    return {profile, events, {heading, append, ranks}};
  }
};

}  // namespace prof
