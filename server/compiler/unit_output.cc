#include "server/compiler/unit_output.h"

#include "server/compiler/policy/stage_io.h"
#include "server/compiler/runtime/serialize.h"

namespace kiln {

template <typename Output>
void UnitOutput::RunAfter(Hook<Output>& hook, std::function<void(Output&)> take) {
  hook = [this, before = std::move(hook), take = std::move(take)](Output& output,
                                                                  EmitError emit_error) {
    if (before && (failed(before(output, emit_error)) || session_.has_errors())) return failure();
    take(output);
    return success();
  };
}

void UnitOutput::Attach(Hooks& hooks) {
  const v1::Stage stage = schedule_.output_stage;
  const auto print = [this, stage](auto& output) {
    output_ = NewOutput(session_, backend_, stage, PrintStage(output, /*with_locations=*/false));
  };
  if (is_fatbin_with_assembly())
    RunAfter<std::string>(hooks.isa, [this](std::string& assembly) { assembly_ = assembly; });
  if (stage == v1::MLIR) {
    RunAfter<mlir::Operation>(hooks.mlir, print);
  } else if (stage == v1::ISA) {
    RunAfter<std::string>(hooks.isa, print);
  } else if (stage == v1::OBJECT) {
    RunAfter<Object>(hooks.object, [this, print](Object& object) {
      print(object);
      output_.mutable_kernels()->Add(object.kernels.begin(), object.kernels.end());
      output_.set_assembler_log(object.assembler_log);
    });
  } else if (!schedule_.stopped && ObjectFormat(session_.options()) == v1::EMIT_BITCODE) {
    RunAfter<llvm::Module>(hooks.optimized, [this](llvm::Module& module) {
      output_.set_data(ToBitcode(module));
      output_.set_extension("bc");
    });
  } else {
    RunAfter<llvm::Module>(stage == v1::INITIAL  ? hooks.initial
                           : stage == v1::LINKED ? hooks.linked
                                                 : hooks.optimized,
                           print);
  }
}

FailureOr<v1::Output> UnitOutput::Take() {
  if (!is_bundled_ && !is_fatbin_with_assembly()) return std::move(output_);
  BundleParts parts;
  task::BundlePart& part = *parts.Add();
  part.set_target(backend_.label);
  part.set_object(output_.data());
  part.set_assembly(std::move(assembly_));
  if (is_fatbin_with_assembly() && session_.options().emit() != v1::EMIT_BUNDLE) {
    FailureOr<std::string> fatbin = backend_.traits->make_bundle(session_, parts);
    if (failed(fatbin)) return failure();
    output_.set_data(std::move(*fatbin));
    output_.set_extension(backend_.traits->bundle_extension);
  }
  if (is_bundled_) {
    *part.mutable_kernels() = output_.kernels();
    *session_.result().mutable_bundle_part() = std::move(part);
  }
  return std::move(output_);
}

}  // namespace kiln
