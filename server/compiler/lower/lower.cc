#include "server/compiler/lower/lower.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/TargetParser/TargetParser.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/LLVMIR/BasicPtxBuilderInterface.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "server/compiler/lower/rewrites.h"

namespace kiln {
namespace {

namespace gpu = mlir::gpu;
namespace LLVM = mlir::LLVM;

// The dialects of the operations in `module` that still need lowering.
llvm::StringSet<> UnloweredDialects(gpu::GPUModuleOp module) {
  llvm::StringSet<> dialects;
  module.getBody()->walk([&](mlir::Operation* op) {
    const llvm::StringRef dialect = op->getName().getDialectNamespace();
    if (dialect == "llvm" || dialect == "rocdl" || dialect == "omp") return;
    if (dialect == "nvvm") {
      auto as_assembly = llvm::dyn_cast<mlir::NVVM::BasicPtxBuilderInterface>(op);
      if (!as_assembly || as_assembly.hasIntrinsic()) return;
    }
    dialects.insert(dialect);
  });
  return dialects;
}

LogicalResult CheckVendor(gpu::GPUModuleOp module, const Backend& backend) {
  const bool nvidia = backend.traits->dialect == "nvvm";
  const mlir::WalkResult result = module.walk([&](mlir::Operation* op) -> mlir::WalkResult {
    const llvm::StringRef dialect = op->getName().getDialectNamespace();
    if (nvidia ? dialect != "rocdl" && dialect != "amdgpu"
               : dialect != "nvvm" && dialect != "nvgpu") {
      return success();
    }
    return op->emitOpError() << "is for " << (nvidia ? "AMD" : "NVIDIA")
                             << " chips, and the target is " << backend.label;
  });
  return failure(result.wasInterrupted());
}

// The conversion would only say that it "failed to legalize" the function.
LogicalResult CheckParameters(gpu::GPUModuleOp module, bool bare_pointers) {
  for (auto function : module.getOps<mlir::FunctionOpInterface>()) {
    for (const mlir::Type type : function.getArgumentTypes()) {
      const auto memref = llvm::dyn_cast<mlir::BaseMemRefType>(type);
      if (llvm::isa<mlir::TensorType>(type)) {
        return function.emitError() << "@" << function.getName() << " takes " << type
                                    << "; bufferize tensors into memrefs first";
      }
      if (bare_pointers && memref && !mlir::LLVMTypeConverter::canConvertToBarePtr(memref)) {
        return function.emitError() << "@" << function.getName() << " takes " << type
                                    << ", and a bare pointer needs a static shape and layout";
      }
    }
  }
  return success();
}

// Passes that leave only what the vendor's conversion takes.
std::string StructurePasses(const llvm::StringSet<>& present, const std::string& chipset) {
  std::string pipeline;
  const auto add = [&](const char* dialect, const std::string& pass) {
    if (present.contains(dialect)) pipeline += pass + ",";
  };
  add("amdgpu", "amdgpu-emulate-atomics{" + chipset + "}");
  add("amdgpu", "amdgpu-resolve-strided-metadata");
  add("nvgpu", "convert-nvgpu-to-nvvm");
  add("complex", "convert-complex-to-standard");
  // Unrolled, since the loops would need buffers on the stack.
  add("vector", "convert-vector-to-scf{full-unroll=true}");
  return pipeline;
}

std::string Conversion(const Session& session, const Backend& backend, const std::string& chipset) {
  const v1::Options& options = session.options();
  // Left to itself the pass uses every dialect that happens to be loaded. With NVVM among
  // them, math for AMD would become intrinsics that AMD cannot select.
  const std::string common = llvm::formatv(
      "allowed-dialects=arith,cf,complex,func,index,math,memref,omp,ptr,ub,vector "
      "index-bitwidth={0} use-bare-ptr-memref-call-conv={1}",
      options.index_bits(), options.bare_pointers());
  if (backend.traits->dialect == "nvvm") return "convert-gpu-to-nvvm{" + common + "},";
  const char* runtime = options.printf_runtime() == v1::PRINTF_OPENCL ? "OpenCL" : "HIP";
  return "convert-gpu-to-rocdl{" + common + " " + chipset + " runtime=" + runtime + "},";
}

LogicalResult LowerAll(Session& session, gpu::GPUModuleOp module, const Backend& backend) {
  if (failed(CheckParameters(module, session.options().bare_pointers()))) return failure();
  for (const char* name : {"arith", "cf", "llvm", "math", "memref", "ub", "vector"}) {
    session.context.getOrLoadDialect(name);
  }
  // A generic chip has what the oldest of its family has.
  std::string chip = backend.machine.chip;
  if (chip.ends_with("-generic")) {
    const llvm::AMDGPU::IsaVersion version = llvm::AMDGPU::getIsaVersion(chip);
    chip = llvm::formatv("gfx{0}{1}{2}", version.Major, version.Minor, version.Stepping);
  }
  const std::string chipset = "chipset=" + chip;
  const bool amd = backend.traits->dialect == "rocdl";

  llvm::StringSet<> present = UnloweredDialects(module);
  if (present.contains("linalg") && failed(RunMlirPasses(module, "convert-linalg-to-loops"))) {
    return failure();
  }
  MarkKernels(module, backend);
  if (amd && UsesFloat8(module) &&
      failed(RunMlirPasses(module, "convert-arith-to-amdgpu{" + chipset + "}"))) {
    return failure();
  }
  ExpandGpuOperations(module, backend);
  present = UnloweredDialects(module);
  if (present.contains("vector")) UnrollVectors(module);
  if (failed(RunMlirPasses(module, StructurePasses(present, chipset)))) {
    return failure();
  }
  if (present.contains("vector")) UnrollVectors(module);
  if (failed(ExpandMath(module))) return failure();
  if (session.options().fast_math()) AllowFastMath(module);

  llvm::StringSet<> unwrapped;
  for (auto function : module.getOps<mlir::FunctionOpInterface>()) {
    if (function->getName().getStringRef() == "func.func" &&
        !function->hasAttr(LLVM::LLVMDialect::getEmitCWrapperAttrName())) {
      unwrapped.insert(function.getName());
    }
  }
  std::string pipeline;
  if (UsesMemRefViews(module)) pipeline += "memref-expand,expand-strided-metadata,";
  present = UnloweredDialects(module);
  if (!pipeline.empty() || present.contains("affine")) pipeline += "lower-affine,";
  if (!pipeline.empty() || present.contains("scf")) pipeline += "convert-scf-to-cf,";
  if (failed(RunMlirPasses(module, pipeline)) ||
      failed(LowerManyMessages(module, backend, session.options())) ||
      failed(RunMlirPasses(module,
                           Conversion(session, backend, chipset) + "reconcile-unrealized-casts"))) {
    return failure();
  }
  // What the vendor's library lacks, LLVM may have as an intrinsic.
  if (UnloweredDialects(module).contains("math") &&
      failed(RunMlirPasses(module, "convert-math-to-llvm,reconcile-unrealized-casts"))) {
    return failure();
  }
  ExchangeFloatsAsBits(module);
  RemoveCWrappers(module, unwrapped);
  MoveAllocasToStack(module, backend.traits->stack_address_space);
  return success();
}

LogicalResult CheckAllLowered(gpu::GPUModuleOp module, const Backend& backend) {
  // A cast remains where something else does, and that is the one to name.
  mlir::Operation* left = nullptr;
  module.getBody()->walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
    if (llvm::is_contained({"llvm", "nvvm", "rocdl", "omp"}, op->getName().getDialectNamespace())) {
      return;
    }
    if (left == nullptr || (llvm::isa<mlir::UnrealizedConversionCastOp>(left) &&
                            !llvm::isa<mlir::UnrealizedConversionCastOp>(op))) {
      left = op;
    }
  });
  if (left == nullptr) return success();
  return left->emitOpError() << "has no lowering for " << backend.label << " in this form";
}

}  // namespace

LogicalResult Lower(Session& session, gpu::GPUModuleOp module, const Backend& backend) {
  if (failed(CheckVendor(module, backend))) return failure();
  llvm::StringSet<> present = UnloweredDialects(module);
  if (present.empty()) return success();
  const mlir::ScopedDiagnosticHandler explain(&session.context, [&](mlir::Diagnostic& diagnostic) {
    if (diagnostic.str().starts_with("failed to legalize")) {
      diagnostic << ": it has no lowering for " << backend.label
                 << " in this form (docs/inputs.md)";
    }
    return failure();
  });
  if (present.size() > present.count("nvvm")) {
    if (failed(LowerAll(session, module, backend))) return failure();
    present = UnloweredDialects(module);
  }
  if (present.contains("nvvm") && failed(RunMlirPasses(module, "convert-nvvm-to-llvm"))) {
    return failure();
  }
  return CheckAllLowered(module, backend);
}

}  // namespace kiln
