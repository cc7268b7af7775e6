#include "server/compiler/parts.h"

#include <random>
#include <string>

#include "absl/strings/str_replace.h"
#include "server/compiler/backend/amd/chunks.h"
#include "server/compiler/backend/amd/tools.h"
#include "server/compiler/ir/llvm_passes.h"
#include "server/compiler/ir/reader.h"
#include "server/compiler/translate/translate.h"
#include "tests/unit/compiler/fixture.h"

namespace kiln {
namespace {

// Kernels with branches and divisions, some with a stack frame. Either some use a global
// table, or all call a function that will be inlined.
std::string RandomKernels(unsigned seed, bool amd, bool with_table) {
  constexpr char kKernel[] = R"(
    define CONVENTION void @kNUMBER(ptr %p, i64 %n) {
      %slots = alloca [64 x i64] STACK
      %more = icmp ugt i64 %n, NUMBER
      br i1 %more, label %work, label %done
    work:
      %quotient = OPERATION i64 NUMBER, %n
      %at = getelementptr i64, PLACE, i64 %n
      %read = load volatile i64, POINTER %at
      %sum = SUM
      store i64 %sum, ptr %p
      br label %done
    done:
      ret void
    })";
  const std::string stack = amd ? "ptr addrspace(5)" : "ptr";
  const std::array<std::array<std::string, 2>, 3> places = {
      {{"ptr", "%p"}, {stack, "%slots"}, {"ptr addrspace(1)", "@table"}}};
  std::mt19937 random(seed);
  std::string source = with_table ? "@table = addrspace(1) global [2 x i64] [i64 1, i64 2]\n" : R"(
    define internal i64 @mix(i64 %a, i64 %b, i64 %shift) {
      %shifted = shl i64 %a, %shift
      %sum = add i64 %shifted, %b
      ret i64 %sum
    })";
  for (unsigned i = 0, count = 30 + random() % 10; i < count; ++i) {
    const auto& [pointer, name] = places[random() % (with_table ? 3 : 2)];
    source += absl::StrReplaceAll(
        kKernel, {{"CONVENTION", amd ? "amdgpu_kernel" : "ptx_kernel"},
                  {"STACK", amd ? ", addrspace(5)" : ""},
                  {"NUMBER", std::to_string(i + 1)},
                  {"SUM", with_table ? "add i64 %read, %quotient"
                                     : "call i64 @mix(i64 %read, i64 %quotient, i64 " +
                                           std::to_string(i % 2) + ")"},
                  {"OPERATION", random() % 2 == 0 ? "udiv" : "mul"},
                  {"PLACE", pointer + " " + name},
                  {"POINTER", pointer}});
  }
  return source;
}

class PartsTest : public ChipTest {
 protected:
  using Check = llvm::function_ref<void(Session&, llvm::Module&, Backend&, llvm::TargetMachine&)>;

  // Calls `check` with random modules, at each level from `least_level` up.
  void ForRandomModules(bool with_table, int least_level, Check check) {
    for (int seed = least_level; seed < 4; ++seed) {
      SCOPED_TRACE(seed);
      Session session(MakeEnvironment(/*threads=*/2 + seed % 3));
      Locator locator(session);
      const auto backend =
          MakeBackend(session, TargetForChip(session, GetParam()), session.location);
      backend->machine.opt_level = seed;
      v1::File input;
      input.set_content(RandomKernels(seed, backend->traits->dialect == "rocdl", with_table));
      llvm::LLVMContext context;
      const auto module = ReadLlvm(session, input, context, "");
      ASSERT_NE(module, nullptr) << session.result().DebugString();
      llvm::TargetMachine& machine = workspace_.NewMachine(backend->machine);
      ASSERT_TRUE(succeeded(Retarget(session, *module, *backend, machine, locator)));
      check(session, *module, *backend, machine);
    }
  }

  std::string GenerateWhole(llvm::Module& module, const Backend& backend) {
    return workspace_.NewGenerator(backend.machine).Run(module);
  }
};

TEST_P(PartsTest, GeneratingInPartsGivesTheTextOfTheWhole) {
  ForRandomModules(/*with_table=*/true, 0, [&](auto& session, auto& module, auto& backend, auto&) {
    EXPECT_FALSE(OptimizeAndGenerateInParts(session, module, backend).has_value());
    const std::optional<std::string> joined = GenerateInParts(session, module, backend);
    EXPECT_EQ(joined, GenerateWhole(module, backend));
  });
}

TEST_P(PartsTest, OptimizingInPartsGivesTheTextOfTheWhole) {
  ForRandomModules(/*with_table=*/false, 1,
                   [&](auto& session, auto& module, auto& backend, auto& machine) {
                     EXPECT_FALSE(GenerateInParts(session, module, backend).has_value());
                     const std::optional<std::string> joined =
                         OptimizeAndGenerateInParts(session, module, backend);
                     Optimize(module, machine);
                     EXPECT_EQ(joined, GenerateWhole(module, backend));
                   });
}

using AmdPartsTest = PartsTest;

TEST_P(AmdPartsTest, AssemblingInChunksGivesTheObjectOfTheWhole) {
  ForRandomModules(/*with_table=*/true, 0,
                   [&](auto& session, auto& module, auto& backend, auto& machine) {
                     const std::string assembly = GenerateWhole(module, backend);
                     const auto files = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
                     const std::optional<std::string> rest =
                         AssembleChunks(session, assembly, backend.machine, *files);
                     ASSERT_TRUE(rest.has_value());
                     EXPECT_LT(llvm::StringRef(*rest).count("s_endpgm"),
                               llvm::StringRef(assembly).count("s_endpgm"));
                     const auto fail = [](const llvm::SMDiagnostic& error) {
                       ADD_FAILURE() << error.getMessage().str();
                     };
                     EXPECT_EQ(RunAmdAssembler(machine, *rest, files, fail),
                               RunAmdAssembler(machine, assembly, nullptr, fail));
                   });
}

INSTANTIATE_TEST_SUITE_P(Chips, AmdPartsTest, testing::Values("gfx942", "gfx1100"));
INSTANTIATE_TEST_SUITE_P(Chips, PartsTest, testing::Values("sm_90", "gfx942", "gfx1100"));

}  // namespace
}  // namespace kiln
