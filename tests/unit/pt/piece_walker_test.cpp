#include "pt/piece_walker.h"

#include <random>

#include "pt/call_stack.h"
#include "unit/support/testing.h"

#ifdef PROF_LIBIPT

#include <intel-pt.h>

namespace prof {
namespace {

constexpr u64 kTextStart = 0x400000;

// Functions of 16 bytes each. Addresses in the tests are offsets in them.
CodeFile walked_code() {
  const std::vector<Buffer> functions = {
      {0x90, 0xe8, 0x0a, 0, 0, 0, 0x75, 0xf8, 0xff, 0xd0, 0x0f, 0x05, 0x90, 0x90, 0xeb, 0xfe},  // 00: see below
      {0x90, 0x90, 0xc3},                                                                       // 10: nop; nop; ret
      {0xe9, 0xeb, 0xff, 0xff, 0xff},                                                           // 20: jmp 10
      {0xe8, 0x0b, 0, 0, 0, 0xff, 0xd0, 0xc3},                                                  // 30: call 40; call *
      {0x4c, 0x89, 0xc4, 0xff, 0xe2},                                                           // 40: longjmp
      {0xf3, 0x48, 0x0f, 0xae, 0xe7, 0xc3},                                                     // 50: ptwrite; ret
      {0x0f, 0x05},                                                                             // 60: sigreturn
      {0xe8, 0x02, 0, 0, 0, 0xeb, 0xfe, 0x48, 0x89, 0x04, 0x24, 0xc3},                          // 70: retpoline
  };  // 00: nop; 01: call 10; 06: jne 00; 08: call *%rax; 0a: syscall; 0c: nop; nop; 0e: jmp 0e
  CodeFile file{.segments = {{0, {}}}};
  for (Buffer function : functions) {
    Buffer& text = file.segments[0].second;
    function.resize(16, 0x90);
    file.functions.emplace_back(text.size(), 16);
    text.insert(text.end(), function.begin(), function.end());
  }
  return file;
}

// Packets by name, some with a value in hex: "psb:10" has a FUP, and "tnt:2:1" is two bits, 0 and 1.
Buffer encode_packets(const std::vector<std::string>& words) {
  Buffer trace(4096);
  pt_config config;
  pt_config_init(&config);
  config.begin = trace.data();
  config.end = trace.data() + trace.size();
  pt_encoder* encoder = pt_alloc_encoder(&config);
  for (const std::string& word : words) {
    const size_t colon = word.find(':');
    const std::string name = word.substr(0, colon);
    const bool has_value = colon != std::string::npos;
    const u64 value = has_value ? std::stoull(word.substr(word.rfind(':') + 1), nullptr, 16) : 0;
    pt_packet packet{};
    const auto put = [&](pt_packet_type type) {
      packet.type = type;
      EXPECT_GT(pt_enc_next(encoder, &packet), 0) << word;
    };
    const auto put_address = [&](pt_packet_type type) {
      packet.payload.ip = {has_value ? pt_ipc_sext_48 : pt_ipc_suppressed, kTextStart + value};
      put(type);
    };
    const std::map<std::string, pt_packet_type> with_address = {
        {"tip", ppt_tip}, {"fup", ppt_fup}, {"pge", ppt_tip_pge}, {"pgd", ppt_tip_pgd}};
    if (name == "psb") {
      put(ppt_psb);
      packet.payload.mode = {pt_mol_exec, {pt_set_exec_mode(ptem_64bit)}};
      put(ppt_mode);
      if (has_value) put_address(ppt_fup);
      put(ppt_psbend);
    } else if (name == "tnt") {
      packet.payload.tnt = {static_cast<u8>(word[colon + 1] - '0'), value};
      put(ppt_tnt_8);
    } else if (name == "ptw") {
      packet.payload.ptw = {value, 1, 0};
      put(ppt_ptw);
    } else if (name == "ovf") {
      put(ppt_ovf);
    } else {
      put_address(with_address.at(name));
    }
  }
  u64 size = 0;
  pt_enc_get_offset(encoder, &size);
  pt_free_encoder(encoder);
  trace.resize(size);
  return trace;
}

// Each branch as "from>to/depth", with a star if it enters a function; then the number of instructions.
std::string walk_text(Bytes trace) {
  ProcessModel model;
  model.apply(MapRecord{.pid = 1, .tid = 1, .start = kTextStart, .size = 0x1000, .path = "/program"}, 0);
  const TraceSetting setting{.turns = {{{.tid = 1}, {{0, {1, 1}}}}}};
  CodeFiles files([](ImageId /*image*/) { return walked_code(); });
  BlockCache blocks(files);
  WalkedPiece walked;
  walk_piece({setting, model}, blocks, {.owner = {.tid = 1}}, trace.subspan(find_psb(trace)), walked);

  std::string text;
  CallStack stack;
  u64 instructions = 0;
  const auto note = [&](u64 from, u64 to, bool entered) {
    const auto name = [](u64 address) { return address == 0 ? "" : fmt::format("{:x}", address - kTextStart); };
    text += fmt::format("{}>{}/{}{} ", name(from), name(to), stack.depth(), entered ? "*" : "");
  };
  for (size_t index = 0; index < walked.marks.size(); ++index) {
    using Type = TraceMark::Type;
    const TraceMark& mark = walked.marks[index];
    const bool was_running = stack.is_running();
    const bool entered = stack.take(mark);
    if (mark.type == Type::Running && !was_running) note(0, mark.address, entered);
    if (mark.type == Type::Stopped) note(mark.address, 0, entered);
    if (mark.type == Type::Left) note(mark.address + mark.step.block->last_offset(), mark.step.to, entered);
    if (mark.type == Type::Left) instructions += mark.step.block->count;
    if (mark.type == Type::Ptwrite) text += fmt::format("={:x} ", mark.value);
    if (mark.type == Type::Error)
      text += fmt::format("{} ", describe(mark.error).substr(0, describe(mark.error).find(':')));
    const size_t end = index + 1 < walked.marks.size() ? walked.marks[index + 1].first_step : walked.steps.size();
    u64 address = mark.address;
    for (const TraceStep& step : std::span(walked.steps).subspan(mark.first_step, end - mark.first_step)) {
      const bool enters = stack.take(step, address);
      if (step.branches() && text.size() < 200) note(address + step.block->last_offset(), step.to, enters);
      address = step.branches() ? step.to : address + step.block->size;
      instructions += step.block->count;
    }
  }
  return text + std::to_string(instructions);
}

TEST(PieceWalker, FollowsTheCodeAndItsStack) {
  const struct {
    const char* what;
    std::vector<std::string> packets;
    const char* expected;
  } cases[] = {
      {"a loop, compressed returns and a tail call",
       {"psb", "pge:0", "tnt:4:e", "tip:20", "tnt:1:1", "pgd"},
       ">0/0* 1>10/1* 12>6/0 6>0/0 1>10/1* 12>6/0 8>20/1* 20>10/1* 12>a/0 a>/0 18"},
      {"a PSB in the middle of a block",
       {"psb", "pge:0", "psb:11", "tip:6", "tnt:1:0", "fup:8", "pgd"},
       ">0/0* 1>10/1* 12>6/0 8>/0 6"},
      {"two PSBs with no packet between",
       {"psb:0", "psb:11", "psb:12", "tip:6", "fup:6", "pgd"},
       ">0/0* 1>10/1* 12>6/0 6>/0 5"},
      {"a fault at a function's first instruction",
       {"psb", "pge:1", "fup:10", "pgd", "pge:10", "tnt:1:1"},
       ">1/0 1>10/1* 10>/1 >10/1 12>6/0 4"},
      {"a return from before the trace", {"psb:11", "tip:6", "tnt:1:0"}, ">11/0 12>6/0 3"},
      {"longjmp", {"psb:8", "tip:30", "tip:a", "pgd"}, ">8/0 8>30/1* 30>40/2* 43>a/0 a>/0 5"},
      {"longjmp into a function with two frames",
       {"psb:35", "tip:30", "tip:37", "fup:37", "pgd"},
       ">35/0 35>30/1* 30>40/2* 43>37/0 37>/0 4"},
      {"a retpoline", {"psb:8", "tip:70", "tip:10", "tip:a"}, ">8/0 8>70/1* 70>77/2 7b>10/1* 12>a/0 7"},
      {"a signal",
       {"psb:1", "fup:11", "pgd", "pge:50", "tip:60", "pgd", "pge:11", "tip:6"},
       ">1/0 1>10/1* 11>/1 >50/2* 55>60/2 60>/2 >11/1 12>6/0 7"},
      {"a call out of an address filter", {"psb:1", "pgd:10", "pge:6", "tnt:1:0"}, ">1/0 1>10/1 >6/0 2"},
      {"ptwrite", {"psb:50", "ptw:abc", "tip:6"}, ">50/0* =abc 55>6/0 2"},
      {"an overflow", {"psb:8", "tip:10", "ovf", "fup:6", "tnt:1:0"}, ">8/0 8>10/1* overflow >6/0 2"},
      {"missing code",
       {"psb:8", "tip:9000", "tnt:2:1", "psb:11", "tip:6"},
       ">8/0 8>9000/1 missing code >11/0 12>6/0 3"},
      {"a compressed return without its call",
       {"psb:12", "tnt:1:1", "psb:12", "tip:6"},
       ">12/0 mismatch >12/0 12>6/0 1"},
      {"a PSB that the code does not lead to", {"psb:11", "psb:6", "tnt:1:0"}, ">11/0 mismatch >6/0 1"},
  };
  for (const auto& [what, packets, expected] : cases) EXPECT_EQ(walk_text(encode_packets(packets)), expected) << what;
}

TEST(PieceWalker, GivesUpOnALoopThatNeedsNoPackets) {
  EXPECT_NE(walk_text(encode_packets({"psb:e", "tip:6"})).find("mismatch"), std::string::npos);
}

TEST(PieceWalker, ResumesAtThePsbAfterAnyDamage) {
  const Buffer sound = encode_packets({"psb", "pge:0", "tnt:4:e", "tip:50", "ptw:1", "tnt:1:1", "pgd", "pge:c"});
  const Buffer after = encode_packets({"psb:11", "tip:6", "tnt:1:1", "tnt:1:1"});
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    Buffer trace = sound;
    for (int count = 0; count < 3; ++count) trace[random() % trace.size()] = static_cast<u8>(random());
    trace.resize(random() % trace.size());
    trace.insert(trace.end(), after.begin(), after.end());
    const std::string text = walk_text(trace);
    // A long walk's branches are not all written.
    EXPECT_TRUE(text.size() >= 200 || text.find(" 6>0/") != std::string::npos) << text;
  }
}

TEST(TraceTime, TakesTheTopByteFromTheReference) {
  const TscConversion same{.multiplier = 1, .valid = true};
  constexpr u64 kTop = u64{1} << 56;
  EXPECT_EQ(trace_time_ns(same, 5, 3 * kTop + 9), 3 * kTop + 5);
  EXPECT_EQ(trace_time_ns(same, kTop - 5, 3 * kTop + 9), 3 * kTop - 5);
}

}  // namespace
}  // namespace prof

#else

TEST(PieceWalker, FollowsTheCodeAndItsStack) { GTEST_SKIP() << "built without libipt"; }

#endif
