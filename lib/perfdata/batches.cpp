#include "perfdata/batches.h"

#include <absl/cleanup/cleanup.h>

#include <atomic>

#include "base/parallel.h"
#include "base/queue.h"
#include "perfdata/block.h"
#include "perfdata/zstd_stream.h"

namespace prof {
namespace {

Status read_independent(const Input& input, std::span<const Extent> extents, size_t workers,
                        const BatchVisitor& visit) {
  std::atomic<size_t> next = 0;
  const auto work = [&](size_t worker) -> Status {
    const absl::Cleanup stop_others = [&] { next = extents.size(); };
    Buffer buffer;
    FrameDecoder frames;
    for (size_t index = 0; (index = next++) < extents.size();) {
      const Extent& extent = extents[index];
      std::optional<Bytes> records = PROF_TRY(input.read(extent.offset, extent.size, buffer));
      if (extent.kind == Extent::Kind::Frame) records = frames.decode(*records, extent.content_size);
      if (!records) return fail("a block does not hold what its seal says", "was the file changed while being read?");
      if (!visit(worker, {*records, extent.position})) break;
    }
    return {};
  };
  std::vector<Status> statuses(workers);
  run_workers(workers, [&](size_t worker) { statuses[worker] = work(worker); });
  for (Status& status : statuses) PROF_TRY(std::move(status));
  return {};
}

Status read_stream(const Input& input, std::span<const Extent> extents, const std::function<bool(Batch)>& visit) {
  ZstdStream stream;
  Buffer buffer;
  u64 position = 0;
  bool wanted = true;
  const auto pass_on = [&](Bytes records) {
    wanted = wanted && (records.empty() || visit({records, position}));
    position += records.size();
  };
  for (const Extent& extent : extents) {
    const Bytes bytes = PROF_TRY(input.read(extent.offset, extent.size, buffer));
    const u8* plain = bytes.data();
    if (extent.starts_file) stream = ZstdStream();
    position = extent.position;
    for (const Record record : Records(bytes)) {
      if (!is_compressed(record)) continue;
      pass_on({plain, record.bytes().data()});
      plain = record.bytes().data() + record.size();
      // The first pass has reported where a stream breaks, and ended its file's last extent there.
      if (!stream.expand(record, pass_on) || !wanted) break;
    }
    pass_on({plain, bytes.data() + bytes.size()});
    if (!wanted) break;
  }
  return {};
}

// One more thread decompresses, and the workers take its output in turn.
Status share_stream(const Input& input, std::span<const Extent> extents, size_t workers, const BatchVisitor& visit) {
  struct Parcel {
    Buffer records;
    u64 position = 0;
  };
  Queue<Parcel> empty;
  Queue<Parcel> full;
  for (size_t count = 0; count < 2 * workers; ++count) empty.push({});
  Status status;
  run_workers(workers + 1, [&](size_t worker) {
    // However it ends, so that no thread waits for one that has thrown.
    const absl::Cleanup release_others = [&] {
      empty.close();
      full.close();
    };
    if (worker == workers) {
      status = read_stream(input, extents, [&](Batch batch) {
        std::optional<Parcel> parcel = empty.pop();
        if (!parcel) return false;
        parcel->records.assign(batch.records.begin(), batch.records.end());
        parcel->position = batch.position;
        full.push(std::move(*parcel));
        return true;
      });
      return;
    }
    while (std::optional<Parcel> parcel = full.pop()) {
      if (!visit(worker, {parcel->records, parcel->position})) return;
      empty.push(std::move(*parcel));
    }
  });
  return status;
}

}  // namespace

Status read_extents(const Input& input, std::span<const Extent> extents, size_t workers, const BatchVisitor& visit) {
  const auto in_stream = [](const Extent& extent) { return extent.kind == Extent::Kind::Stream; };
  if (std::none_of(extents.begin(), extents.end(), in_stream)) {
    return read_independent(input, extents, std::clamp<size_t>(extents.size(), 1, workers), visit);
  }
  if (workers > 1) return share_stream(input, extents, workers, visit);
  return read_stream(input, extents, [&](Batch batch) { return visit(0, batch); });
}

}  // namespace prof
