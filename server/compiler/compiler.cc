#include "server/compiler/compiler.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/FormatVariadic.h"
#include "server/compiler/backend/backend.h"
#include "server/compiler/front/split.h"
#include "server/compiler/package.h"
#include "server/compiler/pieces.h"
#include "server/compiler/policy/schedule.h"
#include "server/compiler/runtime/session.h"
#include "server/compiler/unit.h"

namespace kiln {
namespace {

task::TaskResult RunTrial(const Environment& environment, const VendorTraits& vendor) {
  task::Unit unit;
  unit.set_module("trial");
  unit.set_target(vendor.trial.chip);
  unit.set_target_attribute("#" + vendor.dialect.str() + ".target<chip = \"" + unit.target() +
                            "\">");
  unit.mutable_llvm_ir()->set_name("<trial kernel>");
  unit.mutable_llvm_ir()->set_content(
      llvm::formatv("declare float @{0}(float)\ndefine cc {1} void @trial(ptr %p, float %x) {{\n  "
                    "%y = call float @{0}(float %x)\n  store float %y, ptr %p\n  ret void\n}\n",
                    vendor.trial.function, vendor.kernel_convention));
  task::Job job;
  job.set_max_nesting_depth(8);
  job.set_max_output_bytes(uint64_t{1} << 20);
  return RunUnit({job, environment.host, environment.workspace, environment.context}, unit);
}

task::TaskResult Describe(const Environment& environment) {
  task::TaskResult result;
  result.set_outcome(v1::OUTCOME_SUCCESS);
  result.mutable_toolchain()->set_llvm_version(LLVM_VERSION_STRING);
  for (auto& [traits, vendor] : DescribeVendors(environment.workspace)) {
    if (vendor.missing().empty()) {
      task::TaskResult trial = RunTrial(environment, *traits);
      if (trial.outcome() != v1::OUTCOME_SUCCESS) return trial;
    }
    *result.mutable_toolchain()->add_vendors() = std::move(vendor);
  }
  return result;
}

task::TaskResult Split(const Environment& environment, const task::Split& split) {
  auto [result, code] = RunSplit(environment, split);
  if (result.plan().units_size() == 1 && environment.host.ClaimOnlyUnit(result.plan().units(0))) {
    *result.mutable_only_unit() = RunUnit(environment, result.plan().units(0), code);
    result.set_tainted(result.only_unit().tainted());
  }
  return std::move(result);
}

task::TaskResult CompilePiece(const Environment& environment, const task::Piece& piece) {
  task::Job job = environment.job;
  *job.mutable_options() = piece.options();
  Session session({job, environment.host, environment.workspace, environment.context});
  return session.Run([&] { return RunPiece(session, piece); });
}

task::TaskResult Dispatch(const Environment& environment, const task::Task& task) {
  if (task.has_split()) return Split(environment, task.split());
  if (task.has_unit()) return RunUnit(environment, task.unit());
  if (task.has_join()) return RunJoin(environment, task.join());
  if (task.has_judge()) return RunJudge(environment, task.judge());
  if (task.has_locate()) return RunLocate(environment, task.locate());
  if (task.has_piece()) return CompilePiece(environment, task.piece());
  if (task.has_describe()) return Describe(environment);
  Session session(environment);
  return session.Run([&] {
    return task.has_package() ? RunPackage(session, task.package()) : CheckPolicies(session);
  });
}

}  // namespace

Compiler::Compiler(const task::DeviceLibraries& libraries)
    : workspace_(std::make_unique<Workspace>(libraries)) {}

Compiler::~Compiler() = default;

void Compiler::Prepare() { workspace_->Prepare(); }

task::TaskResult Compiler::Run(const task::Task& task, Host& host) {
  workspace_->ReleaseTaskState();
  const v1::Options& options = task.job().options();
  const bool runs_user_passes = task.has_split()
                                    ? !options.pass_pipeline().empty()
                                    : task.has_package() && !options.mlir().pass_pipeline().empty();
  mlir::MLIRContext& context = workspace_->TakeContext(/*bare=*/runs_user_passes);
  task::TaskResult result = Dispatch({task.job(), host, *workspace_, context}, task);
  if (result.tainted()) workspace_->Abandon();
  return result;
}

}  // namespace kiln
