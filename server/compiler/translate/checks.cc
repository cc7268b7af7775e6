#include "server/compiler/translate/checks.h"

#include "common/text.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Verifier.h"
#include "server/compiler/ir/address_spaces.h"
#include "server/compiler/runtime/names.h"

namespace kiln {
namespace {

void CheckGlobal(const llvm::GlobalVariable& global, const Backend& backend, Locator& locator) {
  const auto error = [&] {
    return mlir::emitError(locator.OfSymbol(global.getName())) << "'" << global.getName() << "' ";
  };
  const unsigned space = global.getAddressSpace();
  if (global.isThreadLocal()) {
    error() << "is thread-local, which a GPU's globals cannot be";
  } else if (space == kPrivateSpace || !llvm::is_contained(backend.traits->address_spaces, space)) {
    error() << "is in address space " << space << ", where " << backend.traits->name
            << " chips have no globals";
  } else if (space == kSharedSpace && global.hasInitializer() &&
             !llvm::isa<llvm::UndefValue>(global.getInitializer()) &&
             !global.getValueType()->isEmptyTy()) {
    error() << "is in shared memory, which cannot have an initial value";
  }
}

void CheckKernel(const llvm::Function& kernel, const Backend& backend, Locator& locator) {
  const auto error = [&] {
    return mlir::emitError(locator.OfSymbol(kernel.getName()))
           << "kernel '" << kernel.getName() << "' ";
  };
  if (kernel.getCallingConv() != backend.traits->kernel_convention) {
    error() << "is marked for the other vendor's chips, and the target is " << backend.label;
  } else if (!kernel.getReturnType()->isVoidTy()) {
    error() << "returns a value; a kernel must return void and write its results to memory";
  }
}

// The pointer through which `instruction` writes, or null.
const llvm::Value* WrittenPointer(const llvm::Instruction& instruction) {
  if (const auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
    return store->getPointerOperand();
  }
  const bool writes_first =
      llvm::isa<llvm::AtomicRMWInst, llvm::AtomicCmpXchgInst, llvm::MemIntrinsic>(instruction);
  return writes_first ? instruction.getOperand(0) : nullptr;
}

bool IsConstant(const llvm::Value& object) {
  const auto* global = llvm::dyn_cast<llvm::GlobalVariable>(&object);
  return (global != nullptr && global->isConstant()) ||
         object.getType()->getPointerAddressSpace() == kConstantSpace;
}

void CheckMemory(const llvm::Instruction& instruction, const Backend& backend, Locator& locator) {
  const auto error = [&] {
    return mlir::emitError(locator.Of(instruction))
           << "this " << instruction.getOpcodeName() << " ";
  };
  const VendorTraits& traits = *backend.traits;
  if (const auto* alloca = llvm::dyn_cast<llvm::AllocaInst>(&instruction)) {
    if (!llvm::is_contained({kGenericSpace, kPrivateSpace}, alloca->getAddressSpace())) {
      error() << "is in address space " << alloca->getAddressSpace()
              << ", which is not the stack's";
    }
    return;
  }
  if (const auto* cast = llvm::dyn_cast<llvm::AddrSpaceCastInst>(&instruction)) {
    const auto [low, high] = std::minmax({cast->getSrcAddressSpace(), cast->getDestAddressSpace()});
    // Global, shared and private memory are disjoint, and LLVM makes such a cast poison.
    const std::array disjoint = {1U, kSharedSpace, kPrivateSpace};
    if (llvm::is_contained(disjoint, low) && llvm::is_contained(disjoint, high)) {
      error() << "between address spaces " << low << " and " << high << " has no meaning";
    }
    return;
  }
  const llvm::Value* written = WrittenPointer(instruction);
  const llvm::Value* pointer =
      written != nullptr ? written : llvm::getLoadStorePointerOperand(&instruction);
  if (pointer == nullptr || !pointer->getType()->isPointerTy()) return;
  const unsigned space = pointer->getType()->getPointerAddressSpace();
  if (!llvm::is_contained(traits.address_spaces, space)) {
    error() << "uses address space " << space << ", which " << traits.name << " chips do not have";
  } else if (written != nullptr &&
             (space == kConstantSpace || IsConstant(*llvm::getUnderlyingObject(written)))) {
    // The optimizer would silently delete the write.
    error() << "writes to constant memory, which is read-only";
  }
}

void CheckCall(const llvm::CallBase& call, const Backend& backend, Locator& locator) {
  if (const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call.getCalledOperand())) {
    if (llvm::Error error =
            llvm::InlineAsm::verify(call.getFunctionType(), assembly->getConstraintString())) {
      mlir::emitError(locator.Of(call))
          << "the constraints \"" << assembly->getConstraintString()
          << "\" do not fit this inline assembly: " << llvm::toString(std::move(error));
    }
    return;
  }
  const llvm::StringRef name = call.getCalledOperand()->getName();
  for (const auto [argument, parameter] :
       llvm::zip(call.args(), call.getFunctionType()->params())) {
    // MLIR's translation does not check the argument types of the intrinsics that it calls.
    if (argument->getType() == parameter) continue;
    mlir::emitError(locator.Of(call))
        << "'" << name << "' takes " << Printed(*parameter) << " on " << backend.label
        << ", and this operation gives it " << Printed(*argument->getType());
    return;
  }
  if (!llvm::isa<llvm::Function>(call.getCalledOperand()) || !name.starts_with("llvm.")) return;
  const llvm::Intrinsic::ID id =
      llvm::cast<llvm::Function>(call.getCalledOperand())->getIntrinsicID();
  if (id == llvm::Intrinsic::not_intrinsic) {
    mlir::emitError(locator.Of(call))
        << "LLVM " LLVM_VERSION_STRING " has no intrinsic '" << name << "'";
  } else if (llvm::Intrinsic::isTargetIntrinsic(id) &&
             !name.starts_with(backend.traits->intrinsic_prefix) &&
             !name.starts_with("llvm.r600.")) {
    mlir::emitError(locator.Of(call))
        << "'" << name << "' is for another kind of chip, and the target is " << backend.label;
  }
}

}  // namespace

LogicalResult CheckModule(Session& session, const llvm::Module& module, const Backend& backend,
                          Locator& locator) {
  const llvm::NamedMDNode* dependent = module.getNamedMetadata("llvm.dependent-libraries");
  if (dependent != nullptr && dependent->getNumOperands() > 0) {
    mlir::emitError(session.location)
        << "llvm.dependent_libraries would have the server open files; attach them with --link";
  }
  for (const llvm::GlobalVariable& global : module.globals()) CheckGlobal(global, backend, locator);
  for (const llvm::Function& function : module) {
    if (IsKernel(function)) CheckKernel(function, backend, locator);
    for (const llvm::Instruction& instruction : llvm::instructions(function)) {
      CheckMemory(instruction, backend, locator);
      if (const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction)) {
        CheckCall(*call, backend, locator);
      }
    }
  }
  if (session.has_errors() || failed(CheckCalls(session, module, locator))) return failure();
  if (!llvm::verifyModule(module)) return success();
  const auto broken = llvm::find_if(module, [](const llvm::Function& function) {
    return !function.isDeclaration() && llvm::verifyFunction(function);
  });
  return Verify(module,
                broken == module.end() ? session.location : locator.OfSymbol(broken->getName()));
}

void CheckSymbols(const llvm::Module& module, const Backend& backend, Locator& locator) {
  for (const llvm::GlobalValue& symbol : module.global_values()) {
    if (symbol.getName().starts_with("llvm.") || (symbol.isDeclaration() && symbol.use_empty()) ||
        !symbol.hasName())
      continue;
    const std::string fault = backend.FindFault(symbol);
    if (!fault.empty())
      mlir::emitError(locator.OfSymbol(symbol.getName()))
          << "'" << symbol.getName() << "' " << fault;
  }
}

LogicalResult CheckCalls(Session& session, const llvm::Module& module, Locator& locator) {
  for (const llvm::Function& callee : module) {
    for (const llvm::User* user : callee.users()) {
      const auto* call = llvm::dyn_cast<llvm::CallBase>(user);
      if (call == nullptr || call->getCalledOperand() != &callee) continue;
      const auto error = [&] {
        return mlir::emitError(locator.Of(*call)) << "'" << callee.getName() << "' ";
      };
      if (IsKernel(callee)) {
        error() << "is a kernel, and can only be launched; call a device function instead";
      } else if (call->getFunctionType() != callee.getFunctionType() && !callee.isDeclaration()) {
        error() << "is called as '" << Printed(*call->getFunctionType()) << "' but defined as '"
                << Printed(*callee.getFunctionType()) << "'";
      } else if (call->getCallingConv() != callee.getCallingConv() && !callee.isDeclaration()) {
        error() << "is called with another calling convention than it is defined with";
      }
    }
  }
  return failure(session.has_errors());
}

void ReportUndefined(const llvm::Module& module, const Backend& backend, v1::Severity severity,
                     Locator& locator) {
  for (const llvm::GlobalValue& symbol : module.global_values()) {
    const llvm::StringRef name = symbol.getName();
    if (!symbol.isDeclarationForLinker() || !symbol.isConstantUsed() || name.starts_with("llvm.") ||
        symbol.hasExternalWeakLinkage() || backend.IsProvidedAtLoad(symbol)) {
      continue;
    }
    mlir::InFlightDiagnostic diagnostic = Emit(severity, locator.OfUse(symbol));
    diagnostic << "undefined " << (llvm::isa<llvm::Function>(symbol) ? "function" : "global")
               << " '" << name << "'; ";
    if (name.starts_with("__kmpc_") || name.starts_with("omp_")) {
      diagnostic << "an object needs the OpenMP device runtime: attach its bitcode with --link";
    } else if (name.starts_with("__nv_") || name.starts_with("__oc")) {
      diagnostic << "the " << backend.traits->name << " device libraries have none of that name";
    } else if (name == "malloc" || name == "free") {
      diagnostic << backend.traits->name
                 << " chips have no heap for memref.alloc, memref.realloc or memref.dealloc; use "
                    "memref.alloca or shared memory, or "
                    "attach a library that has one with --link";
    } else if (name == "printf") {
      diagnostic << "a GPU has no C library: use gpu.printf";
    } else {
      diagnostic << "define it, or attach a library that does with --link";
    }
  }
}

}  // namespace kiln
