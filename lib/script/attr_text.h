// An event's attr as perf's header spells it.
#pragma once

#include <string>

#include "records/abi.h"

namespace prof {

// ", type = 1, size = 128, ...": each field that is not zero.
void append_attr_text(const Attr& attr, std::string& out);

}  // namespace prof
