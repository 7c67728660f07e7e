// Knows which processes of the target hold which language runtimes, by the files that they map.
#pragma once

#include "process/process_model.h"
#include "runtimes/live_runtime.h"
#include "symbols/debug_file.h"

namespace prof {

// The tracker changes it along with the process model, and under the same lock.
class RuntimeWatch {
 public:
  using OpenFile = std::function<std::optional<NamedElf>(const Image&)>;
  RuntimeWatch(std::vector<std::unique_ptr<LiveRuntime>> runtimes, OpenFile open, SampleProbes& probes);
  ~RuntimeWatch();

  // For a process that is about to run the file at `path`. Examining it and loading a probe take tens of
  // milliseconds, which would otherwise be the program's first.
  void load_probes_for(const std::string& path, std::span<const std::string> words, u32 pid);
  // Once the model has had the record.
  void observe(const Sideband& record, u64 time_ns, const ProcessModel& model);
  // No sample from before then is still to come. Lets go of the programs that had ended by then.
  void forget(u64 before_ns);
  void forget_image(ImageId image) { files_.erase(image); }

  // Replaces `found` with the runtimes that the process had then.
  void find(u32 pid, u64 time_ns, std::vector<RuntimeProcess*>& found) const;

 private:
  struct File {
    std::shared_ptr<RuntimeBinary> binary;  // null for nearly all
    std::vector<GElf_Phdr> segments;
  };
  struct Attached {
    std::shared_ptr<RuntimeBinary> binary;
    std::unique_ptr<RuntimeProcess> process;
    u64 bias = 0;
    u64 since_ns = 0;
    u64 until_ns = ~u64{0};
    int reaped_rounds = 0;
  };

  const File& file_of(ImageId id, const Image& image);
  File examine(const ElfFile& elf) const;
  void map(const MapRecord& record, u64 time_ns, const ProcessModel& model);
  void end(u32 pid, u64 time_ns);
  void attach(u32 pid, const std::shared_ptr<RuntimeBinary>& binary, u64 bias, u64 time_ns,
              const RuntimeProcess* parent = nullptr);

  const OpenFile open_;
  SampleProbes& probes_;
  const std::vector<std::unique_ptr<LiveRuntime>> runtimes_;
  File launched_;
  Buffer launched_build_id_;
  std::unordered_map<ImageId, File> files_;
  std::unordered_map<u32, std::vector<Attached>> processes_;
};

}  // namespace prof
