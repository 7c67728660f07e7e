#include "analysis/reading_context.h"

#include "process/replay.h"
#include "symbols/recorded_machine.h"
#include "symbols/simpleperf_names.h"
#include "unwind/found_files.h"

namespace prof {
namespace {

// The kernel's build-id may have come in its mapping record.
RecordedMachine machine_of(const Recording& recording, const ProcessModel& model) {
  RecordedMachine machine = recorded_machine(recording.metadata(), recording.survey().modified_ns);
  machine.kernel_build_id = model.images()[ImageTable::kKernel].build_id;
  return machine;
}

}  // namespace

ReadingContext::ReadingContext(const Recording& recording, SymbolOptions options)
    : recording_(recording),
      options_(std::move(options)),
      jit_(stored_jit_names(recording)),
      model_(replay()),
      machine_(machine_of(recording, model_)),
      symbolizer_(options_, machine_),
      names_(recording.attachments(), options_, symbolizer_) {
  open_unwind_tables();
}

ProcessModel ReadingContext::replay() const {
  return replay_side_band(recording_, jit_ ? jit_->changes() : std::span<const CodeChange>());
}

void ReadingContext::open_unwind_tables() {
  if (const auto architecture = find_architecture(machine_.architecture)) {
    unwind_tables_ = std::make_unique<UnwindTables>(*architecture, model_.images(), files_found_by(symbolizer_));
  }
}

bool ReadingContext::find_jit_names(std::span<const Profile::Location> sampled) {
  if (jit_) return false;
  jit_ = prof::find_jit_names(recording_, machine_, options_.roots, model_.images(), sampled);
  if (jit_->changes().empty()) return false;
  unwind_tables_.reset();
  model_ = replay();
  open_unwind_tables();
  return true;
}

std::vector<Notice> ReadingContext::notices() const { return jit_ ? jit_->notices() : std::vector<Notice>(); }

ImageNames ReadingContext::name(const Image& image, std::span<const u64> offsets) const {
  if (auto stored = simpleperf_names(recording_.metadata(), image, offsets)) return std::move(*stored);
  return image.is_jit() && jit_ ? jit_->name(image.pid, offsets, options_.lines) : names_.name(image, offsets);
}

}  // namespace prof
