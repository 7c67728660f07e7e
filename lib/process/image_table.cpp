#include "process/image_table.h"

#include <sys/sysmacros.h>

namespace prof {
namespace {

constexpr std::string_view kKernelName = "[kernel.kallsyms]";

u64 content_hash_of(const MapRecord& record) {
  // Old kernels widen a negative generation.
  const bool widened = record.inode_generation >> 32 == ~u32{0};
  return (record.inode_generation & kContentHashMark) && !widened ? record.inode_generation : 0;
}

u64 end_of(u64 start, u64 size) { return size > ~start ? ~u64{0} : start + size; }

}  // namespace

bool is_anonymous_path(std::string_view path) {
  for (const std::string_view prefix : {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "[heap", "[stack", "[anon"}) {
    if (path.starts_with(prefix)) return true;
  }
  return path.empty();
}

bool holds_generated_code(const MapRecord& record) {
  // A memfd lets a runtime map its code twice, to write and to run. One that has been identified holds a program.
  const bool identified = !record.build_id.empty() || content_hash_of(record) > kContentHashMark;
  return record.executable && (is_anonymous_path(record.path) || (record.path.starts_with("/memfd:") && !identified));
}

ImageTable::ImageTable() {
  images_.push_back(std::make_unique<Image>());
  images_.push_back(std::make_unique<Image>(Image{.kind = Image::Kind::Kernel, .path = std::string(kKernelName)}));
  for (const char* name : {"[guest.user]", "[guest.kernel]", "[hypervisor]"})
    images_.push_back(std::make_unique<Image>(Image{.path = name}));
  for (size_t slot = 0; slot < kLanguageSlots; ++slot)
    images_.push_back(std::make_unique<Image>(image_of_language(static_cast<Language>(slot))));
}

void ImageTable::set_build_id(std::string_view path, Bytes build_id) {
  build_ids_[std::string(path)].assign(build_id.begin(), build_id.end());
  if (path == kKernelName) images_[kKernel]->build_id.assign(build_id.begin(), build_id.end());
}

Mapping ImageTable::add(const MapRecord& record) {
  Mapping mapping{record.start, end_of(record.start, record.size), record.file_offset};
  const bool in_kernel = record.cpu_mode == PERF_RECORD_MISC_KERNEL;
  if (in_kernel && record.path.starts_with(kKernelName.substr(0, kKernelName.size() - 1))) {
    return add_kernel(record, mapping);
  }
  if (!in_kernel && holds_generated_code(record)) {
    return {mapping.start, mapping.end, mapping.start, add_jit(record.pid), true};
  }
  Image image{.path = std::string(record.path), .build_id = Buffer(record.build_id.begin(), record.build_id.end())};
  if (in_kernel) {
    // Not a module: x86's entry trampolines, which kallsyms names at their own addresses.
    if (!record.path.starts_with('/') && !record.path.starts_with('['))
      return {mapping.start, mapping.end, mapping.start, kKernel};
    image.kind = Image::Kind::Module;
    mapping.offset = 0;
  } else if (is_anonymous_path(record.path)) {
    image.kind = Image::Kind::Anonymous;
    mapping.offset = record.start;
  } else if (record.path == "[vdso]") {
    image.kind = Image::Kind::Vdso;
    // A 32-bit process on a 64-bit kernel has another one, under the same name. An ordinary user's recording does not
    // say where the kernel is.
    const u64 anchor = images_[kKernel]->anchor_address;
    const bool wide_kernel = anchor == 0 ? sizeof(void*) == 8 : anchor >> 32 != 0;
    if (wide_kernel && record.start >> 32 == 0) image.path = "[vdso32]";
    mapping.offset = 0;
  } else {
    image.kind = Image::Kind::File;
    image.device = makedev(record.device_major, record.device_minor);
    image.inode = record.inode;
    image.content_hash = content_hash_of(record);
  }
  if (const auto known = build_ids_.find(image.path);
      known != build_ids_.end() && image.build_id.empty() && image.content_hash == 0) {
    image.build_id = known->second;
  }
  mapping.image = intern(std::move(image));
  return mapping;
}

// The path ends with a symbol's name, and the file offset is that symbol's address.
Mapping ImageTable::add_kernel(const MapRecord& record, Mapping mapping) {
  Image& kernel = *images_[kKernel];
  kernel.anchor_symbol = record.path.substr(std::min(record.path.size(), kKernelName.size()));
  kernel.anchor_address = record.file_offset;
  if (!record.build_id.empty()) kernel.build_id.assign(record.build_id.begin(), record.build_id.end());
  return {mapping.start, mapping.end, mapping.start, kKernel};
}

Mapping ImageTable::add(const KernelSymbolRecord& record) {
  Mapping mapping{record.start, end_of(record.start, record.size), record.start, kUnmapped};
  if (!record.removed) {
    mapping.offset = 0;
    mapping.image = intern({.kind = Image::Kind::KernelSymbol, .path = std::string(record.name)});
  }
  return mapping;
}

ImageId ImageTable::add_jit(u32 pid) { return intern({.kind = Image::Kind::Anonymous, .path = "//anon", .pid = pid}); }

std::vector<ImageId> ImageTable::remove_unused(const std::unordered_set<ImageId>& in_use) {
  std::vector<ImageId> removed;
  std::erase_if(by_identity_, [&](const auto& entry) {
    if (in_use.contains(entry.second)) return false;
    removed.push_back(entry.second);
    images_[entry.second].reset();
    return true;
  });
  return removed;
}

ImageId ImageTable::intern(Image image) {
  const auto [entry, added] = by_identity_.try_emplace(identity_of(image), images_.size());
  if (added) images_.push_back(std::make_unique<Image>(std::move(image)));
  return entry->second;
}

}  // namespace prof
