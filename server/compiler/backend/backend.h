// All that differs between NVIDIA and AMD.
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
  // As in `v1::Output`.
  std::string assembler_log;
};

using BundleParts = google::protobuf::RepeatedPtrField<task::BundlePart>;

struct VendorTraits {
  llvm::StringRef name;
  // The dialect of its target attribute and its instructions, and the one above that.
  llvm::StringRef dialect;
  llvm::StringRef high_level_dialect;
  llvm::StringRef intrinsic_prefix;
  llvm::CallingConv::ID kernel_convention;
  // Those that code can access.
  std::vector<unsigned> address_spaces;
  Syntax syntax;
  // NVIDIA's assembler takes no DWARF sections in optimized code, only line directives.
  bool only_line_directives;
  // Whether a function that was made for another of its chips can be linked in.
  bool runs_older_code;
  // Named metadata of a linked library that would end up in the object.
  std::vector<const char*> library_metadata_to_drop;
  // The first stage whose output merely states the figures that budgets check.
  v1::Stage states_figures_from;
  // The attribute of a kernel in LLVM IR that gives "MIN,MAX" threads for a block, if any does.
  llvm::StringRef block_range_attribute;
  const char* assembly_extension;
  const char* object_extension;
  const char* bundle_extension;
  // If so, EMIT_FATBIN gives a bundle for one chip. If not, it gives the bare object.
  bool bundle_holds_assembly;
  // Puts the objects for several chips into one file, from which the driver takes the one it needs.
  FailureOr<std::string> (*make_bundle)(Session& session, const BundleParts& parts);
  // Whether a gpu.object repeats the attributes of the lowered kernels.
  bool describes_kernels_in_mlir;
  // What the server compiles as it starts, to see that the toolkit works.
  struct {
    const char* chip;
    const char* function;
  } trial;
};

// One valid target, for one unit.
class Backend {
 public:
  virtual ~Backend() = default;

  // The chip, with what else decides which operations exist: "gfx942 (wave64)".
  virtual std::string Describe() const = 0;

  // What the vendor's own attributes say of a kernel in MLIR.
  virtual BlockSizes DeclaredBlockSizes(mlir::Operation* kernel) const = 0;

  // Tells of a launch, for which the vendor's default limit may be too low.
  virtual void AllowBlockSize(mlir::Operation* kernel, int64_t threads) const = 0;

  // Checks a lowered module against the target.
  virtual LogicalResult CheckLowered(mlir::Operation* module) const = 0;

  // Takes into `machine` what LLVM IR has settled and the target leaves open. Refuses IR that
  // contradicts the target.
  virtual LogicalResult AdoptSettings(const llvm::Module& module, Locator& locator) = 0;

  // Checks the user's IR, mends what the chip would not take, and records the options in it.
  virtual LogicalResult Configure(llvm::Module& module, Locator& locator) = 0;

  // Links in what the module needs of the vendor's libraries.
  virtual LogicalResult LinkVendorLibraries(llvm::Module& module, Locator& locator) = 0;

  // Why the assembler would not take this symbol, or nothing.
  virtual std::string FindFault(const llvm::GlobalValue& symbol) const = 0;

  // The alignment that an intrinsic or inline assembly needs of the `bytes` of shared memory
  // that it is pointed to, where the call does not say so itself.
  virtual llvm::Align AlignmentFor(const llvm::CallBase& call, uint64_t bytes) const = 0;

  // Whether an object may leave this symbol undefined.
  virtual bool IsProvidedAtLoad(const llvm::GlobalValue& symbol) const = 0;

  // From the optimized module, which it may change, to assembly.
  virtual std::string GenerateCode(llvm::Module& module) = 0;

  virtual FailureOr<Object> Assemble(const std::string& assembly, Locator& locator) = 0;

  // The kernels of `bytes`, if that is an object for the same chip as `original`.
  virtual std::optional<llvm::StringSet<>> KernelsOfLikeObject(
      const std::string& bytes, const std::string& original) const = 0;

  // Whether kernels that share nothing get the same code when they are compiled apart. If so,
  // this fills in all but the code of `piece`.
  virtual bool CanDivide(const llvm::Module& module, task::Piece& piece) const = 0;

  // From the optimized module of a piece to an object that only `Link` can use.
  virtual FailureOr<Object> CompilePiece(llvm::Module& module, Locator& locator) = 0;

  // Gives nothing, and no error, if the linker has any complaint.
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
  // The assembler's flags that make the object differ from what the assembly alone gives.
  std::vector<std::string> flags_that_change_code;
  // The target's `link` files.
  std::vector<const v1::File*> libraries;
};

// The target that `--target chip` stands for. Gives null after an error.
mlir::Attribute TargetForChip(Session& session, llvm::StringRef chip);

// The chip that a function of LLVM IR names, as `--target` would give it, or nothing.
std::string ChipOfFunction(const llvm::Function& function);

// The same for PTX or AMDGPU assembly.
std::string ChipOfAssembly(const std::string& assembly);

// `requested`, from `TargetForChip`, with the PTX version or the code object version that a
// module's `own` targets ask for, or else with the nearest that its chip can have.
mlir::Attribute KeepVersions(Session& session, mlir::Attribute requested, mlir::ArrayAttr own);

// Every chip that LLVM knows, of either vendor.
const std::vector<std::string>& AllChips();

// `chip` and the others that can run an object for it or, with `as_assembly`, its assembly.
std::vector<std::string> ChipsThatRun(const std::string& chip, bool as_assembly);

// The vendor that has this dialect, or null.
const VendorTraits* VendorOfDialect(llvm::StringRef dialect);

// For an NVVM or ROCDL target. Gives null after an error.
std::unique_ptr<Backend> MakeBackend(Session& session, mlir::Attribute target,
                                     mlir::Location location);

// Each vendor's tools and chips on this server.
std::vector<std::pair<const VendorTraits*, v1::Vendor>> DescribeVendors(Workspace& workspace);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_BACKEND_H_
