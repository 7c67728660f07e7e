// Reads what surrounds a recording's records: the header, the attrs and the feature sections.
#pragma once

#include "perfdata/input.h"
#include "perfdata/metadata.h"

namespace prof {

struct Container {
  bool pipe = false;
  u64 data_start = 0;
  u64 data_end = 0;  // within the input
  Metadata metadata;
  std::vector<Notice> damage;
};

Result<Container> read_container(const Input& input);

}  // namespace prof
