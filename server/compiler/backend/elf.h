// Both vendors' objects are ELF files.
#ifndef KILN_SERVER_COMPILER_BACKEND_ELF_H_
#define KILN_SERVER_COMPILER_BACKEND_ELF_H_

#include <optional>
#include <string>

#include "llvm/Object/ELFObjectFile.h"

namespace kiln {

using Elf = llvm::object::ELF64LEObjectFile;

// Returns nullopt if `bytes` is not an ELF file. The result refers to `bytes`, which must outlive
// it.
inline std::optional<Elf> OpenElf(const std::string& bytes) {
  if (!bytes.starts_with(llvm::ELF::ElfMagic)) return std::nullopt;
  return llvm::expectedToOptional(Elf::create({bytes, ""}));
}

// Returns whether both files have the same ELF type and machine, and the same flags within
// `chip_mask`.
inline bool IsSameKindOfElf(const std::string& a, const std::string& b, uint32_t chip_mask) {
  const std::optional<Elf> first = OpenElf(a);
  const std::optional<Elf> second = OpenElf(b);
  const auto kind = [&](const Elf& elf) {
    return std::tuple(static_cast<uint16_t>(elf.getELFFile().getHeader().e_type),
                      static_cast<uint16_t>(elf.getELFFile().getHeader().e_machine),
                      elf.getPlatformFlags() & chip_mask);
  };
  return first && second && kind(*first) == kind(*second);
}

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_ELF_H_
