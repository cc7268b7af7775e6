#include "common/text.h"
#include "llvm/BinaryFormat/MsgPackDocument.h"
#include "llvm/Object/ELFObjectFile.h"
#include "server/compiler/backend/amd/tools.h"

namespace kiln {
namespace {

namespace msgpack = llvm::msgpack;
using Elf = llvm::object::ELF64LEObjectFile;

std::vector<llvm::StringRef> MetadataNotes(const Elf& elf) {
  std::vector<llvm::StringRef> found;
  for (const auto& segment : llvm::expectedToOptional(elf.getELFFile().program_headers())
                                 .value_or(Elf::Elf_Phdr_Range())) {
    if (segment.p_type != llvm::ELF::PT_NOTE) continue;
    llvm::Error error = llvm::Error::success();
    for (const auto note : elf.getELFFile().notes(segment, error)) {
      if (note.getType() == llvm::ELF::NT_AMDGPU_METADATA)
        found.push_back(note.getDescAsStringRef(4));
    }
    llvm::consumeError(std::move(error));
  }
  return found;
}

uint64_t Number(msgpack::DocNode node) {
  if (node.isEmpty()) return 0;
  if (node.getKind() == msgpack::Type::Boolean) return node.getBool() ? 1 : 0;
  return node.getKind() == msgpack::Type::UInt ? node.getUInt() : 0;
}

}  // namespace

std::optional<std::vector<v1::KernelReport>> ReadHsacoReports(const std::string& hsaco) {
  const auto elf = llvm::expectedToOptional(Elf::create({hsaco, ""}));
  msgpack::Document metadata;
  const std::vector<llvm::StringRef> notes =
      elf ? MetadataNotes(*elf) : std::vector<llvm::StringRef>();
  if (notes.size() != 1 || !metadata.readFromBlob(notes[0], /*Multi=*/false)) return std::nullopt;
  llvm::StringMap<uint64_t> sizes;
  for (const llvm::object::ELFSymbolRef symbol : elf->symbols()) {
    sizes[llvm::expectedToOptional(symbol.getName()).value_or("")] = symbol.getSize();
  }

  std::vector<v1::KernelReport> reports;
  for (msgpack::DocNode node : metadata.getRoot().getMap(true)["amdhsa.kernels"].getArray(true)) {
    msgpack::MapDocNode kernel = node.getMap(true);
    const std::string name = kernel[".name"].toString();
    if (!sizes.contains(name) || !sizes.contains(name + ".kd")) continue;
    v1::KernelReport& report = reports.emplace_back();
    report.set_name(ToValidUtf8(name));
    report.set_registers(Number(kernel[".vgpr_count"]));
    report.set_scalar_registers(Number(kernel[".sgpr_count"]));
    report.set_spill_bytes(
        4 * (Number(kernel[".vgpr_spill_count"]) + Number(kernel[".sgpr_spill_count"])));
    report.set_stack_bytes(Number(kernel[".private_segment_fixed_size"]));
    report.set_unbounded_stack(Number(kernel[".uses_dynamic_stack"]) != 0);
    report.set_shared_bytes(Number(kernel[".group_segment_fixed_size"]));
    report.set_code_bytes(sizes.lookup(name));
  }
  return reports;
}

}  // namespace kiln
