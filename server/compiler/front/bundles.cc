#include "server/compiler/front/bundles.h"

#include <set>

#include "server/compiler/backend/foreign.h"

namespace kiln {
namespace {

namespace gpu = mlir::gpu;

bool SelectsObject(gpu::GPUModuleOp module) {
  const mlir::Attribute handler = module.getOffloadingHandlerAttr();
  const auto select = llvm::dyn_cast_or_null<gpu::SelectObjectAttr>(handler);
  return handler && (!select || select.getTarget());
}

// Returns the key by which a driver picks the unit from a bundle: the chip and its modes, but not
// the wave size.
std::string BundleEntryOf(const task::Unit& unit) {
  llvm::SmallVector<llvm::StringRef> words(llvm::split(unit.target(), ':'));
  llvm::erase_if(words, [](llvm::StringRef word) { return word.starts_with("wavefrontsize"); });
  return llvm::join(words, ":");
}

// The bundle of one vendor's units, and the targets that were left out because the bundle already
// has an entry for their chip.
struct Grouping {
  task::Bundle bundle;
  std::vector<std::string> left_out;
};

Grouping GroupByVendor(gpu::GPUModuleOp module, const task::Plan& plan, llvm::StringRef dialect) {
  Grouping grouping;
  grouping.bundle.set_dialect(dialect.str());
  std::set<std::string> entries;
  int index = plan.units_size() - static_cast<int>(module.getTargetsAttr().size());
  for (const mlir::Attribute target : module.getTargetsAttr()) {
    const task::Unit& unit = plan.units(index);
    grouping.bundle.set_module(unit.module());
    if (target.getDialect().getNamespace() == dialect) {
      if (entries.insert(BundleEntryOf(unit)).second) {
        grouping.bundle.add_units(index);
      } else {
        grouping.left_out.push_back(unit.target());
      }
    }
    ++index;
  }
  return grouping;
}

void AddBundle(task::Bundle bundle, task::Plan& plan) {
  for (const uint32_t index : bundle.units())
    plan.mutable_units(static_cast<int>(index))->set_is_bundled(true);
  *plan.add_bundles() = std::move(bundle);
}

// Translating a gpu.binary to LLVM IR keeps only its first object, unless it selects another. So
// that the host program still runs on all chips, make that first object a bundle of them.
void BundleFirstObject(Session& session, gpu::GPUModuleOp module, task::Plan& plan) {
  const mlir::ArrayAttr targets = module.getTargetsAttr();
  if (targets.size() < 2 || SelectsObject(module)) return;
  const bool can_bundle =
      ObjectFormat(session.options()) == v1::EMIT_FATBIN && !IsForeign(targets[0]);
  task::Bundle bundle = GroupByVendor(module, plan, targets[0].getDialect().getNamespace()).bundle;
  const int first = static_cast<int>(bundle.units(0));
  std::vector<std::string> lacking;
  for (int index = first + 1; index < plan.units_size(); ++index) {
    if (!can_bundle || !llvm::is_contained(bundle.units(), index))
      lacking.push_back(plan.units(index).target());
  }
  if (can_bundle && bundle.units_size() > 1) AddBundle(std::move(bundle), plan);
  if (lacking.empty()) return;
  mlir::emitWarning(module.getLoc())
      << "the host program will lack the code for " << llvm::join(lacking, ", ")
      << ": it embeds only the first object of @" << module.getName()
      << ", and only a fatbin can hold several chips, all different and of one vendor";
}

}  // namespace

void PlanBundles(Session& session, gpu::GPUModuleOp module, task::Plan& plan) {
  if (session.options().emit() == v1::EMIT_MLIR) return BundleFirstObject(session, module, plan);
  if (session.options().emit() != v1::EMIT_BUNDLE) return;
  llvm::SetVector<llvm::StringRef> dialects;
  for (const mlir::Attribute target : module.getTargetsAttr()) {
    if (!IsForeign(target)) dialects.insert(target.getDialect().getNamespace());
  }
  for (const llvm::StringRef dialect : dialects) {
    Grouping grouping = GroupByVendor(module, plan, dialect);
    for (const std::string& target : grouping.left_out) {
      mlir::emitError(module.getLoc())
          << "a bundle holds one object for each chip, and " << target << " would be a second";
    }
    AddBundle(std::move(grouping.bundle), plan);
  }
}

}  // namespace kiln
