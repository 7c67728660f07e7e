#include "perfdata/tracing_data.h"
#include "samples/tracepoint_text.h"
#include "script/raw_dump.h"
#include "script/record_text.h"
#include "unit/support/testing.h"

#ifdef PROF_SANITIZED
#include <sanitizer/lsan_interface.h>
#endif

namespace prof {
namespace {

constexpr u16 kProbeId = 7;
constexpr std::string_view kProbeFields =
    "name: probe\nID: 7\nformat:\n"
    "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
    "\tfield:int n;\toffset:4;\tsize:4;\tsigned:1;\n"
    "\tfield:__data_loc char[] text;\toffset:8;\tsize:4;\tsigned:0;\n"
    "\tfield:void * at;\toffset:16;\tsize:8;\tsigned:0;\n\n";

Buffer tracing_data_of(std::string_view format) {
  constexpr std::string_view kStrings = "0x1010 : \"from the kernel\"\n0x20 : \"\"\n";
  Buffer data;
  Encoder out(data);
  out.padded_text("\x17\x08\x44tracing0.6", 1);
  out.u8(0);
  out.u8(8);
  out.u32(4096);
  for (const std::string_view header : {"header_page", "header_event"}) {
    out.padded_text(header, 1);
    out.u64(0);
  }
  out.u32(0);
  out.u32(1);
  out.padded_text("test", 1);
  out.u32(1);
  out.u64(format.size());
  out.bytes(as_bytes(format));
  out.u32(0);
  out.u32(static_cast<u32>(kStrings.size()));
  out.bytes(as_bytes(kStrings));
  return data;
}

std::string probe_format(std::string_view print) { return fmt::format("{}print fmt: {}\n", kProbeFields, print); }

Buffer probe_payload(i32 n, std::string_view text = "hi", u32 text_offset = 24) {
  Buffer payload;
  Encoder out(payload);
  out.u32(kProbeId);
  out.i32(n);
  out.u64((text.size() + 1) << 16 | text_offset);
  out.u64(0x1010);
  out.padded_text(text, 1);
  return payload;
}

std::string decode_probe(std::string_view format, Bytes payload) {
  TracepointText decoder = must(TracepointText::parse(tracing_data_of(format)));
  decoder.set_function_resolver([](u64 /*address*/) { return TracepointText::Function{"work", 0x1000}; });
  Sample sample;
  sample.raw = payload;
  std::string out;
  decoder.append(kProbeId, sample, out);
  return out;
}

TEST(TracepointText, AppliesPrintFormats) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {R"x("n=%d %s 100%%", REC->n, __get_str(text))x", "n=3 hi 100%"},
      {R"x("%ps %pS %s", REC->at, REC->at, REC->at)x", "work work+0x10 from the kernel"},
      {R"x("%d", 12 / REC->n)x", "4"},
      {R"x("%*d", REC->n, 1)x", "  1"},
      {R"x("%s", __print_hex(__get_dynamic_array(text), REC->n))x", "68 69 00"},
      {R"x("%s", __print_flags(REC->n, "|", {1, "A"}, {2, "B"}))x", "A|B"},
  };
  for (const auto& [print, text] : cases) EXPECT_EQ(decode_probe(probe_format(print), probe_payload(3)), text);
}

TEST(TracepointText, ListsFieldsWhereTheFormatIsUnsafe) {
  const std::pair<std::string, i32> cases[] = {
      {R"x("%d", 12 / REC->n)x", 0},
      {R"x("%d", 12 % (u8)REC->n)x", 256},
      {R"x("%*d", REC->n, 1)x", 2'000'000'000},
      {R"x("%2000000000d", REC->n)x", 1},
      {R"x("%n", REC->at)x", 1},
      {R"x("%d %d", REC->n)x", 1},
      {R"x("%d", REC->absent)x", 1},
      {R"x("%d", REC->text[REC->n])x", -5},
      {R"x("%s", __print_hex(__get_dynamic_array(text), REC->n))x", 1'000'000},
      {R"x("%s", kernel_helper(REC->n))x", 1},
      {"\"%d\", " + std::string(60'000, '(') + "1", 1},
      {"\"%d\", " + std::string(100'000, '~') + "1", 1},
  };
  for (const auto& [print, n] : cases) {
    EXPECT_EQ(decode_probe(probe_format(print), probe_payload(n)),
              fmt::format("[FAILED TO PARSE] n={} text=hi at=0x1010", n))
        << print.substr(0, 80);
  }
}

TEST(TracepointText, DistrustsPayloads) {
  const std::string format = probe_format(R"x("%s", __get_str(text))x");
  EXPECT_EQ(decode_probe(format, probe_payload(1, "a\nb\x1b")), "a\\x0ab\\x1b");
  EXPECT_EQ(decode_probe(format, probe_payload(1, "hi", 60'000)), "[FAILED TO PARSE] n=1 text=[missing] at=0x1010");
  const Buffer whole = probe_payload(1);
  EXPECT_EQ(decode_probe(format, Bytes(whole).first(8)), "[FAILED TO PARSE] n=1 text=[missing] at=[missing]");
  EXPECT_EQ(decode_probe("name: other\nID: 8\n", whole), "[no format for tracepoint 7]");
}

TEST(TracepointText, SurvivesDamagedFormats) {
  const std::string whole = probe_format(
      R"x("%*d %s %s %pS", REC->n, REC->n ? 8 / REC->n : REC->text[1], __print_symbolic(REC->n, {1 << 1, "A"}),)x"
      R"x( __print_array(__get_dynamic_array(text), 2, 1), (void *)REC->at)x");
  constexpr std::string_view kLetters = "(){}[]%*/?:,\"\\09 -";
  std::mt19937 random(1);
#ifdef PROF_SANITIZED
  const __lsan::ScopedDisabler leaks_allowed;  // libtraceevent leaks a token when it gives up on a format
#endif
  for (int round = 0; round < 100; ++round) {
    std::string format = whole;
    format[whole.size() - 1 - random() % (round % 2 ? 170 : whole.size())] = kLetters[random() % kLetters.size()];
    const std::string text = decode_probe(format, probe_payload(round % 3));
    EXPECT_TRUE(!text.empty() && text.find('\n') == std::string::npos) << format;
  }
}

TEST(TracingData, NamesEventsAndRefusesEveryCut) {
  const Buffer data = tracing_data_of(probe_format("\"\""));
  std::vector<RecordedEvent> events(2);
  events[0].attr.type = PERF_TYPE_TRACEPOINT;
  events[0].attr.config = events[1].attr.config = kProbeId;
  name_tracepoints(data, events);
  EXPECT_EQ(events[0].name, "test:probe");
  EXPECT_EQ(events[1].name, "");
  for (size_t size = 0; size < data.size(); ++size) EXPECT_FALSE(parse_tracing_data(Bytes(data).first(size)));
}

Buffer record_of_words(u32 type, const std::vector<u64>& words) {
  Buffer bytes;
  RecordEncoder(bytes, type).bytes(Words(words).bytes());
  return bytes;
}

TEST(RecordText, ShowsRareAndMalformedRecords) {
  const std::pair<Buffer, std::string_view> cases[] = {
      {record_of_words(PERF_RECORD_LOST, {1, 9}), "PERF_RECORD_LOST lost 9"},
      {record_of_words(PERF_RECORD_AUX, {0, 16, 5}), "PERF_RECORD_AUX offset: 0 size: 0x10 flags: 0x5 [TP]"},
      {record_of_words(PERF_RECORD_COMM, {0x2'0000'0001, 0x620a61}), "PERF_RECORD_COMM: a\\x0ab:1/2"},
      {record_of_words(PERF_RECORD_TEXT_POKE, {0xf0, 0xcc90'0001'0001}),
       "PERF_RECORD_TEXT_POKE f0 old len 1 new len 1\n            Old bytes: 90\n            New bytes: cc"},
      {record_of_words(PERF_RECORD_NAMESPACES, {1, ~u64{0}}), "PERF_RECORD_NAMESPACES [malformed]"},
      {record_of_words(PERF_RECORD_MMAP2, {1}), "PERF_RECORD_MMAP2 [malformed]"},
      {record_of_words(40, {1}), "PERF_RECORD_UNKNOWN_40"},
  };
  for (const auto& [bytes, text] : cases) {
    std::string out;
    append_record_text(Record(bytes), out);
    EXPECT_EQ(out, text);
  }
}

TEST(RawDump, ShowsAnyRecordInBoundedText) {
  std::mt19937_64 random(1);
  const auto thinned = [&](u64 bits) { return bits & random(); };
  for (u32 round = 0; round < 4000; ++round) {
    RecordedEvent event;
    event.attr.sample_type = thinned(thinned(kKnownSampleFields));
    event.attr.read_format = random() & kKnownReadFormat;
    event.attr.branch_sample_type = random();
    event.attr.sample_regs_user = thinned(thinned(random()));
    std::vector<u64> words(random() % 40);
    for (u64& word : words) word = random() % 8 ? random() % 3 : random();
    const u32 type = round % 2 ? u32{PERF_RECORD_SAMPLE} : round / 2 % 100;
    const Buffer bytes = record_of_words(type, words);
    std::string out;
    append_raw_dump(EventTable({event}), Record(bytes), 16, out, {"f", "x86_64"});
    ASSERT_TRUE(contains(out, fmt::format("0x10 [{:#x}]: PERF_RECORD_{}", bytes.size(), record_type_name(type))));
    ASSERT_LT(out.size(), 100 * bytes.size() + 1000);
  }
}

}  // namespace
}  // namespace prof
