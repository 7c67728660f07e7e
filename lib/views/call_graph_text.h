// Draws the stacks under one row of a text report.
#pragma once

#include "profile/table.h"
#include "views/call_graph_options.h"
#include "views/ordered_output.h"

namespace prof {

struct CallGraphLook {
  CallGraphOptions options;  // with its style and direction chosen
  u64 whole_period = 0;      // what a share of the event is a share of
  bool colour = false;
};

void draw_call_graph(TextPart& out, const Table& table, const Table::Row& row, const CallGraphLook& look);

}  // namespace prof
