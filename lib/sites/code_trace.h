// A function's instructions, found by following its flow of control from its first one.
//
// The cases of a switch and the handlers of exceptions are reached through tables, which are not read. Their code is in
// the gaps that the flow leaves. A gap counts as code only if nothing seems to read it, and if it decodes into ordinary
// instructions that end exactly where known code begins.
#pragma once

#include "sites/instruction.h"
#include "sites/site_file.h"

namespace prof::sites {

struct CodeTrace {
  struct Transfer {
    u64 from = 0;
    std::optional<Destination> to;  // empty when it is chosen as the program runs
  };

  // Whether a probe may go there: an instruction starts at the address, and no other covers it.
  bool is_probe_place(u64 address) const;

  std::string problem;  // why the exits below may not be all; empty if they are
  std::map<u64, Instruction> instructions;
  std::set<u64> jump_targets;
  std::vector<u64> returns;
  std::vector<Transfer> tail_calls;
  std::vector<Transfer> calls;
  bool has_jump_table = false;
};

CodeTrace trace_code(SiteFile& file, u64 start);

// The functions whose addresses the resolver of an indirect function takes.
std::vector<u64> implementations_of(SiteFile& file, u64 resolver);

}  // namespace prof::sites
