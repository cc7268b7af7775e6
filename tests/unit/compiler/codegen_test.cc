#include "server/compiler/passes/codegen.h"

#include <random>
#include <string>

#include "absl/strings/str_replace.h"
#include "server/compiler/front/reader.h"
#include "server/compiler/passes/translate.h"
#include "tests/unit/compiler/fixture.h"

namespace kiln {
namespace {

// Kernels with branches and divisions, some with a stack frame or a global table.
std::string RandomKernels(unsigned seed, bool amd) {
  constexpr char kKernel[] = R"(
    define CONVENTION void @kNUMBER(ptr %p, i64 %n) {
      %slots = alloca [64 x i64] STACK
      %more = icmp ugt i64 %n, NUMBER
      br i1 %more, label %work, label %done
    work:
      %quotient = OPERATION i64 NUMBER, %n
      %at = getelementptr i64, PLACE, i64 %n
      %read = load volatile i64, POINTER %at
      %sum = add i64 %read, %quotient
      store i64 %sum, ptr %p
      br label %done
    done:
      ret void
    })";
  const std::string stack = amd ? "ptr addrspace(5)" : "ptr";
  const std::array<std::array<std::string, 2>, 3> places = {
      {{"ptr", "%p"}, {stack, "%slots"}, {"ptr addrspace(1)", "@table"}}};
  std::mt19937 random(seed);
  std::string source = "@table = addrspace(1) global [2 x i64] [i64 1, i64 2]\n";
  for (unsigned i = 0, count = 14 + random() % 10; i < count; ++i) {
    const auto& [pointer, name] = places[random() % places.size()];
    source += absl::StrReplaceAll(kKernel, {{"CONVENTION", amd ? "amdgpu_kernel" : "ptx_kernel"},
                                            {"STACK", amd ? ", addrspace(5)" : ""},
                                            {"NUMBER", std::to_string(i + 1)},
                                            {"OPERATION", random() % 2 == 0 ? "udiv" : "mul"},
                                            {"PLACE", pointer + " " + name},
                                            {"POINTER", pointer}});
  }
  return source;
}

using CodegenTest = ChipTest;

TEST_P(CodegenTest, PartsJoinIntoTheTextOfTheWhole) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    Session session(MakeEnvironment(/*threads=*/2 + seed % 3));
    Locator locator(session);
    const auto backend = MakeBackend(session, TargetForChip(session, GetParam()), session.location);
    backend->machine.opt_level = static_cast<int>(seed % 4);
    v1::File input;
    input.set_content(RandomKernels(seed, backend->traits->dialect == "rocdl"));
    llvm::LLVMContext context;
    const auto module = ReadLlvm(session, input, context, "");
    ASSERT_NE(module, nullptr) << session.result().DebugString();
    const llvm::TargetMachine& machine = workspace_.NewMachine(backend->machine);
    ASSERT_TRUE(succeeded(Retarget(session, *module, *backend, machine, locator)));

    const std::optional<std::string> joined = GenerateInParts(session, *module, *backend);
    ASSERT_TRUE(joined.has_value()) << "seed " << seed;
    EXPECT_EQ(*joined, workspace_.NewGenerator(backend->machine).Run(*module)) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(Chips, CodegenTest, testing::Values("sm_90", "gfx942", "gfx1100"));

}  // namespace
}  // namespace kiln
