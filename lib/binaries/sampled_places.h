// The places that samples hold, and the names of those whose files have been closed.
#pragma once

#include <map>

#include "jit/jit_code.h"
#include "process/process_model.h"
#include "symbols/symbolizer.h"

namespace prof {

// The offsets that samples hold in each image, ascending.
using UsedPlaces = std::map<ImageId, std::vector<u64>>;

// A place that is sampled again this long after it was noted must be noted again.
inline constexpr u64 kPlaceRenewalNs = 30 * kNsPerSecond;

// Several threads may use it at once. None holds up another while it reads a file.
class SampledPlaces {
 public:
  struct InImage {
    Image image;
    std::vector<u64> offsets;  // ascending
  };

  SampledPlaces();
  ~SampledPlaces();

  void note(const ImageTable& images, std::span<const Place> places, u64 time_ns);
  // Forgets places that were last sampled well before then, unless their images are `wanted`.
  void forget_before(u64 time_ns, std::span<const Image* const> wanted);

  UsedPlaces all() const;
  JitAddresses in_generated_code() const;
  // The second gives each place that is first noted after a call of the first, once.
  void list_new_places();
  std::vector<InImage> take_new_places();

  // Names every place in the chosen images, and keeps the names.
  void name_for_good(const std::function<bool(const Image&)>& chosen, const Symbolizer& symbolizer);
  // From the names that were kept; empty unless all were.
  std::optional<ImageNames> recall(const Image& image, std::span<const u64> offsets) const;
  // Likewise, but `symbolizer` is asked for the others.
  ImageNames name(const Image& image, std::span<const u64> offsets, const Symbolizer& symbolizer) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace prof
