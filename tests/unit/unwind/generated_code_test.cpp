// Stacks in generated code, laid out by hand: the unwinder never sees that code.
#include "unit/unwind/unwinding.h"

namespace prof {
namespace {

class GeneratedCode : public testing::Test {
 protected:
  static constexpr u64 kCode = 0x7000'0000;
  static constexpr u64 kHot = kCode + 0x100;
  static constexpr u64 kOnTop = kCode + 0x200;
  static constexpr u64 kCaller = kCode + 0x300;
  static constexpr u64 kFunctionObject = 0x1234'5671;

  GeneratedCode() { process_.map(kCode, kCode + 0x1000, 0, "//anon"); }

  std::vector<u64> unwind(u64 pc, std::vector<u64> frame) {
    constexpr u64 kSp = 0x7ffd'0000'0000;
    CapturedStack stack;
    stack.registers.pc = pc;
    stack.registers.set(process_.convention.sp, kSp);
    stack.registers.set(process_.convention.fp, kSp + 8 * frame.size());
    frame.insert(frame.end(), {0, kCaller});
    for (const u64 word : frame) Encoder(stack.bytes).u64(word);
    return process_.unwind(stack, 65528, true).addresses;
  }

  const std::vector<u64> cut_{kHot};
  const std::vector<u64> with_caller_{kHot, kCaller};

 private:
  UnwoundProcess process_{Architecture::X86_64};
};

TEST_F(GeneratedCode, AReturnAddressOnTopProvesNothingHoweverOftenItIsSeen) {
  for (int sample = 0; sample < 3; ++sample) EXPECT_EQ(unwind(kHot, {kOnTop, 1, kFunctionObject, 2}), cut_);
}

TEST_F(GeneratedCode, AReturnAddressOnTopIsStaleWhereTheFrameHasBeenSeen) {
  EXPECT_EQ(unwind(kHot, {0, 1, kFunctionObject, 2}), with_caller_);
  EXPECT_EQ(unwind(kHot, {kOnTop, 7, kFunctionObject, 2}), with_caller_);
}

TEST_F(GeneratedCode, TheNextInstructionMayHaveLeftTheFrame) {
  unwind(kHot - 1, {0, 1, kFunctionObject, 2});
  EXPECT_EQ(unwind(kHot, {kOnTop, 1, kFunctionObject, 2}), cut_);
}

TEST_F(GeneratedCode, AFrameOfAnotherShapeMayBeOtherCodeAtThatAddress) {
  unwind(kHot, {0, 1, kFunctionObject, 2});
  EXPECT_EQ(unwind(kHot, {kOnTop, 1, 1, kFunctionObject, 2}), cut_);
  EXPECT_EQ(unwind(kHot, {kOnTop, 1, kFunctionObject + 64, 2}), cut_);
  EXPECT_EQ(unwind(kHot, {kOnTop, 1, kFunctionObject, 3}), cut_);
}

}  // namespace
}  // namespace prof
