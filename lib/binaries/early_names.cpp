#include "binaries/early_names.h"

#include <algorithm>

#include "base/hash.h"
#include "base/units.h"
#include "symbols/stored_names.h"

namespace prof {
namespace {

constexpr u64 kShortestNamingPauseNs = 1500 * kNsPerMs;
constexpr u64 kLongestNamingPauseNs = 8 * kNsPerSecond;
// Between those, the pause is this many times the CPU time that the naming took.
constexpr u64 kNamingPauseFactor = 25;

// Whether any of the disjoint ranges, given as ends by start, meets [start, end).
bool meets_extent(const std::map<u64, u64>& extents, u64 start, u64 end) {
  const auto after = extents.lower_bound(end);
  return after != extents.begin() && std::prev(after)->second > start;
}

void merge_extent(std::map<u64, u64>& extents, u64 start, u64 end) {
  while (meets_extent(extents, start, end)) {
    const auto met = extents.extract(std::prev(extents.lower_bound(end)));
    start = std::min(start, met.key());
    end = std::max(end, met.mapped());
  }
  extents[start] = end;
}

}  // namespace

EarlyNames::EarlyNames(SampledPlaces& places, SymbolOptions options, RecordedMachine machine,
                       ReadGenerated read_generated)
    : places_(places),
      options_(std::move(options)),
      machine_(std::move(machine)),
      read_generated_(std::move(read_generated)),
      due_ns_(monotonic_ns() + kShortestNamingPauseNs) {
  options_.inlines = options_.lines = false;
}

std::vector<Attachment> EarlyNames::take_due() {
  std::vector<Attachment> attachments;
  if (monotonic_ns() < due_ns_) return attachments;
  const u64 before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
  for (SampledPlaces::InImage& places : places_.take_new_places()) add_functions(std::move(places), attachments);
  add_generated_code(attachments);
  const u64 spent_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
  due_ns_ = monotonic_ns() + std::clamp(spent_ns * kNamingPauseFactor, kShortestNamingPauseNs, kLongestNamingPauseNs);
  return attachments;
}

void EarlyNames::add_functions(SampledPlaces::InImage places, std::vector<Attachment>& out) {
  const Image& image = places.image;
  if (image.kind == Image::Kind::Anonymous || image.kind == Image::Kind::KernelSymbol) return;
  const auto [known, is_new] = extents_.try_emplace(identity_of(image));
  std::map<u64, u64>& extents = known->second;
  std::erase_if(places.offsets, [&](u64 offset) { return meets_extent(extents, offset, offset + 1); });
  if (places.offsets.empty()) return;

  // A symbolizer reads the kernel's symbols once, which may have been before this module was loaded.
  if (!symbolizer_) symbolizer_.emplace(options_, machine_);
  ImageNames names = places_.name(image, places.offsets, *symbolizer_);
  if (is_new && image.kind == Image::Kind::Module && names.functions.empty()) {
    names = symbolizer_.emplace(options_, machine_).name(image, places.offsets);
  }
  if (names.functions.empty()) return;
  for (const ImageNames::Function& function : names.functions) {
    if (function.size != 0) extents[function.start] = function.start + function.size;
  }
  out.push_back({AttachmentKind::Functions, encode_functions(image, std::move(names))});
}

// Every address is looked up again, as other code may have come to it.
void EarlyNames::add_generated_code(std::vector<Attachment>& out) {
  const JitAddresses sampled = places_.in_generated_code();
  if (sampled.empty()) return;
  const JitCode part = generated_.take_new(read_generated_(sampled));
  if (!part.processes.empty()) out.push_back({AttachmentKind::JitPart, encode_jit_code(part)});
}

JitCode StoredJitCode::take_new(JitCode&& code) {
  JitCode part;
  const auto is_new = [&](std::string_view name, std::array<u64, 4> numbers) {
    return hashes_.insert(hash64(as_bytes(name), hash64(bytes_of(numbers)))).second;
  };
  for (auto& [pid, process] : code.processes) {
    JitProcess fresh{process.parent, process.forked_ns};
    std::map<u64, u64> extents;
    for (JitFunction& function : process.functions) {
      // Without times only their order says which replaced which, so what follows a new one is stored again.
      const u64 end = function.start + function.size;
      if (!is_new(function.name, {pid, function.start, end, function.loaded_ns}) &&
          (function.dating == JitFunction::Dating::Timed || !meets_extent(extents, function.start, end))) {
        continue;
      }
      merge_extent(extents, function.start, end);
      function.lines.clear();
      fresh.functions.push_back(std::move(function));
    }
    if (is_new({}, {pid, process.parent}) || !fresh.functions.empty()) part.processes[pid] = std::move(fresh);
  }
  return part;
}

}  // namespace prof
