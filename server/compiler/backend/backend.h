// The interface to everything that differs between NVIDIA and AMD.
#ifndef KILN_SERVER_COMPILER_BACKEND_BACKEND_H_
#define KILN_SERVER_COMPILER_BACKEND_BACKEND_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "llvm/ADT/StringSet.h"
#include "llvm/IR/InstrTypes.h"
#include "llvm/IR/Module.h"
#include "server/compiler/backend/launch_limits.h"
#include "server/compiler/backend/lowering.h"
#include "server/compiler/locate/listing.h"
#include "server/compiler/locate/locator.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// A cubin or hsaco.
struct Object {
  std::string bytes;
  std::vector<v1::KernelReport> kernels;
  // See `v1::Output::assembler_log`.
  std::string assembler_log;
};

using BundleParts = google::protobuf::RepeatedPtrField<task::BundlePart>;

struct VendorTraits {
  llvm::StringRef name;
  // The dialect of the vendor's target attribute and instructions, and its higher-level dialect.
  llvm::StringRef dialect;
  llvm::StringRef high_level_dialect;
  llvm::StringRef intrinsic_prefix;
  llvm::CallingConv::ID kernel_convention;
  // The address spaces that code can access.
  std::vector<unsigned> address_spaces;
  Syntax syntax;
  // NVIDIA's assembler takes no DWARF sections in optimized code, only line directives.
  bool only_line_directives;
  // Whether a library function that was compiled for another of the vendor's chips may be linked
  // in.
  bool runs_older_code;
  // Named metadata to remove from a linked library, because it would end up in the object.
  std::vector<const char*> library_metadata_to_drop;
  // The first stage whose output declares the figures that budgets check, instead of having them
  // computed from its code. From this stage on, a client that supplies the output could falsify
  // them.
  v1::Stage states_figures_from;
  // The LLVM IR function attribute that holds a kernel's "MIN,MAX" threads per block. Empty if the
  // vendor has none.
  llvm::StringRef block_range_attribute;
  const char* assembly_extension;
  const char* object_extension;
  const char* bundle_extension;
  // If true, EMIT_FATBIN produces a bundle for one chip. Otherwise it produces the bare object.
  bool bundle_holds_assembly;
  // Combines the objects for several chips into one file, from which the driver picks the one it
  // needs.
  FailureOr<std::string> (*make_bundle)(Session& session, const BundleParts& parts);
  // Whether a gpu.object repeats the attributes of the lowered kernels.
  bool describes_kernels_in_mlir;
  // The kernel that the server compiles at startup, to check that the toolkit works.
  struct {
    const char* chip;
    const char* function;
  } trial;
};

// The vendor-specific steps of compiling one unit for one validated target.
class Backend {
 public:
  virtual ~Backend() = default;

  // Returns the chip, with any other setting that decides which operations exist: "gfx942
  // (wave64)".
  virtual std::string Describe() const = 0;

  // Returns the block sizes that the vendor's own MLIR attributes declare for a kernel.
  virtual BlockSizes DeclaredBlockSizes(mlir::Operation* kernel) const = 0;

  // Tells the back end that the kernel is launched with `threads` threads per block, so that it can
  // raise a default limit that is too low.
  virtual void AllowBlockSize(mlir::Operation* kernel, int64_t threads) const = 0;

  // Checks a lowered module against the target.
  virtual LogicalResult CheckLowered(mlir::Operation* module) const = 0;

  // Copies into `machine` the settings that the LLVM IR specifies and the target leaves open.
  // Rejects IR that contradicts the target.
  virtual LogicalResult AdoptSettings(const llvm::Module& module, Locator& locator) = 0;

  // Checks the user's IR, rewrites what the chip does not support, and records the request's
  // options in the IR.
  virtual LogicalResult Configure(llvm::Module& module, Locator& locator) = 0;

  // Links in what the module needs of the vendor's libraries.
  virtual LogicalResult LinkVendorLibraries(llvm::Module& module, Locator& locator) = 0;

  // Returns why the assembler would reject this symbol, or an empty string if it is acceptable.
  virtual std::string FindFault(const llvm::GlobalValue& symbol) const = 0;

  // Returns the alignment that an intrinsic or inline assembly requires of a shared memory variable
  // of size `bytes` that is passed to it, for calls that do not state an alignment.
  virtual llvm::Align AlignmentFor(const llvm::CallBase& call, uint64_t bytes) const = 0;

  // Whether an object may leave this symbol undefined.
  virtual bool IsProvidedAtLoad(const llvm::GlobalValue& symbol) const = 0;

  // Generates assembly from the optimized module, which it may modify.
  virtual std::string GenerateCode(llvm::Module& module) = 0;

  virtual FailureOr<Object> Assemble(const std::string& assembly, Locator& locator) = 0;

  // Returns the names of the kernels in `bytes`, or nullopt unless `bytes` is an object for the
  // same chip as `original`.
  virtual std::optional<llvm::StringSet<>> KernelsOfCompatibleObject(
      const std::string& bytes, const std::string& original) const = 0;

  // Returns whether independent kernels get the same code when they are compiled separately. If so,
  // also fills in everything in `piece` except its code.
  virtual bool CanDivide(const llvm::Module& module, task::Piece& piece) const = 0;

  // Compiles the optimized module of a piece into an object that is only usable as input to `Link`.
  virtual FailureOr<Object> CompilePiece(llvm::Module& module, Locator& locator) = 0;

  // Links the pieces' objects. If the linker reports anything, returns nullopt without emitting an
  // error.
  virtual std::optional<Object> Link(std::vector<Object> pieces) = 0;

  const VendorTraits* traits = nullptr;
  // The chip, with any suffixes of a target ID.
  std::string label;
  // The target, with the request's options applied.
  mlir::Attribute attribute;
  MachineSpec machine;
  unsigned subgroup_size = 32;
  LaunchLimits limits = {};
  std::unique_ptr<VendorLowering> lowering;
  // The module that the assembly came from. Null if the user or a hook wrote the assembly.
  const llvm::Module* generated_from = nullptr;
  // The assembler flags that change the object, compared with assembling the same text without
  // them.
  std::vector<std::string> flags_that_change_code;
  // The target's `link` files.
  std::vector<const v1::File*> libraries;
};

// Returns the target attribute for `--target chip`, or null after an error.
mlir::Attribute TargetForChip(Session& session, llvm::StringRef chip);

// Returns the chip that an LLVM IR function names, spelled as for `--target`, or an empty string.
std::string ChipOfFunction(const llvm::Function& function);

// Like `ChipOfFunction`, but for PTX or AMDGPU assembly.
std::string ChipOfAssembly(const std::string& assembly);

// Returns `requested`, a result of `TargetForChip`, with the PTX version or code object version
// that the module's `own` targets ask for. If the chip does not support that version, the nearest
// supported one is used.
mlir::Attribute KeepVersions(Session& session, mlir::Attribute requested, mlir::ArrayAttr own);

// Every chip that LLVM knows, of either vendor.
const std::vector<std::string>& AllChips();

// Returns `chip` and the other chips that can run its objects or, with `as_assembly`, its assembly.
std::vector<std::string> ChipsThatRun(const std::string& chip, bool as_assembly);

// The vendor that has this dialect, or null.
const VendorTraits* VendorOfDialect(llvm::StringRef dialect);

// Creates the back end for an NVVM or ROCDL target. Returns null after an error.
std::unique_ptr<Backend> MakeBackend(Session& session, mlir::Attribute target,
                                     mlir::Location location);

// Each vendor's tools and chips on this server.
std::vector<std::pair<const VendorTraits*, v1::Vendor>> DescribeVendors(Workspace& workspace);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_BACKEND_H_
