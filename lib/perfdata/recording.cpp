#include "perfdata/recording.h"

#include "perfdata/batches.h"
#include "perfdata/copy_origin.h"
#include "perfdata/file_kind.h"
#include "perfdata/scan.h"

namespace prof {
namespace {

// A file is taken for anyone's perf.data until a sealed block turns up in it. One that yields no records that way
// may be prof's with a damaged header, so its blocks are looked for too.
Result<Contents> survey_input(const Input& input) {
  const Result<Container> container = read_container(input);
  Buffer head;
  if (!container && is_tar_archive(PROF_TRY(input.read(0, kFileHeadSize, head)))) return fail(container.error());
  const Metadata described = container ? container->metadata : Metadata();
  Surveyor plain(described, input.stored_size());
  bool met_block = false;
  if (container) {
    for (const Notice& damage : container->damage) plain.add_damage(damage);
    met_block = !PROF_TRY(scan_records(input, *container, plain));
    if (plain.refused() || (!met_block && plain.saw_kernel_record())) return std::move(plain).finish(false);
  }
  Surveyor sealed(described, input.stored_size());
  if (PROF_TRY(scan_blocks(input, sealed))) {
    if (container && container->damage.empty() && !sealed.end_mark() && !sealed.refused()) {
      Surveyor rewritten(described, input.stored_size());
      if (PROF_TRY(scan_rewritten_blocks(input, container->data_end, rewritten)))
        return std::move(rewritten).finish(true);
    }
    return std::move(sealed).finish(true);
  }
  if (!container) return fail(container.error());
  if (met_block) plain.add_damage({"it is cut short or damaged in its first block, and no other follows"});
  return std::move(plain).finish(false);
}

}  // namespace

struct Recording::State {
  std::string path;
  std::shared_ptr<ReadProgress> progress;
  Input input;
  Contents contents;
  std::vector<KeptRecord> side_band;
};

Recording::Recording(std::unique_ptr<State> state) : state_(std::move(state)) {}
Recording::Recording(Recording&& other) noexcept = default;
Recording::~Recording() = default;

Result<Recording> Recording::open(const std::string& path, std::shared_ptr<ReadProgress> progress) {
  const std::string name = path == "-" ? "standard input" : path;
  Result<Input> input = Input::open(path);
  if (input) input->report_to(*progress);
  progress->start_pass(ReadProgress::Stage::Checking);
  Result<Contents> contents = input ? survey_input(*input) : fail(input.error());
  if (!contents && input && !input->damage().empty()) {
    return fail_in(name, fail_in(input->damage().front().message, contents.error()).value());
  }
  if (!contents) return fail_in(name, contents.error());
  if (contents->events.size() == 0)
    return fail(fmt::format("{}: it is cut short or damaged, and lists no events", name));

  contents->survey.file_bytes = input->stored_size();
  contents->survey.damage.insert(contents->survey.damage.begin(), input->damage().begin(), input->damage().end());
  contents->survey.modified_ns = input->modified_ns();
  apply_origin(contents->attachments, contents->survey);
  for (Notice& damage : contents->survey.damage) damage.message = fmt::format("{}: {}", name, damage.message);
  auto state = std::make_unique<State>(State{name, std::move(progress), std::move(*input), std::move(*contents)});
  for (const Record record : Records(state->contents.kept_records)) {
    state->side_band.push_back({record, state->contents.kept_positions[state->side_band.size()]});
  }
  return Recording(std::move(state));
}

const std::string& Recording::path() const { return state_->path; }
const Metadata& Recording::metadata() const { return state_->contents.metadata; }
const EventTable& Recording::events() const { return state_->contents.events; }
const Survey& Recording::survey() const { return state_->contents.survey; }
ReadProgress& Recording::progress() const { return *state_->progress; }
const std::vector<KeptRecord>& Recording::side_band() const { return state_->side_band; }
const std::vector<Attachment>& Recording::attachments() const { return state_->contents.attachments; }

const std::vector<AuxChunk>& Recording::aux_chunks() const { return state_->contents.aux_chunks; }

Result<Bytes> Recording::read_aux(const AuxChunk& chunk, Buffer& buffer, u64 start, u64 size) const {
  if (start >= chunk.size) return Bytes();
  progress().enter(ReadProgress::Stage::Reading);
  const Result<Bytes> bytes = state_->input.read(chunk.file_offset + start, std::min(size, chunk.size - start), buffer);
  return bytes ? bytes : fail_in(path(), bytes.error());
}

Status Recording::read_batches(size_t workers, const BatchVisitor& visit) const {
  progress().start_pass(ReadProgress::Stage::Reading);
  const Status status = read_extents(state_->input, state_->contents.extents, workers, visit);
  return status ? status : fail_in(path(), status.error());
}

Result<std::optional<TimeRange>> Recording::sample_times() const {
  std::optional<TimeRange> times = metadata().sample_times;
  if (times) return times;
  PROF_TRY(read_batches(1, [&](size_t /*worker*/, const Batch& batch) {
    for (const Record record : Records(batch.records)) {
      const u64 time_ns = record.type() == PERF_RECORD_SAMPLE ? events().sample_id(record).time_ns : 0;
      if (time_ns != 0) widen(times, time_ns);
    }
    return true;
  }));
  return times;
}

}  // namespace prof
