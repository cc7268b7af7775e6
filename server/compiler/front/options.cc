#include "server/compiler/front/options.h"

namespace kiln {

LogicalResult CheckOptions(Session& session) {
  const v1::Options& options = session.options();
  const auto error = [&] { return mlir::emitError(session.location); };
  if (!v1::Emit_IsValid(options.emit())) return error() << "the output form is unknown";
  if (options.opt_level() > 3) return error() << "the optimization level must be 0 to 3";
  if (!llvm::is_contained({0U, 32U, 64U}, options.index_bits())) {
    return error() << "the index width must be 32 or 64";
  }
  const v1::Emit format = options.mlir().object_format();
  if (!v1::Emit_IsValid(format) ||
      llvm::is_contained({v1::EMIT_LLVM, v1::EMIT_MLIR, v1::EMIT_BUNDLE}, format)) {
    return error() << "a gpu.binary can hold only a fatbin, a binary, assembly or bitcode";
  }
  return success();
}

LogicalResult CheckOptionsForAssembly(Session& session) {
  const v1::Options& options = session.options();
  const v1::Emit format = ObjectFormat(options);
  if (format == v1::EMIT_LLVM || format == v1::EMIT_BITCODE)
    return mlir::emitError(session.location) << "the input is assembly, which gives no LLVM IR";
  if (!session.job.libraries().empty())
    return mlir::emitError(session.location)
           << "the input is assembly, and libraries can be linked only into IR";
  for (const auto& [flag, is_set] :
       {std::pair("--fast-math", options.fast_math()),
        {"--fp-contract", options.fp_contract()},
        {"--ftz", options.flush_to_zero()},
        {"--ptx-version", !options.ptx_version().empty()},
        {"--code-object-version", options.code_object_version() != 0}}) {
    if (is_set)
      mlir::emitWarning(session.location) << flag << " has no effect: the input is assembly";
  }
  return success();
}

}  // namespace kiln
