#include "server/compiler/policy/hooks.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <string>
#include <vector>

#include "llvm/IR/Verifier.h"
#include "server/compiler/ir/device_modules.h"
#include "server/compiler/ir/reader.h"
#include "server/compiler/pipeline.h"
#include "tests/unit/compiler/fixture.h"

namespace kiln {
namespace {

using ::testing::ElementsAreArray;
using ::testing::HasSubstr;

constexpr char kSource[] = R"(
gpu.module @m {
  gpu.func @k(%m: memref<f32>, %x: f32) kernel {
    memref.store %x, %m[] : memref<f32>
    gpu.return
  }
})";

constexpr std::array kStages = {"MLIR", "INITIAL", "LINKED", "OPTIMIZED", "ISA", "OBJECT"};

class HooksTest : public ChipTest {
 protected:
  // Runs kSource through the pipeline, with `act` as the hook of every stage.
  task::TaskResult Run(const std::function<LogicalResult(const char*, EmitError)>& act) {
    const auto at = [&](const char* stage) {
      return [&, stage](auto& output, EmitError emit_error) {
        if constexpr (std::is_same_v<decltype(output), llvm::Module&>) {
          EXPECT_FALSE(llvm::verifyModule(output)) << stage;
        }
        seen_.emplace_back(stage);
        return act(stage, emit_error);
      };
    };
    const Hooks hooks = {.mlir = at("MLIR"),
                         .initial = at("INITIAL"),
                         .linked = at("LINKED"),
                         .optimized = at("OPTIMIZED"),
                         .isa = at("ISA"),
                         .object = at("OBJECT")};
    seen_.clear();
    v1::File input;
    input.set_name("k.mlir");
    input.set_content(kSource);
    Session session(MakeEnvironment());
    Locator locator(session);
    return session.Run([&] {
      const mlir::gpu::GPUModuleOp module = DeviceModules(ReadMlir(session, input)).front();
      session.location = module->getLoc();
      const auto backend =
          MakeBackend(session, TargetForChip(session, GetParam()), session.location);
      return RunPipeline(session, {.mlir_module = module, .line_tables = true}, *backend, hooks,
                         locator);
    });
  }

  std::vector<std::string> seen_;
};

TEST_P(HooksTest, EveryStageIsCalledInOrder) {
  EXPECT_EQ(Run([](const char*, EmitError) { return success(); }).outcome(), v1::OUTCOME_SUCCESS);
  EXPECT_THAT(seen_, ElementsAreArray(kStages));
}

TEST_P(HooksTest, AFailureStopsTheUnitWithItsOwnMessageAtTheModule) {
  for (size_t i = 0; i < kStages.size(); ++i) {
    const task::TaskResult result = Run([&](llvm::StringRef stage, EmitError emit_error) {
      return stage == kStages[i] ? LogicalResult(emit_error() << "not this one") : success();
    });
    EXPECT_EQ(result.outcome(), v1::OUTCOME_FAILED);
    EXPECT_THAT(seen_, ElementsAreArray(kStages.data(), i + 1));
    ASSERT_EQ(result.diagnostics_size(), 1);
    EXPECT_EQ(result.diagnostics(0).message(), "not this one");
    EXPECT_EQ(result.diagnostics(0).stage(), kStages[i]);
    EXPECT_EQ(result.diagnostics(0).file(), "k.mlir");
    EXPECT_EQ(result.diagnostics(0).line(), 2U);
  }
}

TEST_P(HooksTest, AnErrorFailsTheUnitWhateverTheHookReturns) {
  const task::TaskResult result = Run([](const char*, EmitError emit_error) {
    emit_error() << "wrong";
    return success();
  });
  EXPECT_EQ(result.outcome(), v1::OUTCOME_FAILED);
  EXPECT_EQ(seen_.size(), 1U);
}

TEST_P(HooksTest, AFailureWithoutAMessageStillGivesAnError) {
  const task::TaskResult result = Run([](const char*, EmitError) { return failure(); });
  ASSERT_EQ(result.diagnostics_size(), 1);
  EXPECT_THAT(result.diagnostics(0).message(), HasSubstr("stage MLIR failed"));
}

TEST_P(HooksTest, ACrashReportsItsStageAndSignal) {
  const task::TaskResult result = Run([](llvm::StringRef stage, EmitError) {
    if (stage == "LINKED") std::raise(SIGSEGV);
    return success();
  });
  workspace_.Abandon();
  EXPECT_EQ(result.outcome(), v1::OUTCOME_CRASHED);
  EXPECT_TRUE(result.tainted());
  EXPECT_THAT(result.diagnostics(0).message(), HasSubstr("SIGSEGV in stage LINKED"));
}

INSTANTIATE_TEST_SUITE_P(BothVendors, HooksTest, testing::Values("sm_90", "gfx942"));

}  // namespace
}  // namespace kiln
