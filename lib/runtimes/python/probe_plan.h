// What the two routines of the FrameProbe have in common.
#pragma once

#include "runtimes/python/frame_probe.h"

namespace prof::python::plan {

// Offsets as in Layout, except where said. A mask has all bits or none.
enum Parameter : u8 {
  kInterpreters,  // an address
  kGilHolder,     // an address, less the first interpreter's under the mask
  kGilHolderMask,
  kInterpreterNext,
  kInterpreterThreads,
  kThreadNext,
  kThreadId,
  kThreadCFrame,
  kCurrentFrame,
  kFrameInCFrameMask,
  kFrameSize,
  kFramePrevious,
  kFrameCode,
  kFrameInstruction,
  kFrameKind,
  kFrameGlobals,
  kGlobalsMask,
  kCodeSize,
  kCodeName,
  kCodeQualifiedName,
  kCodeFile,
  kCodeLineTable,
  kCodeFirstLine,
  kCodeVersion,
  kStringHash,
};

inline constexpr Parameter kFingerprintWords[] = {kCodeQualifiedName, kCodeFile, kCodeLineTable};
inline constexpr Parameter kFingerprintHalves[] = {kCodeFirstLine, kCodeVersion};
inline constexpr i32 kFingerprintFactor = 0x5bd1e995;

// A pthread_t is at most this far below the thread pointer.
inline constexpr i32 kBelowThreadPointer = 4096;
// No two threads' stacks are this close, so the search can stop.
inline constexpr i32 kNear = 16 << 10;
inline constexpr i32 kFar = 1 << 30;
inline constexpr i32 kMostSearchSteps = 1024;

inline constexpr size_t kChainWords = sizeof(ProbedChain) / 8;
inline constexpr size_t kFrameWords = sizeof(ProbedFrame) / 8;
// The BPF routine keeps its variables in the last words.
inline constexpr size_t kScratchWords = 80;
inline constexpr size_t kMostFrames =
    std::min<size_t>(1024, (kMostProbeWords - kScratchWords - kChainWords) / kFrameWords);

// From 3.14 a frame's reference to its code has flags in its low bits.
inline constexpr i32 kReferenceMask = ~3;

}  // namespace prof::python::plan
