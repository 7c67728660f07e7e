#include "unwind/rule_store.h"

#include <utility>

#include "base/units.h"

namespace prof {
namespace {

constexpr size_t kFirstSlots = 1 << 10;
constexpr size_t kMostSlots = 1 << 18;  // 16 MB

bool is_made_for(const ElfFile& file, const CallingConvention& convention) {
  const GElf_Ehdr& header = file.header();
  return header.e_machine == convention.elf_machine && header.e_ident[EI_CLASS] == ELFCLASS64 &&
         header.e_ident[EI_DATA] == ELFDATA2LSB;
}

UnwindRule rule_without_file(const Image& image) {
  constexpr UnwindRule kGenerated{UnwindRule::Kind::NoTable, UnwindRule::Call::Unseen, UnwindRule::Evidence::Habit};
  if (image.kind == Image::Kind::Anonymous) return image.pid == 0 ? UnwindRule() : kGenerated;
  if (image.kind != Image::Kind::File && image.kind != Image::Kind::Vdso) return {};
  return {.kind = UnwindRule::Kind::NoTable, .call = UnwindRule::Call::Unseen, .lacks_file = true};
}

}  // namespace

RuleStore::RuleStore(Architecture architecture, const ImageTable& images, UnwindTables::Files files)
    : convention_(convention_of(architecture)), images_(images), files_(std::move(files)) {}

UnwindRule RuleStore::rule_at(Place place, bool is_return) {
  const auto rule =
      with_file(place.image, [&](FileRules& rules) { return std::optional(rules.rule_at(place.offset, is_return)); });
  return rule ? *rule : rule_without_file(images_[place.image]);
}

// A rule takes a few microseconds, which is less than going to sleep and being woken.
std::unique_lock<std::mutex> RuleStore::lock_soon(std::mutex& mutex) {
  constexpr u64 kLongestSpinNs = 20'000;
  std::unique_lock lock(mutex, std::try_to_lock);
  if (lock) return lock;
  for (const u64 until_ns = monotonic_ns() + kLongestSpinNs; !lock.try_lock();) {
    if (monotonic_ns() > until_ns) return std::unique_lock(mutex);
  }
  return lock;
}

RuleStore::Entry& RuleStore::entry_of(ImageId image) {
  const std::lock_guard lock(mutex_);
  return entries_[image];
}

void RuleStore::open(ImageId image, Entry& entry) {
  entry.opened = true;
  const Image::Kind kind = images_[image].kind;
  if (kind != Image::Kind::File && kind != Image::Kind::Vdso) return;
  auto binary = files_.binary(images_[image]);
  if (binary && is_made_for(binary->file, convention_)) entry.rules.emplace(std::move(*binary), convention_, files_);
}

std::vector<ImageId> RuleStore::opened() {
  const std::lock_guard lock(mutex_);
  std::vector<ImageId> images;
  for (const auto& [image, entry] : entries_) images.push_back(image);
  return images;
}

void RuleStore::forget(ImageId image) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(image);
  if (found == entries_.end()) return;
  if (!found->second.rules) ++epoch_;
  entries_.erase(found);
}

RuleCache::RuleCache(RuleStore& store) : store_(store), slots_(kFirstSlots) {}

void RuleCache::enter(const AddressSpace& space) {
  space_ = &space;
  mapping_ = &no_mapping_;
  if (const u64 epoch = store_.epoch(); std::exchange(epoch_, epoch) != epoch) {
    std::fill(slots_.begin(), slots_.end(), Slot());
    used_ = 0;
  }
}

bool RuleCache::find_mapping(u64 address) {
  const Mapping* found = space_->find(address);
  if (found != nullptr) mapping_ = found;
  return found != nullptr;
}

const UnwindRule& RuleCache::fill(u64 position) {
  // Generated code has one rule throughout, and would only crowd out the rest.
  const Image& image = store_.image(mapping_->image);
  if (image.kind == Image::Kind::Anonymous) return fileless_ = rule_without_file(image);

  if (used_ * 2 >= slots_.size()) {
    const bool grows = slots_.size() < kMostSlots;
    const auto old = std::exchange(slots_, std::vector<Slot>(slots_.size() * (grows ? 2 : 1)));
    used_ = 0;
    for (const Slot& slot : old) {
      if (grows && slot.image != kFree) insert(slot);
    }
  }
  const bool is_return = position & 1;
  return insert({position, mapping_->image, store_.rule_at({mapping_->image, (position >> 1) + is_return}, is_return)});
}

const UnwindRule& RuleCache::insert(const Slot& slot) {
  size_t index = slot_of(slot.image, slot.position);
  while (slots_[index].image != kFree) index = (index + 1) & (slots_.size() - 1);
  ++used_;
  return (slots_[index] = slot).rule;
}

}  // namespace prof
