#include "agent/interval_names.h"

#include "symbols/stored_names.h"

namespace prof {
namespace {

constexpr size_t kMostJitNoticesInInterval = 20;

}  // namespace

std::vector<Attachment> IntervalNames::add(std::span<const SampledPlaces::InImage> places) {
  std::vector<Attachment> attachments;
  JitAddresses generated;
  for (const SampledPlaces::InImage& in_image : places) {
    const Image& image = in_image.image;
    if (image.is_jit()) generated[image.pid] = in_image.offsets;
    if (image.kind == Image::Kind::Anonymous || image.kind == Image::Kind::KernelSymbol) continue;
    Used& used = images_.try_emplace(identity_of(image), Used{image}).first->second;
    for (const u64 offset : in_image.offsets) {
      if (used.offsets.insert(offset).second) used.waiting.insert(offset);
    }
  }
  for (auto& [identity, used] : images_) {
    if (!used.waiting.empty()) add_functions(used, attachments);
  }
  if (!generated.empty()) add_generated_code(generated, attachments);
  return attachments;
}

void IntervalNames::add_functions(Used& used, std::vector<Attachment>& out) {
  const std::vector<u64> offsets(used.waiting.begin(), used.waiting.end());
  if (functions_.learn(used.image, offsets, false)) used.waiting.clear();
  ImageNames names = functions_.recall(used.image, offsets);
  std::erase_if(names.functions, [&](const auto& function) { return used.stored_starts.contains(function.start); });
  for (const ImageNames::Function& function : names.functions) used.stored_starts.insert(function.start);
  if (!names.functions.empty())
    out.push_back({AttachmentKind::Functions, encode_functions(used.image, std::move(names))});
}

// It is gathered as the interval goes, since a process takes its files along. There is a part even without names, so
// that no reader looks for files that were not there at the time.
void IntervalNames::add_generated_code(const JitAddresses& sampled, std::vector<Attachment>& out) {
  JitCode read = tracker_.generated_code(sampled);
  const bool is_first = !code_;
  JitCode& code = is_first ? code_.emplace() : *code_;
  for (const Notice& notice : read.notices) {
    if (code.notices.size() < kMostJitNoticesInInterval && std::ranges::count(code.notices, notice) == 0)
      code.notices.push_back(notice);
  }
  JitCode part = stored_code_.take_new(std::move(read));
  if (is_first || !part.processes.empty()) out.push_back({AttachmentKind::JitPart, encode_jit_code(part)});
  for (auto& [pid, process] : part.processes) {
    JitProcess& whole = code.processes[pid];
    whole.parent = process.parent;
    whole.forked_ns = process.forked_ns;
    std::ranges::move(process.functions, std::back_inserter(whole.functions));
  }
}

std::vector<Attachment> IntervalNames::all() {
  std::vector<Attachment> attachments;
  for (const auto& [identity, used] : images_) {
    const std::vector<u64> offsets(used.offsets.begin(), used.offsets.end());
    functions_.learn(used.image, offsets, true);
    attachments.push_back(
        {AttachmentKind::Names, encode_names(used.image, offsets, functions_.recall(used.image, offsets))});
  }
  if (code_) attach_jit_code(*code_, attachments);
  return attachments;
}

bool IntervalNames::has_module(std::string_view path) const {
  return std::ranges::any_of(images_, [&](const auto& used) {
    return used.second.image.kind == Image::Kind::Module && used.second.image.path == path;
  });
}

}  // namespace prof
