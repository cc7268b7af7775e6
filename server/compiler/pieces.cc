#include "server/compiler/pieces.h"

#include <bit>

#include "llvm/Analysis/CFG.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/xxhash.h"
#include "mlir/AsmParser/AsmParser.h"
#include "server/compiler/ir/address_spaces.h"
#include "server/compiler/ir/kernels.h"
#include "server/compiler/leaves.h"
#include "server/compiler/pipeline.h"
#include "server/compiler/runtime/serialize.h"

namespace kiln {
namespace {

// Costs are in LLVM instructions. A piece must be worth its own start, which takes as long as a
// few hundred of them.
constexpr size_t kKernelCost = 40;
constexpr size_t kPieceCost = 500;

// What the module says of itself as a whole, and each piece can repeat.
constexpr std::array kCommonMetadata = {"llvm.ident", "llvm.module.flags", "nvvmir.version",
                                        "opencl.ocl.version"};

struct Group {
  std::vector<llvm::Function*> kernels;
  llvm::SetVector<llvm::GlobalVariable*> variables;
  size_t cost = 0;
};

// `leaves` is null for a module that is optimized.
bool IsDivisible(const llvm::Module& module, const Leaves* leaves) {
  const auto belongs_to_leaves = [&](const llvm::GlobalValue& value) {
    return leaves != nullptr && leaves->Contains(value);
  };
  const auto is_plain = [](const llvm::GlobalObject& object) {
    return !object.hasComdat() && !object.hasSection();
  };
  return module.getModuleInlineAsm().empty() && module.alias_empty() && module.ifunc_empty() &&
         llvm::all_of(module.named_metadata(),
                      [](const llvm::NamedMDNode& node) {
                        return node.getNumOperands() == 0 ||
                               llvm::is_contained(kCommonMetadata, node.getName());
                      }) &&
         llvm::all_of(module.globals(),
                      [&](const llvm::GlobalVariable& variable) {
                        if (belongs_to_leaves(variable)) return true;
                        return variable.isDeclaration()
                                   ? variable.use_empty() ||
                                         variable.getAddressSpace() == kSharedSpace
                                   : variable.getAddressSpace() == kSharedSpace &&
                                         variable.hasLocalLinkage() && is_plain(variable);
                      }) &&
         llvm::all_of(module, [&](const llvm::Function& function) {
           if (belongs_to_leaves(function)) return true;
           if (function.isDeclaration()) return function.isIntrinsic() || function.use_empty();
           return IsKernel(function) && function.use_empty() && function.hasExternalLinkage() &&
                  is_plain(function);
         });
}

bool HasLoop(const llvm::Function& kernel) {
  llvm::SmallVector<std::pair<const llvm::BasicBlock*, const llvm::BasicBlock*>> back_edges;
  llvm::FindFunctionBackedges(kernel, back_edges);
  return !back_edges.empty();
}

Group GroupOfOne(llvm::Function& kernel, bool is_optimized) {
  Group group = {.kernels = {&kernel}, .cost = kKernelCost};
  llvm::SmallVector<llvm::Value*> pending;
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
    // Lowered memrefs come with many of these, which vanish as soon as the code is optimized.
    if (!llvm::isa<llvm::InsertValueInst, llvm::ExtractValueInst>(instruction)) ++group.cost;
    for (llvm::append_range(pending, instruction.operand_values()); !pending.empty();) {
      llvm::Value* value = pending.pop_back_val();
      if (auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(value)) {
        group.variables.insert(variable);
      } else if (llvm::isa<llvm::ConstantExpr, llvm::ConstantAggregate>(value)) {
        llvm::append_range(pending, llvm::cast<llvm::Constant>(value)->operand_values());
      }
    }
  }
  // The optimizer is likely to unroll a loop.
  if (!is_optimized && HasLoop(kernel)) group.cost *= 2;
  return group;
}

// A large kernel stands alone, and those that share a variable stay together. The name of any
// other picks its group, so that changing, adding or removing it changes no other group. Only
// when their total cost doubles or halves are they dealt out anew.
std::vector<Group> GroupKernels(llvm::Module& module, bool is_optimized) {
  std::vector<Group> singles;
  llvm::DenseMap<llvm::GlobalVariable*, unsigned> users;
  for (llvm::Function& kernel : llvm::make_filter_range(module.getFunctionDefs(), IsKernel)) {
    for (llvm::GlobalVariable* variable :
         singles.emplace_back(GroupOfOne(kernel, is_optimized)).variables)
      ++users[variable];
  }
  const auto shares = [&](const Group& single) {
    return llvm::any_of(single.variables, [&](auto* variable) { return users[variable] > 1; });
  };
  size_t small_cost = 0;
  for (const Group& single : singles)
    small_cost += single.cost < kPieceCost && !shares(single) ? single.cost : 0;
  const size_t buckets = std::bit_floor(std::max<size_t>(small_cost / kPieceCost, 1));

  // The last of these is for the kernels that share.
  std::vector<Group> groups(buckets + 1);
  for (const Group& single : singles) {
    Group& group = shares(single) ? groups[buckets]
                   : single.cost >= kPieceCost
                       ? groups.emplace_back()
                       : groups[llvm::xxh3_64bits(single.kernels[0]->getName()) % buckets];
    group.kernels.push_back(single.kernels[0]);
    group.variables.insert_range(single.variables);
    group.cost += single.cost;
  }
  std::erase_if(groups, [](const Group& group) { return group.kernels.empty(); });
  // The pool takes them in order, and ends soonest if the longest go first.
  std::ranges::sort(groups, std::greater(), [](const Group& group) {
    return std::pair(group.cost, group.kernels[0]->getName());
  });
  return groups;
}

std::string MoveIntoBitcode(Session& session, llvm::Module& from, const Group& group,
                            const Leaves* leaves) {
  llvm::Module& piece =
      *session.workspace.Keep(std::make_unique<llvm::Module>("kiln", from.getContext()));
  piece.setDataLayout(from.getDataLayout());
  piece.setTargetTriple(from.getTargetTriple());
  for (llvm::NamedMDNode& node : from.named_metadata()) {
    for (llvm::MDNode* operand : node.operands())
      piece.getOrInsertNamedMetadata(node.getName())->addOperand(operand);
  }
  // Their order decides where they lie in shared memory.
  for (llvm::GlobalVariable& variable : llvm::make_early_inc_range(from.globals())) {
    if (group.variables.empty()) break;
    if (!group.variables.contains(&variable)) continue;
    variable.removeFromParent();
    piece.insertGlobalVariable(&variable);
  }
  for (llvm::Function* kernel : group.kernels) MoveFunction(*kernel, piece);
  if (leaves != nullptr) leaves->MoveTo(piece);
  std::string bitcode = ToBitcode(piece, /*for_reloading=*/true);
  // The leaves move on to the next piece, and may be freed before this one.
  for (llvm::Function& function : piece) {
    if (leaves != nullptr && !leaves->Contains(function)) function.dropAllReferences();
  }
  return bitcode;
}

}  // namespace

std::vector<task::Piece> Divide(Session& session, llvm::Module& module, const Backend& backend,
                                const DivisionOptions& options,
                                llvm::function_ref<void()> before_moving) {
  // Code at O0 is quick to make, and the assemblers treat it otherwise.
  if (backend.machine.opt_level == 0 || KernelNames(module).size() < 2) return {};
  const std::unique_ptr<Leaves> leaves =
      options.is_optimized ? nullptr : std::make_unique<Leaves>(module);
  if (!IsDivisible(module, leaves.get())) return {};
  // Whether a kernel uses dynamic shared memory goes into its report, and optimizing can change it.
  if (!options.is_optimized && HasExternalVariables(module)) return {};
  const std::vector<Group> groups = GroupKernels(module, options.is_optimized);
  task::Piece common;
  if (groups.size() < 2 || !backend.CanDivide(module, common)) return {};
  before_moving();
  common.set_needs_optimizing(!options.is_optimized);
  const bool with_assembly = options.with_assembly;
  std::vector<task::Piece> pieces(groups.size() + (with_assembly ? 1 : 0), common);
  if (with_assembly) {
    pieces.back().set_bitcode(ToBitcode(module, /*for_reloading=*/true));
    pieces.back().set_assembly_only(true);
  }
  for (const auto [group, piece] : llvm::zip(groups, pieces))
    piece.set_bitcode(MoveIntoBitcode(session, module, group, leaves.get()));
  return pieces;
}

LogicalResult RunPiece(Session& session, const task::Piece& piece) {
  if (failed(session.Enter(piece.needs_optimizing() ? Step::kOptimize : Step::kCodegen)))
    return failure();
  const mlir::Attribute target = mlir::parseAttribute(piece.target_attribute(), &session.context);
  const std::unique_ptr<Backend> backend =
      target ? MakeBackend(session, target, session.location) : nullptr;
  if (backend == nullptr) return failure();
  llvm::LLVMContext& context = *session.workspace.Keep(std::make_unique<llvm::LLVMContext>());
  Locator& locator = *session.workspace.Keep(std::make_unique<Locator>(session));
  locator.Listen(context);
  auto parsed =
      llvm::expectedToOptional(llvm::parseBitcodeFile({piece.bitcode(), "kiln"}, context));
  if (!parsed) return failure();
  llvm::Module& module = *session.workspace.Keep(std::move(*parsed));
  if (failed(backend->AdoptSettings(module, locator))) return failure();
  if (piece.needs_optimizing()) {
    if (failed(OptimizeModule(session, module, *backend))) return failure();
    RemoveWitness(module);
    // The optimizer can leave a call, or bring in what keeps a unit whole, such as a table.
    if (!IsDivisible(module, nullptr) ||
        failed(CheckBeforeCodegen(session, module, *backend, v1::OBJECT, locator)))
      return failure();
  }
  if (piece.assembly_only()) {
    session.result().add_outputs()->set_data(backend->GenerateCode(module));
    return success();
  }
  FailureOr<Object> object = backend->CompilePiece(module, locator);
  if (failed(object) ||
      std::ranges::any_of(object->kernels, &v1::KernelReport::unknown_figures_size))
    return failure();
  v1::Output& output = *session.result().add_outputs();
  output.set_data(std::move(object->bytes));
  output.mutable_kernels()->Add(object->kernels.begin(), object->kernels.end());
  return success();
}

}  // namespace kiln
