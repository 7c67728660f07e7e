#include "unwind/runtime_rule.h"

namespace prof {
namespace {

UnwindRule::Kind kind_of_step(RuntimeStep::Kind kind) {
  switch (kind) {
    case RuntimeStep::Kind::Sized:
    case RuntimeStep::Kind::AfterClone:
      return UnwindRule::Kind::Layout;
    case RuntimeStep::Kind::Injected:
      return UnwindRule::Kind::Injected;
    case RuntimeStep::Kind::Switch:
      return UnwindRule::Kind::Switch;
    case RuntimeStep::Kind::BareSwitch:
      return UnwindRule::Kind::BareSwitch;
    case RuntimeStep::Kind::Callback:
      return UnwindRule::Kind::Callback;
    case RuntimeStep::Kind::Growth:
      return UnwindRule::Kind::Growth;
    case RuntimeStep::Kind::Handover:
      return UnwindRule::Kind::Handover;
    case RuntimeStep::Kind::Root:
      return UnwindRule::Kind::Root;
    case RuntimeStep::Kind::Stop:
      break;
  }
  return UnwindRule::Kind::Stop;
}

}  // namespace

UnwindRule rule_of_step(const RuntimeStep& step, const CallingConvention& convention) {
  return {.kind = kind_of_step(step.kind),
          .has_frame_record = step.has_frame_record,
          .is_trampoline = step.is_planted,
          .after_clone = step.kind == RuntimeStep::Kind::AfterClone,
          .layout = {.cfa_register = convention.sp,
                     .cfa_offset = step.frame_size,
                     .return_offset = step.return_offset,
                     .fp_offset = step.fp_offset}};
}

}  // namespace prof
