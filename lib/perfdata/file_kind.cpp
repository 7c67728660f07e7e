#include "perfdata/file_kind.h"

#include <algorithm>

#include "base/text.h"
#include "perfdata/layout.h"

namespace prof {
namespace {

using namespace std::string_view_literals;

constexpr const char* kNameTheRecording = "name the file that 'prof record' or 'perf record' wrote";
constexpr const char* kUnpackFirst = "unpack it, and name the recording inside";
constexpr const char* kOnlyLittleEndian = "prof reads only little-endian recordings; use perf for this one";

struct Signature {
  std::string_view start;
  const char* what;
  const char* remedy;
};

constexpr Signature kSignatures[] = {
    {"2ELIFREP", "a recording from a big-endian machine", kOnlyLittleEndian},
    {"ELIFFREP", "a recording from a big-endian machine", kOnlyLittleEndian},
    {"PERFFILE\0\0\0\0"sv, "a recording from a big-endian machine", kOnlyLittleEndian},
    {"\177ELF", "an ELF file (a program, a library or a core dump)",
     "to profile a program, run 'prof record -- PROGRAM'"},
    {"version https://git-lfs", "a Git LFS pointer", "fetch the file itself with 'git lfs pull'"},
    {"PK\3\4", "a zip archive", kUnpackFirst},
    {"BZh", "bzip2 data", "decompress it with bunzip2; prof reads gzip, zstd and xz"},
    {"\x04\x22\x4d\x18", "lz4 data", "decompress it with unlz4; prof reads gzip, zstd and xz"},
    {"\x1f\x8b", "gzip data", "decompress it once yourself"},
    {"\x28\xb5\x2f\xfd", "zstd data", "decompress it once yourself"},
    {"\3757zXZ", "xz data", "decompress it once yourself"},
    {"DTiJ", "a jitdump file", "name the recording; prof finds the jitdump by itself"},
    {"\x17\x08\x44tracing", "a trace-cmd trace", "read it with 'trace-cmd report'"},
    {"FLR\0"sv, "a Java Flight Recorder file", "read it with 'jfr print'"},
    {"SIMPLEPERF", "the output of 'simpleperf report-sample'", "name the perf.data that it was made from"},
};

// As in "1234.567890:".
bool is_timestamp_field(std::string_view word) {
  const size_t point = word.find('.');
  return word.ends_with(':') && point != std::string_view::npos && parse_u64(word.substr(0, point)) &&
         parse_u64(word.substr(point + 1, word.size() - point - 2));
}

Error looks_like(std::string_view what, std::string remedy) {
  return {fmt::format("it looks like {}, which prof cannot read", what), std::move(remedy)};
}

Error explain_text(std::string_view text) {
  constexpr const char* kNameTheSource = "name the perf.data that it was made from";
  if (text.find("# Overhead") != std::string_view::npos) return looks_like("the text of a report", kNameTheSource);
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> words = split_words(line);
    if (words.empty() || line.starts_with('#')) continue;
    if (std::any_of(words.begin(), words.end(), is_timestamp_field)) {
      return looks_like("the output of 'perf script'", kNameTheSource);
    }
    if (line.find(';') != std::string_view::npos && parse_u64(words.back())) {
      return looks_like("folded stacks", kNameTheSource);
    }
    if (line.starts_with("[ perf record:")) {
      return looks_like("perf's messages", "the recording itself went to perf.data, or where -o said");
    }
    if (line.starts_with('{')) return looks_like("JSON text", kNameTheRecording);
    if (line.starts_with('<')) return looks_like("HTML or SVG text", kNameTheRecording);
  }
  return looks_like("text", kNameTheRecording);
}

// A protocol buffer that opens with a sample type, or as Go's do, with the time.
bool starts_like_pprof(Bytes head) {
  if (head.size() < 12) return false;
  const bool sample_type = head[0] == 0x0a && head[1] <= 8 && head[2] == 0x08;
  const bool time = head[0] == 0x48 && std::all_of(&head[1], &head[9], [](u8 byte) { return byte >= 0x80; });
  return sample_type || (time && head[9] < 0x80);
}

}  // namespace

size_t leading_text_size(Bytes bytes) {
  const auto is_text = [](u8 byte) {
    return byte >= ' ' || byte == '\n' || byte == '\t' || byte == '\r' || byte == 033;
  };
  return static_cast<size_t>(std::find_if_not(bytes.begin(), bytes.end(), is_text) - bytes.begin());
}

size_t messages_before_recording(Bytes head) {
  const size_t size = leading_text_size(head);
  const bool found = as_text(head.first(size)).ends_with(kFileMagic) && head.size() - size >= sizeof(u64) &&
                     load<u64>(&head[size]) == kPipeHeaderSize;
  return found ? size - kFileMagic.size() : 0;
}

bool is_tar_archive(Bytes head) {
  constexpr size_t kMagicOffset = 257;
  return head.size() > kMagicOffset && as_text(head.subspan(kMagicOffset)).starts_with("ustar");
}

Error explain_other_file(Bytes head) {
  if (head.empty())
    return {"it is empty", "its recorder failed before writing, or the copy did; record or copy it again"};
  if (is_tar_archive(head)) return looks_like("a tar archive", kUnpackFirst);
  for (const Signature& signature : kSignatures) {
    if (as_text(head).starts_with(signature.start)) return looks_like(signature.what, signature.remedy);
  }
  if (kFileMagic.starts_with(as_text(head))) return {"it is cut short inside its header"};
  if (starts_like_pprof(head)) return looks_like("a pprof profile", "read it with 'go tool pprof'");
  if (leading_text_size(head) == head.size()) return explain_text(as_text(head));
  if (std::all_of(head.begin(), head.end(), [](u8 byte) { return byte == 0; })) {
    return {"it starts with nothing but zeros", "its disk filled or its machine crashed before it was written"};
  }
  return {fmt::format("it is not a perf.data recording: it starts with the bytes {}",
                      to_hex(head.first(std::min(head.size(), kFileMagic.size())))),
          kNameTheRecording};
}

}  // namespace prof
