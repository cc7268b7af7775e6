#include "server/compiler/compiler.h"

#include "llvm/Config/llvm-config.h"
#include "server/compiler/backend/backend.h"
#include "server/compiler/front/split.h"
#include "server/compiler/package.h"
#include "server/compiler/policy/schedule.h"
#include "server/compiler/runtime/session.h"
#include "server/compiler/unit.h"

namespace kiln {
namespace {

// Compiles a kernel that needs the vendor's math library, for one of its chips.
task::TaskResult RunTrial(const Environment& environment, const v1::Vendor& vendor) {
  const bool nvidia = vendor.name() == "NVIDIA";
  const std::string function = nvidia ? "@__nv_expf" : "@__ocml_exp_f32";
  task::Unit unit;
  unit.set_module("trial");
  unit.set_target(nvidia ? "sm_90" : "gfx942");
  unit.set_target_attribute(std::string(nvidia ? "#nvvm" : "#rocdl") + ".target<chip = \"" +
                            unit.target() + "\">");
  unit.mutable_llvm_ir()->set_name("<trial kernel>");
  unit.mutable_llvm_ir()->set_content(
      "declare float " + function + "(float)\n" + "define " + (nvidia ? "ptx" : "amdgpu") +
      "_kernel void @trial(ptr %p, float %x) {\n" + "  %y = call float " + function +
      "(float %x)\n  store float %y, ptr %p\n  ret void\n}\n");
  task::Job job;
  job.set_max_nesting_depth(8);
  job.set_max_output_bytes(uint64_t{1} << 20);
  return RunUnit({job, environment.host, environment.workspace, environment.context, 1}, unit);
}

task::TaskResult Describe(const Environment& environment) {
  task::TaskResult result;
  result.set_outcome(v1::OUTCOME_SUCCESS);
  result.mutable_toolchain()->set_llvm_version(LLVM_VERSION_STRING);
  for (v1::Vendor& vendor : DescribeVendors(environment.workspace)) {
    if (vendor.missing().empty()) {
      task::TaskResult trial = RunTrial(environment, vendor);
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

task::TaskResult Dispatch(const Environment& environment, const task::Task& task) {
  if (task.has_split()) return Split(environment, task.split());
  if (task.has_unit()) return RunUnit(environment, task.unit());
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
  workspace_->Tidy();
  const bool runs_user_passes = task.has_split() && !task.job().options().pass_pipeline().empty();
  mlir::MLIRContext& context = workspace_->TakeContext(/*bare=*/runs_user_passes);
  task::TaskResult result = Dispatch({task.job(), host, *workspace_, context, 1}, task);
  if (result.tainted()) workspace_->Abandon();
  return result;
}

}  // namespace kiln
