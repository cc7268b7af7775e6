#include "server/compiler/backend/amd/bundle.h"

#include "llvm/Support/EndianStream.h"
#include "server/compiler/backend/elf.h"

namespace kiln {
namespace {

namespace ELF = llvm::ELF;

constexpr llvm::StringLiteral kMagic = "__CLANG_OFFLOAD_BUNDLE__";
// A bundle must have an entry for the host, which HIP leaves empty.
constexpr char kHostId[] = "host-x86_64-unknown-linux-gnu-";
// The alignment that HIP's compiler gives to code objects.
constexpr uint64_t kAlignment = 4096;

// Returns the ID of a part's bundle entry. The xnack and sramecc modes are read from the object,
// because the IR may have set a mode that the target leaves open.
std::string EntryId(const task::BundlePart& part) {
  const std::optional<Elf> elf = OpenElf(part.object());
  const uint32_t flags = elf ? elf->getPlatformFlags() : 0;
  const uint32_t sramecc = flags & ELF::EF_AMDGPU_FEATURE_SRAMECC_V4;
  const uint32_t xnack = flags & ELF::EF_AMDGPU_FEATURE_XNACK_V4;
  std::string id = "hipv4-amdgcn-amd-amdhsa--" + part.target().substr(0, part.target().find(':'));
  if (sramecc == ELF::EF_AMDGPU_FEATURE_SRAMECC_ON_V4) id += ":sramecc+";
  if (sramecc == ELF::EF_AMDGPU_FEATURE_SRAMECC_OFF_V4) id += ":sramecc-";
  if (xnack == ELF::EF_AMDGPU_FEATURE_XNACK_ON_V4) id += ":xnack+";
  if (xnack == ELF::EF_AMDGPU_FEATURE_XNACK_OFF_V4) id += ":xnack-";
  return id;
}

}  // namespace

// The header gives the number of entries, and for each its offset, its size and its ID.
FailureOr<std::string> MakeOffloadBundle(Session& session, const BundleParts& parts) {
  std::vector<std::pair<std::string, llvm::StringRef>> entries = {{kHostId, ""}};
  for (const task::BundlePart& part : parts) entries.emplace_back(EntryId(part), part.object());
  uint64_t end = kMagic.size() + sizeof(uint64_t);
  llvm::StringSet<> ids;
  for (const auto& [id, object] : entries) {
    if (!ids.insert(id).second)
      return mlir::emitError(session.location)
             << "two targets would both be '" << id << "' in the bundle";
    end += 3 * sizeof(uint64_t) + id.size();
  }

  std::string bundle;
  llvm::raw_string_ostream stream(bundle);
  llvm::support::endian::Writer numbers(stream, llvm::endianness::little);
  stream << kMagic;
  numbers.write<uint64_t>(entries.size());
  for (const auto& [id, object] : entries) {
    const uint64_t offset = llvm::alignTo(end, kAlignment);
    numbers.write<uint64_t>({offset, object.size(), id.size()});
    stream << id;
    end = offset + object.size();
  }
  for (const auto& [id, object] : entries) {
    bundle.resize(llvm::alignTo(bundle.size(), kAlignment));
    bundle += object;
  }
  return bundle;
}

}  // namespace kiln
