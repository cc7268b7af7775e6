#include "server/compiler/backend/amd/descriptors.h"

#include <cstring>

#include "llvm/Support/AMDHSAKernelDescriptor.h"
#include "server/compiler/backend/elf.h"

namespace kiln {
namespace {

namespace amdhsa = llvm::amdhsa;
using Descriptor = amdhsa::kernel_descriptor_t;

std::optional<Descriptor> ReadDescriptor(const llvm::object::ELFSymbolRef& symbol) {
  const auto section = llvm::expectedToOptional(symbol.getSection());
  const auto address = llvm::expectedToOptional(symbol.getAddress());
  if (!section || !address || *section == symbol.getObject()->section_end()) return std::nullopt;
  const llvm::StringRef bytes = llvm::expectedToOptional((*section)->getContents())
                                    .value_or("")
                                    .substr(*address - (*section)->getAddress());
  Descriptor descriptor;
  if (bytes.size() < sizeof descriptor) return std::nullopt;
  std::memcpy(&descriptor, bytes.data(), sizeof descriptor);
  return descriptor;
}

// A descriptor counts vector registers in blocks of this many.
unsigned RegistersInBlock(llvm::StringRef chip, bool wave32) {
  if (chip.starts_with("gfx125")) return 16;
  const bool has_accumulators =
      chip == "gfx90a" || chip == "gfx942" || chip == "gfx950" || chip == "gfx9-4-generic";
  return wave32 || has_accumulators ? 8 : 4;
}

void RaiseFigures(const Descriptor& descriptor, llvm::StringRef chip, v1::KernelReport& report) {
  const auto has = [&](uint32_t property) {
    return (descriptor.kernel_code_properties & property) != 0;
  };
  const bool wave32 = has(amdhsa::KERNEL_CODE_PROPERTY_ENABLE_WAVEFRONT_SIZE32);
  // The field holds the number of blocks minus one. At least one register of the last block is
  // used.
  const uint64_t full_blocks = AMDHSA_BITS_GET(
      descriptor.compute_pgm_rsrc1, amdhsa::COMPUTE_PGM_RSRC1_GRANULATED_WORKITEM_VGPR_COUNT);
  if (full_blocks > 0)
    report.set_registers(
        std::max(report.registers(), full_blocks * RegistersInBlock(chip, wave32) + 1));
  report.set_stack_bytes(
      std::max<uint64_t>(report.stack_bytes(), descriptor.private_segment_fixed_size));
  report.set_unbounded_stack(report.unbounded_stack() ||
                             has(amdhsa::KERNEL_CODE_PROPERTY_USES_DYNAMIC_STACK));
  report.set_shared_bytes(
      std::max<uint64_t>(report.shared_bytes(), descriptor.group_segment_fixed_size));
  report.set_subgroup_size(wave32 ? 32 : 64);
  // Dynamic shared memory is just the addresses after the static part, so its use cannot be
  // detected in the object.
  if (!report.uses_dynamic_shared()) report.add_unknown_figures("uses_dynamic_shared");
}

}  // namespace

LogicalResult CheckStatedFigures(Object& object, llvm::StringRef chip, Locator& locator) {
  const std::optional<Elf> elf = OpenElf(object.bytes);
  if (!elf) return failure();
  llvm::StringMap<v1::KernelReport*> reports;
  for (v1::KernelReport& report : object.kernels) reports[report.name()] = &report;
  // The runtime finds kernels among the dynamic symbols.
  for (const llvm::object::ELFSymbolRef symbol : elf->getDynamicSymbolIterators()) {
    llvm::StringRef name = llvm::expectedToOptional(symbol.getName()).value_or("");
    if (!name.consume_back(".kd")) continue;
    const std::optional<Descriptor> descriptor = ReadDescriptor(symbol);
    if (!descriptor || !reports.contains(name)) {
      return mlir::emitError(locator.OfSymbol(name))
             << "kernel '" << name
             << "' needs a whole descriptor, and an entry of that name in .amdgpu_metadata";
    }
    RaiseFigures(*descriptor, chip, *reports[name]);
  }
  return success();
}

}  // namespace kiln
