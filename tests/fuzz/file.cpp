// The file reader, from opening a recording to its report. An input is a byte that gives its Form and the report's
// options, then a file or the records of one.
#include "fuzz/fuzzing.h"
#include "load/load_profile.h"
#include "perfdata/block.h"
#include "perfdata/layout.h"
#include "views/recording_info.h"
#include "views/report.h"

namespace prof {
namespace {

// A mutated block fails its checksum and is skipped, so all but the first of these make it sound again.
enum class Form { AsItIs, WithChecksums, InPlainBlocks, InCompressedBlocks };

void repair_checksums(Buffer& file) {
  for (size_t at = 0; at + kSealOffsets[1] + sizeof(Seal) <= file.size(); ++at) {
    const std::span<u8> rest = std::span(file).subspan(at);
    if (rest[0] < kRecordEventType || !starts_like_block(rest)) continue;
    const size_t offset = kSealOffsets[load<u32>(rest.data()) == kRecordCompressed];
    const auto seal = load<Seal>(rest.data() + offset);
    const size_t size =
        seal.flags & Seal::kCompressed ? Record::claimed_size(rest) : kSealOffsets[0] + sizeof seal + seal.payload_size;
    u32 sequence = seal.sequence;
    if (size >= offset + sizeof seal && size <= rest.size()) seal_blocks(rest.first(size), seal.recording, sequence);
  }
}

Buffer file_of(Form form, Bytes content) {
  if (form == Form::AsItIs || form == Form::WithChecksums) {
    Buffer file(content.begin(), content.end());
    if (form == Form::WithChecksums) repair_checksums(file);
    return file;
  }
  FileHeader header;
  std::copy(kFileMagic.begin(), kFileMagic.end(), header.magic.begin());
  Buffer file;
  Encoder(file).bytes(bytes_of(header));
  BlockEncoder(form == Form::InCompressedBlocks ? 1 : 0).encode(content, file);
  u32 sequence = 0;
  seal_blocks(std::span(file).subspan(sizeof header), 1, sequence);
  return file;
}

void write_report(const Recording& recording, u8 choices, Sink& out) {
  static const std::string root_path = seed_root_path();
  static const auto root = seed_root();
  constexpr std::string_view kKeys[] = {"comm,dso,sym", "pid,tid,cgroup", "srcline,srcfile", "sym"};
  constexpr std::string_view kGraphs[] = {"fractal", "graph,0,caller", "flat", "folded"};
  ReportOptions options{.grouping = {parse_sort_keys(kKeys[choices & 3]).value(), (choices & 4) != 0}};
  require(parse_call_graph(kGraphs[choices >> 3 & 3], options.call_graph).has_value(), "the style is known");
  const SymbolOptions symbols{
      .roots = {root_path + "/sys", root_path + "/proc"}, .symfs = root, .lines = needs_lines(options.grouping.keys)};

  const Result<Profile> profile = load_profile(recording, {.symbols = symbols});
  if (!profile) return;
  Report report{*profile, {}, assess_quality(*profile, recording.survey().samples)};
  for (const Profile::Event& event : profile->events) report.unfiltered.push_back(event.total);
  write_text_report(out, report, options);
  if (choices & 32) {
    Sink json;
    write_json_report(json, report, options);
  }
}

}  // namespace

void fuzz_one(Bytes input) {
  Cursor in(input);
  const u8 choices = in.u8();
  const Fd file = file_in_memory(file_of(static_cast<Form>(choices & 3), in.rest()));
  const Result<Recording> recording = Recording::open(fmt::format("/proc/self/fd/{}", file.get()));
  if (!recording) return require(!recording.error().message.empty(), "a refusal says why");
  Sink out;
  write_header(out, recording->metadata(), recording->survey(), recording->sample_times().value_or(std::nullopt));
  write_text_stats(out, recording->metadata(), recording->survey(), std::nullopt);
  write_report(*recording, choices >> 2, out);
  require(out.text().find_first_of(std::string_view("\x1b\r\0", 3)) == std::string::npos, "names stay text");
}

}  // namespace prof
