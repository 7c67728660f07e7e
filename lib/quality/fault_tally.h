// Adds up the samples that have one kind of fault, and says which causes and binaries are worth a warning.
#pragma once

#include <algorithm>
#include <functional>
#include <map>

#include "quality/quality.h"
#include "quality/remedies.h"

namespace prof {

// Nearly every recording has a few samples in the loader or in an exiting thread. The manual gives this figure.
inline constexpr u64 kLeastFaultySamples = 5;

// Only all is "100%", and only none is "0%".
template <typename Number>
std::string percent_of(Number part, Number whole) {
  if (part == 0 || part == whole) return part == 0 ? "0%" : "100%";
  return fmt::format("{:.1f}%", std::clamp(100 * static_cast<double>(part) / static_cast<double>(whole), 0.1, 99.9));
}

struct Portion {
  // A whole number, so that its sums do not depend on the order of the entries.
  static constexpr double kAverageSample = 1 << 16;
  u64 weight = 0;
  u64 samples = 0;
  bool measured = false;  // it has a wait, which is timed, so that a single one is no matter of chance

  Portion& operator+=(const Portion& other) {
    weight += other.weight;
    samples += other.samples;
    measured |= other.measured;
    return *this;
  }
};

class FaultTally {
 public:
  FaultTally(std::string_view kind, std::string_view predicate) : kind_(kind), predicate_(predicate) {}

  // `detail` stands for the cause.
  void add(ImageId image, u32 detail, Portion portion) {
    portions_[{image, detail}] += portion;
    total_ += portion;
  }

  using Explain = std::function<Diagnosis(const Profile::Binary& binary, u32 detail)>;
  // If there are too many: the main cause, and each other cause or binary that would be too much alone.
  std::vector<Shortfall> shortfalls(const Profile& profile, u64 whole, u64 tolerated_percent,
                                    const Explain& explain) const;

 private:
  using BinaryKey = std::pair<std::string_view, std::string_view>;
  static BinaryKey key_of(const Profile::Binary& binary) { return {binary.name, binary.image.path}; }

  struct Share {
    u64 weight = 0;
    u32 pid = 0;
    Diagnosis diagnosis;
  };
  struct Cause {
    Portion total;
    std::map<BinaryKey, Share> binaries;
  };

  Shortfall describe(const Profile& profile, const Cause& cause, u64 whole) const;

  std::string_view kind_;
  std::string_view predicate_;  // "of stacks are cut"
  std::map<std::pair<ImageId, u32>, Portion> portions_;
  Portion total_;
};

}  // namespace prof
