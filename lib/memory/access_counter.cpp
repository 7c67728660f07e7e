#include "memory/access_counter.h"

namespace prof {

void AccessCounter::weigh(Record /*record*/) {
  const std::optional<MemoryEvent>& event = events_[reader_.event()];
  if (!event) return;
  if (event->registers.kind == IbsKind::None) {
    count(*event, access_of(reader_.attr(), sample_));
  } else if (const std::optional<IbsSample> registers = IbsSample::parse(event->registers, sample_.raw)) {
    count(*event, access_of(*registers));
  } else {
    ++malformed_;
  }
}

void AccessCounter::move_entries_to(std::span<Profile::Entry> entries) {
  auto entry = entries.begin();
  for (const auto& [site, total] : sites) {
    const auto [event, thread, stack] = site;
    *entry++ = {.event = event,
                .thread = thread,
                .stack = stack,
                .weight = total.weight,
                .squared_periods = total.squared_costs};
  }
}

void AccessCounter::count(const MemoryEvent& event, const MemoryAccess& access) {
  const AccessSite site{event.event, reader_.thread(), reader_.stack()};
  SiteTotal& total = sites[site];
  const bool is_timed = access.load || access.fetch;
  const u64 cost_per_event = is_timed ? (event.has_latency ? access.latency_cycles : 1) : u64{access.mispredicted};
  const u64 cost = std::max<u64>(sample_.period, 1) * cost_per_event;
  total.weight += {1, cost};
  total.squared_costs += static_cast<double>(cost) * static_cast<double>(cost);
  total.without_code_address += reader_.lacks_address();

  const auto period = static_cast<double>(std::max<u64>(sample_.period, 1));
  const AccessCounts timed{.samples = 1,
                           .latency_cycles = access.latency_cycles,
                           .misses = access.fetch_missed_cache,
                           .l1_tlb_misses = access.missed_l1_tlb,
                           .tlb_misses = access.missed_tlb,
                           .cost = event.has_latency ? period * static_cast<double>(access.latency_cycles) : period};
  const auto counts_of = [&](AccessKind kind) -> AccessCounts& {
    return accesses[Key{site, kind, MemoryLevel::Unknown, DataKey()}];
  };
  if (access.load) {
    const DataKey data = access.address ? locate_data(*access.address, reader_.task()) : DataKey();
    accesses[Key{site, AccessKind::Load, access.level, data}] += timed;
  }
  if (access.store)
    counts_of(AccessKind::Store) +=
        {.samples = 1, .l1_tlb_misses = access.missed_l1_tlb, .tlb_misses = access.missed_tlb};
  if (access.branch)
    counts_of(AccessKind::Branch) +=
        {.samples = 1, .misses = access.mispredicted, .cost = access.mispredicted ? period : 0};
  if (access.fetch) counts_of(AccessKind::Fetch) += timed;
}

DataKey AccessCounter::locate_data(u64 address, const SampleReader::Task& task) const {
  if (address >> 63 != 0) return {.address = address, .mapping = ImageTable::kKernel};
  DataKey key{task.pid, address};
  const AddressSpace& space = task.state.user->space;
  const Mapping* mapping = space.find(address);
  if (mapping == nullptr) return key;
  key.mapping = mapping->image;
  // Past its first page, a binary's zero-filled data is anonymous memory that follows the file's last mapping.
  if (images_[mapping->image].kind == Image::Kind::Anonymous) mapping = space.find(mapping->start - 1);
  if (mapping != nullptr && images_[mapping->image].kind == Image::Kind::File) {
    key.file = mapping->image;
    key.file_offset = mapping->offset_of(address);
  }
  return key;
}

}  // namespace prof
