// The kernel's side of the data ring and the AUX area.
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <cstring>

#include "machine.h"

namespace pmu {
namespace {

// Maps new memory twice: for the kernel into `ours`, and with the caller's protection.
long share(size_t size, int protection, char*& ours) {
  const int memory = ::memfd_create("simulated-ring", MFD_CLOEXEC);
  if (memory < 0 || ::ftruncate(memory, static_cast<off_t>(size)) != 0) return -ENOMEM;
  const auto length = static_cast<long>(size);
  ours = reinterpret_cast<char*>(real_call(SYS_mmap, 0, length, PROT_READ | PROT_WRITE, MAP_SHARED, memory));
  const long theirs = real_call(SYS_mmap, 0, length, protection, MAP_SHARED, memory);
  real_call(SYS_close, memory);
  return theirs;
}

std::string framed(u32 type, u32 misc, const Fields& body) {
  const perf_event_header header{type, static_cast<__u16>(misc), static_cast<__u16>(8 + body.bytes.size())};
  return Fields().add(header).bytes + body.bytes;
}

}  // namespace

void Area::put(u64 position, std::string_view bytes) const {
  const u64 start = position & (size - 1);
  const size_t before_wrap = bytes.copy(memory + start, size - start);
  bytes.copy(memory, bytes.size(), before_wrap);
}

void Ring::publish(bool wake) {
  __atomic_store_n(&control->data_head, data.head, __ATOMIC_RELEASE);
  if (!wake && (data.overwrite || data.head - data.woken_at <= data.watermark)) return;
  data.woken_at = data.head;
  ::eventfd_write(readiness, 1);
}

long Machine::map_data(Event& event, size_t size, int protection) {
  const u64 bytes = size - kPage;
  if (event.ring || (bytes != 0 && !std::has_single_bit(bytes))) return -EINVAL;
  char* memory = nullptr;
  const long address = share(size, protection, memory);
  if (address < 0) return address;
  Ring& ring = *(event.ring = std::make_shared<Ring>());
  ring.readiness = ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  ring.paused = bytes == 0;
  ring.data.memory = memory + kPage;
  ring.data.size = bytes;
  ring.data.overwrite = (protection & PROT_WRITE) == 0;
  ring.data.watermark = event.attr.watermark && event.attr.wakeup_watermark ? event.attr.wakeup_watermark : bytes / 2;
  ring.control = new (memory) perf_event_mmap_page(clock_);
  ring.control->data_offset = kPage;
  ring.control->data_size = bytes;
  ring.control->cap_bit0_is_deprecated = 1;
  ring.control->cap_user_time = stable_tsc_;
  ring.control->cap_user_time_zero = stable_tsc_ && !event.attr.use_clockid;
  return address;
}

long Machine::map(Event& event, size_t size, int protection, int flags, u64 offset) {
  if ((flags & MAP_SHARED) == 0 || size % kPage != 0 || (event.cpu < 0 && event.attr.inherit)) return -EINVAL;
  if (offset == 0) return map_data(event, size, protection);
  if (!event.ring) return -EINVAL;
  Ring& ring = *event.ring;
  if (offset != ring.control->aux_offset || offset < kPage + ring.data.size || size != ring.control->aux_size ||
      !std::has_single_bit(size) || ring.aux.size != 0) {
    return -EINVAL;
  }
  if (!event.traces()) return -EOPNOTSUPP;
  ring.aux.size = size;
  ring.aux.overwrite = (protection & PROT_WRITE) == 0;
  ring.aux.watermark = event.attr.aux_watermark != 0 ? event.attr.aux_watermark : size / 2;
  return share(size, protection, ring.aux.memory);
}

void Machine::append(Event& event, const std::string& record) {
  Area& data = event.ring->data;
  if (event.attr.write_backward) data.head -= record.size();
  data.put(data.head, record);
  if (!event.attr.write_backward) data.head += record.size();
}

void Machine::write(Event& event, u32 type, u32 misc, Fields body, Task task, int cpu) {
  if (!event.ring || event.ring->data.size == 0) return;
  Ring& ring = *event.ring;
  const u64 wanted = event.attr.sample_id_all ? event.attr.sample_type : 0;
  Fields id;
  if (wanted & PERF_SAMPLE_TID) id.add(task);
  if (wanted & PERF_SAMPLE_TIME) id.add(time_for(event));
  if (wanted & PERF_SAMPLE_ID) id.add(event.id);
  if (wanted & PERF_SAMPLE_STREAM_ID) id.add(event.id);
  if (wanted & PERF_SAMPLE_CPU) id.add(cpu, 0);
  if (wanted & PERF_SAMPLE_IDENTIFIER) id.add(event.id);
  if (type != PERF_RECORD_SAMPLE) body.bytes += id.bytes;

  const std::string record = framed(type, misc, body);
  std::string lost;
  if (ring.lost != 0) lost = framed(PERF_RECORD_LOST, 0, {Fields().add(event.id, ring.lost).bytes + id.bytes});
  // The kernel keeps one byte free.
  if (ring.paused || ring.data.room(ring.control->data_tail) <= lost.size() + record.size()) {
    ++ring.lost;
    ++event.lost;
    return;
  }
  if (ring.lost != 0) log("lost", &event, member("count", static_cast<long long>(ring.lost)));
  ring.lost = 0;
  append(event, lost);
  append(event, record);
  if (!in_burst) ring.publish(false);
}

void Machine::store_trace(Event& event) {
  std::string& packets = event.tracer->output;
  if (packets.empty()) return;
  Area& aux = event.ring->aux;
  // The processor stops at the last free byte, even within a packet.
  const u64 room = aux.room(event.ring->control->aux_tail);
  const std::string_view stored = std::string_view(packets).substr(0, room);
  aux.put(aux.head, stored);
  aux.head += stored.size();
  if (stored.size() == room) {
    event.enabled = false;
    event.truncated = true;
    event.tracer->interrupt();
    publish_trace(event, PERF_AUX_FLAG_TRUNCATED);
  }
  packets.clear();
}

void Machine::stop_trace(Event& event) {
  if (!event.tracer || !event.enabled) return;
  event.tracer->interrupt();
  store_trace(event);
  if (!in_burst || event.ring->aux.overwrite) publish_trace(event, 0);
}

void Machine::publish_trace(Event& event, u64 flags) {
  Ring& ring = *event.ring;
  Area& aux = ring.aux;
  const u64 size = aux.head - aux.published;
  if (size == 0 && flags == 0) return;
  if (aux.overwrite) flags |= PERF_AUX_FLAG_OVERWRITE;
  const u64 head = aux.overwrite ? aux.head & (aux.size - 1) : aux.head;
  const u64 offset = aux.overwrite ? head : aux.published;
  aux.published = aux.head;
  catch_up();
  // In this order, as in perf_aux_output_end: a reader may see the record before the head.
  write(event, PERF_RECORD_AUX, 0, Fields().add(offset, size, flags), event.traced, event.traced_cpu);
  if (flags & PERF_AUX_FLAG_TRUNCATED) ring.publish(false);
  __atomic_store_n(&ring.control->aux_head, head, __ATOMIC_RELEASE);
  log("aux", &event,
      member("offset", static_cast<long long>(offset)) + member("size", static_cast<long long>(size)) +
          member("flags", static_cast<long long>(flags)));
  if (aux.overwrite || (flags == 0 && aux.head - aux.woken_at < aux.watermark)) return;
  aux.woken_at = aux.head;
  ring.publish(true);
}

}  // namespace pmu
