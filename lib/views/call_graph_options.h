// How the stacks under a row are drawn: the words of report's -g.
#pragma once

#include "profile/frame_walk.h"

namespace prof {

struct CallGraphOptions {
  enum class Style : u8 {
    None,
    Fractal,  // a tree; each branch is a share of its parent
    Graph,    // a tree; each branch is a share of the event
    Flat,     // each distinct stack, a frame to a line
    Folded,   // each distinct stack on one line
  };
  enum class Value : u8 { Percent, Period, Count };

  // The report chooses these two when they are not given.
  std::optional<Style> style;
  std::optional<Toward> toward;
  Value value = Value::Percent;
  double threshold_percent = 0.5;
  u32 print_limit = 0;  // branches of a node, or stacks of a row; 0 for all
};

// Changes what `text` names, as in "graph,0.5,caller". The first number is the threshold and the second the limit.
Status parse_call_graph(std::string_view text, CallGraphOptions& options);

}  // namespace prof
