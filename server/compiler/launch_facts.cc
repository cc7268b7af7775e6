#include "server/compiler/launch_facts.h"

#include <bit>

#include "server/compiler/ir/address_spaces.h"
#include "server/compiler/ir/call_graph.h"

namespace kiln {
namespace {

// Adds the parameters that one argument is lowered to, in the order of upstream's calling
// convention for memrefs.
void AddParameters(mlir::Type type, uint32_t argument, bool bare_pointers,
                   v1::KernelReport& kernel) {
  const auto add = [&](v1::ParameterPart part, uint32_t dimension = 0) {
    v1::Parameter& parameter = *kernel.add_parameters();
    parameter.set_argument(argument);
    parameter.set_part(part);
    parameter.set_dimension(dimension);
  };
  const auto memref = llvm::dyn_cast<mlir::BaseMemRefType>(type);
  if (!memref || bare_pointers) return add(memref ? v1::PART_POINTER : v1::PART_VALUE);
  if (!memref.hasRank()) {
    add(v1::PART_RANK);
    return add(v1::PART_DESCRIPTOR);
  }
  for (const v1::ParameterPart part : {v1::PART_ALLOCATED, v1::PART_POINTER, v1::PART_OFFSET})
    add(part);
  for (const v1::ParameterPart part : {v1::PART_SIZE, v1::PART_STRIDE}) {
    for (uint32_t dimension = 0; dimension < memref.getRank(); ++dimension) add(part, dimension);
  }
}

// Returns the functions that refer to a variable in dynamic shared memory.
Functions UsersOfDynamicShared(const llvm::Module& module) {
  llvm::SmallSetVector<const llvm::User*, 8> users;
  for (const llvm::GlobalVariable& variable : module.globals()) {
    if (variable.isDeclaration() && variable.getAddressSpace() == kSharedSpace)
      users.insert(&variable);
  }
  Functions functions;
  for (size_t i = 0; i < users.size(); ++i) {
    if (const auto* instruction = llvm::dyn_cast<llvm::Instruction>(users[i])) {
      functions.insert(instruction->getFunction());
    } else {
      users.insert_range(users[i]->users());
    }
  }
  return functions;
}

llvm::Align AlignmentOf(const llvm::Argument& argument) {
  const llvm::DataLayout& layout = argument.getParent()->getDataLayout();
  // With `byval` or `byref`, the parameter is what the pointer points to.
  llvm::Type* pointee = argument.getPointeeInMemoryValueType();
  return pointee != nullptr ? argument.getParamAlign().value_or(layout.getABITypeAlign(pointee))
                            : layout.getABITypeAlign(argument.getType());
}

void DeclareParameters(const llvm::Function& kernel, v1::KernelReport& report) {
  // A hook can have changed the kernel's signature since it was lowered.
  if (std::cmp_not_equal(report.parameters_size(), kernel.arg_size())) {
    report.clear_parameters();
    for (const llvm::Argument& argument : kernel.args())
      report.add_parameters()->set_argument(argument.getArgNo());
  }
  for (const auto [argument, parameter] : llvm::zip(kernel.args(), *report.mutable_parameters()))
    parameter.set_alignment(AlignmentOf(argument).value());
}

void Complete(const v1::KernelReport& declared, v1::KernelReport& report) {
  const bool are_declared = declared.parameters_size() == report.parameters_size();
  for (int i = 0; i < report.parameters_size(); ++i) {
    v1::Parameter& parameter = *report.mutable_parameters(i);
    if (are_declared) {
      parameter.MergeFrom(declared.parameters(i));
    } else {
      const uint32_t both = parameter.offset() | parameter.size();
      parameter.set_argument(i);
      parameter.set_alignment(both == 0 ? 1 : 1U << std::countr_zero(both));
    }
  }
  if (declared.uses_dynamic_shared()) report.set_uses_dynamic_shared(true);
  *report.mutable_required_grid_size() = declared.required_grid_size();
  auto& block = *report.mutable_required_block_size();
  if (block.empty()) block = declared.required_block_size();
  const std::vector<int32_t> sizes(block.begin(), block.end());
  if (!sizes.empty())
    report.set_max_block_threads(std::min<int64_t>(report.max_block_threads(), ThreadCount(sizes)));
  report.set_min_block_threads(std::max<int64_t>(declared.min_block_threads(), ThreadCount(sizes)));
}

}  // namespace

SourceFacts CollectSourceFacts(mlir::gpu::GPUModuleOp module, bool bare_pointers) {
  SourceFacts facts;
  for (auto function : module.getOps<mlir::FunctionOpInterface>()) {
    if (function.isExternal()) continue;
    v1::KernelReport& kernel = facts[function.getName()];
    for (const auto [number, type] : llvm::enumerate(function.getArgumentTypes()))
      AddParameters(type, number, bare_pointers, kernel);
    if (const mlir::DenseI32ArrayAttr sizes = KnownBlockSize(function))
      kernel.mutable_required_block_size()->Add(sizes.asArrayRef().begin(),
                                                sizes.asArrayRef().end());
    if (const mlir::DenseI32ArrayAttr sizes = KnownGridSize(function))
      kernel.mutable_required_grid_size()->Add(sizes.asArrayRef().begin(),
                                               sizes.asArrayRef().end());
  }
  return facts;
}

std::vector<v1::KernelReport> DeclareKernels(const std::vector<std::string>& names,
                                             const SourceFacts& source, const llvm::Module& module,
                                             const VendorTraits& vendor) {
  const Functions dynamic = UsersOfDynamicShared(module);
  CallGraph calls;
  std::vector<v1::KernelReport> declared;
  for (const std::string& name : names) {
    v1::KernelReport& report = declared.emplace_back(source.lookup(name));
    report.set_name(name);
    const llvm::Function* kernel = module.getFunction(name);
    if (kernel == nullptr) continue;
    DeclareParameters(*kernel, report);
    report.set_uses_dynamic_shared(
        !dynamic.empty() && llvm::any_of(calls.Reach(*kernel), [&](const llvm::Function* function) {
          return dynamic.contains(function);
        }));
    const llvm::StringRef range =
        kernel->getFnAttribute(vendor.block_range_attribute).getValueAsString();
    if (uint32_t least = 0; llvm::to_integer(range.split(',').first.trim(), least, 10))
      report.set_min_block_threads(least);
  }
  return declared;
}

std::optional<std::string> CompleteReports(llvm::ArrayRef<v1::KernelReport> declared,
                                           Object& object) {
  llvm::StringMap<size_t> ranks;
  for (const v1::KernelReport& report : object.kernels) ranks[report.name()] = declared.size();
  for (const auto [rank, kernel] : llvm::enumerate(declared)) {
    if (!ranks.contains(kernel.name())) return kernel.name();
    ranks[kernel.name()] = rank;
  }
  std::ranges::sort(object.kernels, {}, [&](const v1::KernelReport& report) {
    return std::pair(ranks.lookup(report.name()), std::string_view(report.name()));
  });
  for (v1::KernelReport& report : object.kernels) {
    const size_t rank = ranks.lookup(report.name());
    Complete(rank < declared.size() ? declared[rank] : v1::KernelReport::default_instance(),
             report);
  }
  return std::nullopt;
}

}  // namespace kiln
