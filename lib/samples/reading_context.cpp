#include "samples/reading_context.h"

#include "process/replay.h"
#include "symbols/kernel_listing.h"
#include "symbols/origin.h"
#include "symbols/recorded_machine.h"
#include "symbols/simpleperf_names.h"
#include "unwind/found_files.h"

namespace prof {
namespace {

// Recorders ask for all the general registers, and no two architectures that Linux samples have the same set.
std::string architecture_by_registers(const EventTable& events) {
  constexpr u64 kX86FlagsAndSegments = 0xe00;
  constexpr u64 kArmVectorGranule = u64{1} << 46;
  for (const RecordedEvent& event : events.all()) {
    const u64 mask = event.attr.sample_regs_user;
    if ((mask & ~kX86FlagsAndSegments) == registers_for_unwinding(Architecture::X86_64)) return "x86_64";
    if ((mask & ~kArmVectorGranule) == registers_for_unwinding(Architecture::Aarch64)) return "aarch64";
  }
  return {};
}

// The kernel's build-id may have come in its mapping record.
RecordedMachine machine_of(const Recording& recording, const ProcessModel& model) {
  RecordedMachine machine = recorded_machine(recording.metadata(), recording.survey().modified_ns);
  machine.kernel_build_id = model.images()[ImageTable::kKernel].build_id;
  if (machine.architecture.empty()) machine.architecture = architecture_by_registers(recording.events());
  for (const Attachment& attachment : recording.attachments()) {
    if (attachment.kind == AttachmentKind::Vdso) machine.vdso = attachment.content;
  }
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

// Only for a recording that will probably need it. Where no thread can be had, naming reads it as usual.
std::future<void> ReadingContext::read_kernel_listing_ahead() {
  const auto stores_names = [](const Attachment& attachment) { return attachment.kind == AttachmentKind::Names; };
  const auto samples_kernel = [](const RecordedEvent& event) { return !event.attr.exclude_kernel; };
  if (std::ranges::any_of(recording_.attachments(), stores_names) || !options_.vmlinux.empty() ||
      options_.kernel_listing || std::ranges::none_of(recording_.events().all(), samples_kernel) ||
      !compare_with_this_machine(recorded_machine(recording_.metadata(), 0), options_.roots).same_kernel) {
    return {};
  }
  options_.kernel_listing = std::make_shared<KernelListing>(options_);
  return std::async(std::launch::async | std::launch::deferred,
                    [listing = options_.kernel_listing] { listing->read(); });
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

std::vector<Notice> ReadingContext::notices() const {
  std::vector<Notice> notices = jit_ ? jit_->notices() : std::vector<Notice>();
  if (std::optional<Notice> notice = deferred_.notice()) notices.push_back(std::move(*notice));
  const auto has_copies = [](const RecordedEvent& event) { return event.attr.sample_type & PERF_SAMPLE_STACK_USER; };
  if (!unwind_tables_ && std::ranges::any_of(recording_.events().all(), has_copies)) {
    notices.push_back({fmt::format("prof cannot unwind the stack copies of {}, so user callers are missing",
                                   machine_.architecture.empty() ? "an unknown architecture" : machine_.architecture),
                       "record with --call-graph fp"});
  }
  return notices;
}

ImageNames ReadingContext::name(const Image& image, std::span<const u64> offsets) const {
  recording_.progress().enter(ReadProgress::Stage::Naming);
  if (auto stored = simpleperf_names(recording_.metadata(), image, offsets)) return std::move(*stored);
  return image.is_jit() && jit_ ? jit_->name(image.pid, offsets, options_.lines) : names_.name(image, offsets);
}

}  // namespace prof
