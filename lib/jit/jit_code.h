// What runtimes said of the code that they generated, and how a recording stores it.
#pragma once

#include <map>
#include <optional>

#include "base/result.h"
#include "base/types.h"
#include "perfdata/attachment.h"

namespace prof {

// Larger extents are taken for garbage.
inline constexpr u64 kLargestJitFunction = u64{1} << 30;

struct JitFunction {
  // What is known of when it was at its address. Recordings store the number.
  enum class Dating : u8 {
    Unknown,
    Settled,  // listed before the recording began, so it had replaced those listed before it
    Timed,
  };
  // Holds from `offset` to the next one's.
  struct Line {
    u32 offset = 0;
    u32 number = 0;
    std::string file;
    bool operator==(const Line&) const = default;
  };

  u64 start = 0;
  u64 size = 0;
  Dating dating = Dating::Unknown;
  u64 loaded_ns = 0;  // if Timed, on the host's CLOCK_MONOTONIC
  std::string name;
  std::vector<Line> lines;  // ascending

  bool operator==(const JitFunction&) const = default;
};

struct JitProcess {
  u32 parent = 0;  // whose code it got by a fork; 0 for none
  u64 forked_ns = 0;
  std::vector<JitFunction> functions;  // in the order of their files

  bool operator==(const JitProcess&) const = default;
};

struct JitCode {
  std::map<u32, JitProcess> processes;  // by pid
  std::vector<Notice> notices;          // of files that were there and were not used

  bool operator==(const JitCode&) const = default;
};

// Sampled addresses of generated code, ascending, by pid.
using JitAddresses = std::map<u32, std::vector<u64>>;

// A longer line of forks is cut, which also ends the loops that re-used pids can make.
inline constexpr int kMostJitAncestors = 16;

// The content of a Jit attachment. Several, end to end, decode as one.
Buffer encode_jit_code(const JitCode& code);
std::optional<JitCode> decode_jit_code(Bytes content, std::span<const Attachment> others = {});
// Adds that content, and beside it the kinds and figures of its notices, which decoding looks for among the `others`.
void attach_jit_code(const JitCode& code, std::vector<Attachment>& out);

}  // namespace prof
