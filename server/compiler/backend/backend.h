// All that differs between NVIDIA and AMD.
#ifndef KILN_SERVER_COMPILER_BACKEND_BACKEND_H_
#define KILN_SERVER_COMPILER_BACKEND_BACKEND_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "llvm/IR/Module.h"
#include "server/compiler/locate/listing.h"
#include "server/compiler/locate/locator.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// A cubin or hsaco.
struct Object {
  std::string bytes;
  std::vector<v1::KernelReport> kernels;
};

struct VendorTraits {
  llvm::StringRef name;
  llvm::StringRef dialect;
  llvm::StringRef intrinsic_prefix;
  llvm::CallingConv::ID kernel_convention;
  unsigned stack_address_space;
  // Those that code can access.
  std::vector<unsigned> address_spaces;
  Syntax syntax;
  const char* assembly_extension;
  const char* object_extension;
  const char* fatbin_extension;
};

// One valid target, for one unit.
class Backend {
 public:
  virtual ~Backend() = default;

  // The chip, with what else decides which operations exist: "gfx942 (wave64)".
  virtual std::string Describe() const = 0;

  // Checks a lowered module against the target.
  virtual LogicalResult CheckLowered(mlir::Operation* module) const = 0;

  // Checks the module as translated, and records the target's settings in it.
  virtual LogicalResult Configure(llvm::Module& module, Locator& locator) = 0;

  // Links in what the module needs of the vendor's libraries.
  virtual LogicalResult LinkVendorLibraries(llvm::Module& module, Locator& locator) = 0;

  // Whether an object may leave this symbol undefined.
  virtual bool IsProvidedAtLoad(const llvm::GlobalValue& symbol) const = 0;

  // Last changes before code generation.
  virtual void PrepareCodegen(llvm::Module& module) = 0;

  virtual FailureOr<Object> Assemble(const std::string& assembly, Locator& locator) = 0;

  // The output of EMIT_FATBIN.
  virtual FailureOr<std::string> Fatbin(const std::string& assembly, const Object& object) = 0;

  const VendorTraits* traits = nullptr;
  // The chip, with any suffixes of a target ID.
  std::string label;
  // The target, with the request's options applied.
  mlir::Attribute attribute;
  MachineSpec machine;
  unsigned subgroup_size = 32;
  // The target's `link` files.
  std::vector<const v1::File*> libraries;
};

// The target that `--target chip` stands for. Gives null after an error.
mlir::Attribute TargetForChip(Session& session, llvm::StringRef chip);

// Refuses a target that is unknown or contradicts itself, and gives its chip.
std::optional<std::string> CheckTarget(Session& session, mlir::Attribute target,
                                       mlir::Location location);

// For an NVVM or ROCDL target. Gives null after an error.
std::unique_ptr<Backend> MakeBackend(Session& session, mlir::Attribute target,
                                     mlir::Location location);

// Each vendor's tools and chips on this server.
std::vector<v1::Vendor> DescribeVendors(Workspace& workspace);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_BACKEND_H_
