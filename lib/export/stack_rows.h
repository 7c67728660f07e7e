// A Profile's entries as rows of numbers, merged and in order: what the formats that list stacks are written from.
//
// A format numbers things by their content, so its rows do not depend on how threads shared the reading.
#pragma once

#include <algorithm>
#include <functional>
#include <numeric>

#include "export/exported_events.h"

namespace prof {

// The order of 0 to `count` by `key`.
template <typename Key>
std::vector<u32> order_by(size_t count, Key key) {
  std::vector<u32> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](u32 a, u32 b) { return key(a) < key(b); });
  return order;
}

// Each is true for what some entry of the events refers to.
struct UsedParts {
  std::vector<bool> locations;
  std::vector<bool> threads;
  bool has_cut_stack = false;
};

UsedParts find_used_parts(const Profile& profile, std::span<const ExportedEvent> events);

inline constexpr std::string_view kCutFrame = "[cut]";

// A row is its entry's heading, then `cut` if the stack is, then the numbers of each location from the outermost.
struct RowNumbering {
  std::function<u32(const Profile::Entry& entry)> heading;
  u32 cut = 0;
  std::vector<u32> numbers;
  std::vector<u32> first_number;  // by location, and one more for the end
};

class StackRows {
 public:
  struct Row {
    std::span<const u32> numbers;
    u64 samples = 0;
    u64 period = 0;
  };

  StackRows(const Profile& profile, const ExportedEvent& event, const RowNumbering& numbering);

  auto begin() const { return rows_.begin(); }
  auto end() const { return rows_.end(); }

 private:
  std::vector<std::vector<u32>> storage_;
  std::vector<Row> rows_;
};

}  // namespace prof
