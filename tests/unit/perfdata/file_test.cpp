#include <unistd.h>

#include "base/file.h"
#include "perfdata/recording.h"
#include "perfdata/writer.h"
#include "records/sideband.h"
#include "unit/support/temp_dir.h"
#include "unit/support/testing.h"

namespace prof {
namespace {

Metadata one_event() {
  Attr attr{.type = PERF_TYPE_SOFTWARE,
            .sample_period = 1,
            .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW};
  attr.sample_id_all = 1;
  return {.events = {{attr, {5}, "the-event", "/a"}}, .hostname = "host", .notices = {{"message", "remedy"}}};
}

Buffer make_samples(std::mt19937_64& random, size_t count, size_t largest_payload) {
  Buffer records;
  for (size_t index = 0; index < count; ++index) {
    Buffer payload(index == 0 ? largest_payload : random() % (largest_payload + 1));
    for (u8& byte : payload) byte = static_cast<u8>(random());
    Sample sample;
    sample.id = 5;
    sample.ip = random();
    sample.raw = payload;
    encode_sample(one_event().events[0].attr, sample, records);
  }
  return records;
}

// What a reader makes of a file.
struct Reading {
  std::string description;
  Buffer samples;
  bool damaged = false;
};

Result<Reading> read_back(const std::string& path) {
  const Recording recording = PROF_TRY(Recording::open(path));
  const Metadata& metadata = recording.metadata();
  Reading reading{
      metadata.events[0].name + metadata.events[0].cgroup + metadata.hostname, {}, !recording.survey().damage.empty()};
  PROF_TRY(recording.read_batches(1, [&](size_t /*worker*/, const Batch& batch) {
    for (const Record record : Records(batch.records)) {
      if (record.type() == PERF_RECORD_SAMPLE) Encoder(reading.samples).bytes(record.bytes());
    }
    return true;
  }));
  return reading;
}

TEST(Losses, ThoseThatNoRingReportedArePutDownToTheTimer) {
  for (const bool ring_was_full : {false, true}) {
    const TempDir directory;
    const std::string path = directory.path() + "/perf.data";
    const Metadata metadata = one_event();
    Buffer records;
    if (ring_was_full) encode_sideband(metadata.events[0].attr, LostRecord{5, 3}, {.time_ns = 1, .id = 5}, records);
    encode_sideband(metadata.events[0].attr, LostSamplesRecord{7}, {.id = 5}, records);
    OutputFile output = OutputFile::create(path).value();
    const std::unique_ptr<Writer> writer = Writer::start(output, metadata, 0).value();
    ASSERT_TRUE(writer->write_records(records) && writer->finish(metadata) && output.publish());

    const Losses lost = Recording::open(path).value().survey().lost;
    EXPECT_EQ(lost.samples, 7U);
    EXPECT_EQ(explain_losses(lost, 100).at(0).remedy.starts_with("no ring reported"), !ring_was_full);
  }
}

// The parameter is the compression level.
class FileTest : public testing::TestWithParam<int> {
 protected:
  // Gives the file's size after each batch.
  std::vector<u64> write(const std::vector<Buffer>& batches) {
    OutputFile output = must(OutputFile::create(path_));
    const std::unique_ptr<Writer> writer = must(Writer::start(output, one_event(), GetParam()));
    must(output.publish());
    std::vector<u64> ends;
    for (const Buffer& batch : batches) {
      must(writer->write_records(batch));
      ends.push_back(writer->size());
      must(writer->finish_round());
    }
    must(writer->finish(one_event()));
    return ends;
  }

  static Buffer joined(std::span<const Buffer> batches) {
    Buffer all;
    for (const Buffer& batch : batches) Encoder(all).bytes(batch);
    return all;
  }

  std::vector<Buffer> small_batches() {
    return {make_samples(random_, 3, 8), make_samples(random_, 2, 8), make_samples(random_, 3, 8)};
  }

  TempDir directory_;
  std::string path_ = directory_.path() + "/perf.data";
  std::mt19937_64 random_{1};
};

TEST_P(FileTest, SamplesOfAnySizeComeBackWhole) {
  constexpr size_t kLargestPayload = kLargestRecord - 36;
  const std::vector<Buffer> batches = {make_samples(random_, 20000, 16), make_samples(random_, 30, kLargestPayload)};
  ASSERT_EQ(Record::first_of(batches[1])->size(), kLargestRecord);
  write(batches);
  const Reading reading = must(read_back(path_));
  EXPECT_FALSE(reading.damaged);
  EXPECT_TRUE(reading.samples == joined(batches));
  EXPECT_EQ(reading.description, "the-event/ahost");
  EXPECT_EQ(must(Recording::open(path_)).survey().samples, 20030);
  EXPECT_EQ(must(Recording::open(path_)).metadata().notices, one_event().notices);
}

TEST_P(FileTest, CutAnywhereGivesEveryWholeBlockAndSaysSo) {
  const std::vector<Buffer> batches = small_batches();
  const std::vector<u64> ends = write(batches);
  for (size_t size = must(read_file(path_)).size(); size-- > 0;) {
    ASSERT_EQ(::truncate(path_.c_str(), static_cast<off_t>(size)), 0);
    const auto whole = static_cast<size_t>(std::upper_bound(ends.begin(), ends.end(), size) - ends.begin());
    const Result<Reading> reading = read_back(path_);
    if (!reading && whole == 0) continue;
    ASSERT_TRUE(reading && reading->damaged) << "cut at " << size;
    ASSERT_TRUE(reading->samples == joined(std::span(batches).first(whole))) << "cut at " << size;
  }
}

TEST_P(FileTest, AnyChangedByteIsReportedAndCostsAtMostItsBlock) {
  const std::vector<Buffer> batches = small_batches();
  write(batches);
  const std::string original = must(read_file(path_));
  const Fd file = must(open_file(path_, O_WRONLY));
  for (size_t offset = 0; offset < original.size(); ++offset) {
    must(write_at(file.get(), offset, bytes_of(static_cast<u8>(original[offset] ^ (1 + random_() % 255)))));
    const Result<Reading> reading = read_back(path_);
    ASSERT_TRUE(reading && reading->damaged) << "byte " << offset;
    ASSERT_EQ(reading->description, "the-event/ahost") << "byte " << offset;
    bool explained = reading->samples == joined(batches);
    for (size_t lost = 0; lost < batches.size(); ++lost) {
      std::vector<Buffer> others = batches;
      others[lost].clear();
      explained |= reading->samples == joined(others);
    }
    ASSERT_TRUE(explained) << "byte " << offset;
    must(write_at(file.get(), offset, bytes_of(original[offset])));
  }
}

INSTANTIATE_TEST_SUITE_P(PlainAndCompressed, FileTest, testing::Values(0, 1));

}  // namespace
}  // namespace prof
