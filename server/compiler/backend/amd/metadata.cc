#include "server/compiler/backend/amd/metadata.h"

#include <set>

#include "common/text.h"
#include "llvm/BinaryFormat/MsgPackDocument.h"
#include "server/compiler/backend/elf.h"
#include "server/compiler/ir/call_graph.h"

namespace kiln {
namespace {

namespace msgpack = llvm::msgpack;
namespace ELF = llvm::ELF;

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

void ReadLaunchFacts(msgpack::MapDocNode kernel, v1::KernelReport& report) {
  report.set_subgroup_size(Number(kernel[".wavefront_size"]));
  report.set_max_block_threads(Number(kernel[".max_flat_workgroup_size"]));
  for (const msgpack::DocNode size : kernel[".reqd_workgroup_size"].getArray(true))
    report.add_required_block_size(Number(size));
  for (msgpack::DocNode node : kernel[".args"].getArray(true)) {
    msgpack::MapDocNode argument = node.getMap(true);
    msgpack::DocNode kind_node = argument[".value_kind"];
    const llvm::StringRef kind =
        !kind_node.isEmpty() && kind_node.isString() ? kind_node.getString() : "";
    if (kind == "dynamic_shared_pointer" || kind == "hidden_dynamic_lds_size")
      report.set_uses_dynamic_shared(true);
    if (kind.starts_with("hidden_")) continue;
    v1::Parameter& parameter = *report.add_parameters();
    parameter.set_offset(Number(argument[".offset"]));
    parameter.set_size(Number(argument[".size"]));
  }
}

// The metadata counts the registers, stack and shared memory of a kernel's callees, but neither
// their code nor their spills.
void CountCallees(const llvm::Module& source, const llvm::StringMap<uint64_t>& sizes,
                  Object& object) {
  CallGraph calls;
  for (v1::KernelReport& report : object.kernels) {
    const llvm::Function* kernel = source.getFunction(report.name());
    if (kernel == nullptr) continue;
    const Functions reached = calls.Reach(*kernel);
    std::set<llvm::StringRef> unknown;
    for (const llvm::Function* callee : llvm::drop_begin(reached)) {
      if (callee->isDeclaration()) continue;
      // A private function has no symbol, so its size is unknown.
      if (!sizes.contains(callee->getName())) unknown.insert("code_bytes");
      report.set_code_bytes(report.code_bytes() + sizes.lookup(callee->getName()));
      if (report.stack_bytes() > 0) unknown.insert("spill_bytes");
    }
    for (const llvm::StringRef figure : unknown) report.add_unknown_figures(figure.str());
  }
}

// The header of the object's one section of notes, which must hold only the metadata.
struct NoteSection {
  ELF::Elf64_Shdr* header = nullptr;
  llvm::StringRef metadata;
};

NoteSection FindNoteSection(std::string& relocatable) {
  const std::optional<Elf> elf = OpenElf(relocatable);
  if (!elf) return {};
  std::vector<NoteSection> found;
  for (const auto& section :
       llvm::expectedToOptional(elf->getELFFile().sections()).value_or(Elf::Elf_Shdr_Range())) {
    if (section.sh_type != ELF::SHT_NOTE) continue;
    auto* header = reinterpret_cast<ELF::Elf64_Shdr*>(
        relocatable.data() + (reinterpret_cast<const char*>(&section) - relocatable.data()));
    llvm::Error error = llvm::Error::success();
    for (const auto note : elf->getELFFile().notes(section, error)) {
      found.push_back({note.getType() == ELF::NT_AMDGPU_METADATA ? header : nullptr,
                       note.getDescAsStringRef(4)});
    }
    llvm::consumeError(std::move(error));
  }
  return found.size() == 1 ? found[0] : NoteSection();
}

}  // namespace

bool MergeMetadata(std::vector<std::string>& relocatables) {
  msgpack::Document merged;
  // Concatenate the lists of kernels. All other entries are the same in every object.
  const auto merge = [](msgpack::DocNode* into, msgpack::DocNode, msgpack::DocNode key) {
    return key.isString() && key.getString() == "amdhsa.kernels"
               ? static_cast<int>(into->getArray().size())
               : 0;
  };
  for (std::string& relocatable : relocatables) {
    const NoteSection notes = FindNoteSection(relocatable);
    if (notes.header == nullptr || !merged.readFromBlob(notes.metadata, /*Multi=*/false, merge))
      return false;
    if (&relocatable != &relocatables.front()) notes.header->sh_flags = ELF::SHF_EXCLUDE;
  }
  std::string blob;
  merged.writeToBlob(blob);
  constexpr std::string_view kOwner("AMDGPU\0\0", 8);
  const ELF::Elf64_Nhdr header = {7, static_cast<uint32_t>(blob.size()), ELF::NT_AMDGPU_METADATA};
  std::string note(reinterpret_cast<const char*>(&header), sizeof(header));
  note.append(kOwner).append(blob);
  note.resize(llvm::alignTo(note.size(), 4));

  std::string& first = relocatables.front();
  first.resize(llvm::alignTo(first.size(), 4));
  ELF::Elf64_Shdr& section = *FindNoteSection(first).header;
  section.sh_offset = first.size();
  section.sh_size = note.size();
  first += note;
  return true;
}

std::optional<Object> ReadHsaco(std::string hsaco, const llvm::Module* source) {
  Object object = {std::move(hsaco)};
  const std::optional<Elf> elf = OpenElf(object.bytes);
  msgpack::Document metadata;
  const std::vector<llvm::StringRef> notes =
      elf ? MetadataNotes(*elf) : std::vector<llvm::StringRef>();
  if (notes.size() != 1 || !metadata.readFromBlob(notes[0], /*Multi=*/false)) return std::nullopt;
  llvm::StringMap<uint64_t> sizes;
  for (const llvm::object::ELFSymbolRef symbol : elf->symbols()) {
    sizes[llvm::expectedToOptional(symbol.getName()).value_or("")] = symbol.getSize();
  }

  for (msgpack::DocNode node : metadata.getRoot().getMap(true)["amdhsa.kernels"].getArray(true)) {
    msgpack::MapDocNode kernel = node.getMap(true);
    const std::string name = kernel[".name"].toString();
    if (!sizes.contains(name) || !sizes.contains(name + ".kd")) continue;
    v1::KernelReport& report = object.kernels.emplace_back();
    report.set_name(ToValidUtf8(name));
    report.set_registers(Number(kernel[".vgpr_count"]));
    report.set_scalar_registers(Number(kernel[".sgpr_count"]));
    report.set_spill_bytes(
        4 * (Number(kernel[".vgpr_spill_count"]) + Number(kernel[".sgpr_spill_count"])));
    report.set_stack_bytes(Number(kernel[".private_segment_fixed_size"]));
    report.set_unbounded_stack(Number(kernel[".uses_dynamic_stack"]) != 0);
    report.set_shared_bytes(Number(kernel[".group_segment_fixed_size"]));
    report.set_code_bytes(sizes.lookup(name));
    ReadLaunchFacts(kernel, report);
  }
  if (source != nullptr) CountCallees(*source, sizes, object);
  return object;
}

}  // namespace kiln
