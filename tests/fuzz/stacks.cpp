// The unwinder, on sound binaries. An input is an attr, then records: mappings, and samples with any registers, stack
// and chain.
#include <sys/utsname.h>

#include "fuzz/unwinding.h"

namespace prof {
namespace {

Architecture own_architecture() {
  utsname system{};
  ::uname(&system);
  return find_architecture(system.machine).value();
}

std::optional<NamedElf> seed_binary(const Image& image) {
  static const auto root = seed_root();
  auto file = image.kind == Image::Kind::Vdso ? own_vdso()
                                              : open_in_root(root.get(), image.path).and_then(ElfFile::from_descriptor);
  return file ? std::optional(NamedElf{std::move(*file)}) : std::nullopt;
}

}  // namespace

void fuzz_one(Bytes input) {
  Cursor in(input);
  const Attr attr = take_attr(in);
  ProcessModel model;
  UnwindTables tables(own_architecture(), model.images(), {.binary = seed_binary});
  Unwinder unwinder(tables);
  u64 moment = 0;
  for (const Record record : Records(in.rest())) {
    Sample sample;
    if (record.type() != PERF_RECORD_SAMPLE) {
      if (const std::optional<Sideband> sideband = parse_sideband(record)) model.apply(*sideband, ++moment);
    } else if (parse_sample(attr, record, sample)) {
      // In an allocation of its own, so that reading past either end is seen.
      const Buffer stack(sample.user_stack.begin(), sample.user_stack.end());
      sample.user_stack = stack;
      check_unwinding(unwinder, attr, sample, model.at(sample.pid, sample.tid, moment));
    }
  }
}

}  // namespace prof
