// What the page's script is given, before compression. profile.js reads it.
//
// A line of JSON holds the names and counts. Columns of varints follow, which compress better than rows:
//
//   for each stack    how many frames it shares with the one before; then, how many it adds
//   for each of those added frames, its number
//   for each row      its stack, less that of the context's row before
//                     its time slice, less that of the row before if the stack is the same
//                     its samples
//                     0 if its period is its samples times the event's usual period, or else the period plus 1
//
// A context is an event and one value of each facet, such as thread or cgroup. Its rows are consecutive.
#pragma once

#include "web/web_report.h"

namespace prof {

std::string encode_page_data(const Report& report, const WebOptions& options);

}  // namespace prof
