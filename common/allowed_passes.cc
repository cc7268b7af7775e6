#include "common/allowed_passes.h"

namespace kiln {

const RE2& AllowedMlirPasses() {
  static const RE2 allowed(
      // The operations that passes are nested on.
      R"(any|\w+\.\w+|)"
      "(affine|amdgpu|arith|convert|expand|fold|linalg|lower|math|memref|nvgpu|scf|spirv)-[-\\w]+|"
      "(nvvm|rocdl|xevm)-attach-target|"
      "gpu-(async-region|decompose-memrefs|eliminate-barriers|kernel-outlining|"
      "launch-sink-index-computations|map-parallel-loops|to-llvm)|"
      "canonicalize|control-flow-sink|cse|ensure-debug-info-scope-on-llvm-func|"
      "finalize-memref-to-llvm|flatten-memref|inline|int-range-optimizations|"
      "llvm-(legalize-for-export|optimize-for-nvvm-target)|loop-invariant-code-motion|"
      "loop-invariant-subset-hoisting|mem2reg|normalize-memrefs|one-shot-bufferize|"
      "reconcile-unrealized-casts|remove-dead-values|sccp|sroa|strip-debuginfo|symbol-dce");
  return allowed;
}

}  // namespace kiln
