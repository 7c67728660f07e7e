// Metadata to and from perf's feature sections.
#pragma once

#include "perfdata/metadata.h"

namespace prof {

enum FeatureBit : u32 {
  kFeatureTracingData = 1,
  kFeatureBuildIds = 2,
  kFeatureHostname = 3,
  kFeatureKernelRelease = 4,
  kFeatureVersion = 5,
  kFeatureArchitecture = 6,
  kFeatureCpuCounts = 7,
  kFeatureCpuDescription = 8,
  kFeatureCpuId = 9,
  kFeatureMemory = 10,
  kFeatureCommandLine = 11,
  kFeatureEventNames = 12,
  kFeaturePmuTypes = 16,
  kFeatureGroups = 17,
  kFeatureTraceIndex = 18,
  kFeatureSampleTimes = 21,
  kFeatureClockResolution = 23,
  kFeatureDirectory = 24,
  kFeatureCompression = 27,
  kFeatureClockReference = 29,
  kFeatureSimpleperfSymbols = 128,
  kFeatureSimpleperfInfo = 129,
  kFeatureBitCount = 256,
};

// Those that `metadata` has something to say in.
std::map<u32, Buffer> encode_features(const Metadata& metadata);

// False when the section is malformed. Event names go to the events that `metadata` has already.
[[nodiscard]] bool decode_feature(u32 bit, Bytes section, Metadata& metadata);

// The bits of the sections that neither perf 6 nor simpleperf defines.
std::vector<u32> unknown_features(const Metadata& metadata);

// An attr of any size, cut or extended to this build's.
Attr decode_attr(Bytes bytes);
void encode_attr(const Attr& attr, Encoder& out);

// The same layout serves the feature's entries and the pipe layout's BUILD_ID records.
std::optional<BuildIdEntry> decode_build_id(Record record);

// Makes this the recording's one capability of a PMU.
void set_pmu_capability(Metadata& metadata, std::string_view pmu, std::string_view name, std::string_view value);

}  // namespace prof
