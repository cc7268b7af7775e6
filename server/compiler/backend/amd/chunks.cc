#include "server/compiler/backend/amd/chunks.h"

#include <atomic>

#include "llvm/Object/ELFObjectFile.h"
#include "server/compiler/backend/amd/tools.h"
#include "server/compiler/runtime/parallel.h"

namespace kiln {
namespace {

// Less text than this is not worth a thread.
constexpr size_t kMinBytesForThread = size_t{32} << 10;

constexpr llvm::StringLiteral kMetadataStart = "\t.amdgpu_metadata\n";
constexpr llvm::StringLiteral kMetadataEnd = "\t.end_amdgpu_metadata\n";

struct Chunk {
  llvm::StringRef text;
  bool is_metadata;
  std::optional<std::string> bytes;
};

// Whether the lines are only instructions, their labels and the alignment of loops.
bool IsPlainCode(llvm::StringRef code) {
  return llvm::all_of(llvm::split(code, '\n'), [](llvm::StringRef line) {
    return line.empty() || line.starts_with(".LBB") || line == "\t.p2align\t6" ||
           (line.size() > 1 && line[0] == '\t' && llvm::isLower(line[1]));
  });
}

// In the order of the text. None if something in it could change what other lines mean.
std::vector<Chunk> FindChunks(llvm::StringRef assembly) {
  for (const char* mark : {"ASMSTART", ".macro", ".if", ".rep", ".irp", "/*"}) {
    if (assembly.contains(mark)) return {};
  }
  std::vector<Chunk> chunks;
  // A kernel starts on a boundary that is wider than any within it.
  for (llvm::StringRef rest = assembly.split("\t.p2align\t8\n\t.type\t").second; !rest.empty();
       rest = rest.split("\t.p2align\t8\n\t.type\t").second) {
    const llvm::StringRef code = rest.split(":\n").second.split("\t.section\t.rodata").first;
    if (IsPlainCode(code)) chunks.push_back({code, false});
  }
  const size_t start = assembly.find(kMetadataStart);
  if (chunks.empty() || start == llvm::StringRef::npos || !assembly.ends_with(kMetadataEnd))
    return {};
  chunks.push_back({assembly.drop_front(start), true});
  return chunks;
}

// The chunk's one section. Gives nothing if it refers to anything outside itself.
std::optional<std::string> Assemble(const Chunk& chunk, const llvm::TargetMachine& machine) {
  bool quiet = true;
  const std::string object = RunAmdAssembler(machine, chunk.text.str(), nullptr,
                                             [&](const llvm::SMDiagnostic&) { quiet = false; });
  const auto elf = llvm::expectedToOptional(llvm::object::ELF64LEObjectFile::create({object, ""}));
  if (!quiet || !elf) return std::nullopt;
  std::optional<std::string> bytes;
  for (const llvm::object::SectionRef section : elf->sections()) {
    const llvm::StringRef name = llvm::expectedToOptional(section.getName()).value_or("");
    if (name.starts_with(".rel")) return std::nullopt;
    if (name == (chunk.is_metadata ? ".note" : ".text")) {
      bytes = llvm::expectedToOptional(section.getContents());
    }
  }
  return bytes;
}

}  // namespace

std::optional<std::string> AssembleChunks(Session& session, const std::string& assembly,
                                          const MachineSpec& spec,
                                          llvm::vfs::InMemoryFileSystem& files) {
  const size_t threads = std::min<size_t>(session.threads, assembly.size() / kMinBytesForThread);
  std::vector<Chunk> chunks = threads < 2 ? std::vector<Chunk>() : FindChunks(assembly);
  if (chunks.size() < 3) return std::nullopt;
  const llvm::TargetMachine& machine = session.workspace.NewMachine(spec);
  // From the end, since the metadata takes longest.
  std::atomic<ptrdiff_t> left = std::ssize(chunks);
  const auto work = [&](size_t) {
    for (ptrdiff_t i = --left; i >= 0; i = --left) chunks[i].bytes = Assemble(chunks[i], machine);
  };
  if (failed(RunSideBySide(session, threads, work))) return std::nullopt;

  std::string text;
  const char* copied = assembly.data();
  for (const auto& [number, chunk] : llvm::enumerate(chunks)) {
    if (!chunk.bytes) continue;
    const std::string name = "/" + std::to_string(number);
    files.addFile(name, 0, llvm::MemoryBuffer::getMemBufferCopy(*chunk.bytes));
    text.append(std::exchange(copied, chunk.text.end()), chunk.text.begin());
    if (chunk.is_metadata) text += "\t.section .note,\"a\",@note\n\t.p2align 2\n";
    text += "\t.incbin \"" + name + "\"\n";
  }
  return text.append(copied, assembly.data() + assembly.size());
}

}  // namespace kiln
