#include "runtimes/runtime.h"
#include "unit/sites/probed_program.h"

namespace prof {
namespace {

TEST(GoFunctions, AreEnteredAfterTheStackCheckWhetherStrippedOrNot) {
  ProbedProgram app(
      "app.go", R"(package main
    type T struct{ n int }
    func tiny(x int) int { return x + 1 }
    //go:noinline
    func (t *T) grow(depth int) int {
      var room [1000]int
      if depth == 0 { return t.n }
      room[depth] = tiny(depth)
      return t.grow(depth-1) + room[t.n]
    }
    //go:noinline
    func checked(x int) int { if x < 0 { panic("negative") }; return x * 3 }
    func main() { println(new(T).grow(3), checked(2)) })",
      "sed -i 's/^ *//' app.go && GOCACHE=${GOCACHE:-$PWD/cache} go build -o app app.go && strip -o stripped app");
  const FunctionBody body = app.body("main.(*T).grow");
  EXPECT_TRUE(body.is_go);
  EXPECT_FALSE(body.bears_return_probe || body.entry_repeats);
  EXPECT_EQ(app.lines(body.returns).count("main.(*T).grow: ret"), 2U);
  // By the table, the entry is past the start, and is the last place before the frame is made.
  const ElfFile elf = must(ElfFile::from_borrowed_descriptor(body.entry.file->fd.get()));
  const std::unique_ptr<RuntimeFile> table = open_runtime_file(elf);
  for (const char* name : {"main.(*T).grow", "main.checked"}) {
    const u64 entry = elf.address_of(app.body(name).entry.offset).value();
    const u64 start = table->function_at(entry)->start;
    EXPECT_GT(entry, start) << name;
    EXPECT_EQ(table->step_at(entry, false)->frame_size, table->step_at(start, false)->frame_size) << name;
    EXPECT_GT(table->step_at(entry + 12, false)->frame_size, table->step_at(start, false)->frame_size) << name;
  }

  app.aim({.command = {app.directory.path() + "/stripped"}}, {.kind = Target::Kind::Launched});
  EXPECT_EQ(app.body("T.grow").entry.offset, body.entry.offset);
  EXPECT_EQ(app.body("main.T.grow").returns.size(), 2U);
  EXPECT_TRUE(contains(app.refusal("main.tiny"), "inlined wherever"));
  EXPECT_TRUE(contains(app.refusal("runtime.memmove"), "Go assembly"));
  EXPECT_TRUE(contains(app.refusal("runtime.systemstack"), "changes stacks"));
}

}  // namespace
}  // namespace prof
