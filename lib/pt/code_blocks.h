// The code that a trace ran through, cut into basic blocks that are each decoded once.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>

#include "process/process_model.h"
#include "pt/instruction_decoder.h"

namespace prof {

class ElfFile;

// All by offsets in the file.
struct CodeFile {
  std::vector<std::pair<u64, Buffer>> segments;
  std::vector<std::pair<u64, u64>> functions;  // start and size, ascending
};

// Its executable segments, and the functions of its unwind table.
CodeFile read_code(const ElfFile& file);

// Opens each file once, for all threads.
class CodeFiles {
 public:
  // `open` gives an empty one for an image whose file cannot be had.
  explicit CodeFiles(std::function<CodeFile(ImageId)> open) : open_(std::move(open)) {}
  const CodeFile& get(ImageId image);

 private:
  struct Slot {
    std::once_flag opened;
    CodeFile file;
  };
  std::function<CodeFile(ImageId)> open_;
  std::mutex mutex_;
  std::map<ImageId, Slot> slots_;
};

// Instructions of which only the last may be a branch or a PTWRITE. It is the same wherever its image is mapped.
struct CodeBlock {
  X86Instruction last;
  u16 size = 0;
  u16 count = 0;
  bool loads_stack_pointer = false;
  bool starts_function = false;
  Place place;
  u64 function = 0;  // the same for all blocks of one function; 0 when its extent is unknown
  std::vector<u8> sizes;

  // The blocks that came next when last it fell through and when it branched, which spare a lookup. Only the thread
  // that owns the cache may touch them, so they have a cache line to themselves.
  struct Link {
    const CodeBlock* block = nullptr;
    u64 address = 0;
    u64 context = 0;
  };
  alignas(64) mutable Link links[2];

  u64 last_offset() const { return size - last.size; }
};

// One for each thread. Its blocks last as long as it does.
class BlockCache {
 public:
  explicit BlockCache(CodeFiles& files);
  ~BlockCache();

  static constexpr u16 kLongest = 255;
  // Null where there is no code. A block of at most `most` instructions.
  const CodeBlock* find(Place place, CodeWidth width, u16 most = kLongest);

 private:
  const CodeBlock* decode(Place place, CodeWidth width, u16 most);

  struct Index;
  CodeFiles& files_;
  InstructionDecoder decoder_;
  std::deque<CodeBlock> blocks_;
  std::unique_ptr<Index> index_;
};

}  // namespace prof
