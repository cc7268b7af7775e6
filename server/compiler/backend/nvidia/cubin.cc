#include "server/compiler/backend/nvidia/cubin.h"

#include "llvm/Support/DataExtractor.h"
#include "server/compiler/backend/elf.h"
#include "server/compiler/backend/launch_limits.h"

namespace kiln {
namespace {

// The bit of a function symbol's `st_other` that marks it as a kernel.
constexpr uint8_t kEntryPoint = 0x10;

// A section ".nv.info.KERNEL" is a list of records. Each starts with a format byte, a kind byte and
// a two-byte field. That field is normally the record's value, but in the format `kSizedFormat` it
// is the size of the value that follows.
constexpr uint8_t kSizedFormat = 4;

// The kinds that cuobjdump calls EIATTR_MAX_THREADS, EIATTR_REQNTID, EIATTR_KPARAM_INFO and
// EIATTR_KPARAM_INFO_V2. The last is for kernels with more than 4 KiB of parameters.
enum RecordKind : uint8_t {
  kMaxThreads = 0x05,
  kRequiredThreads = 0x10,
  kParameter = 0x17,
  kLargeParameter = 0x45,
};

void ReadRecord(uint8_t kind, llvm::StringRef value, v1::KernelReport& report) {
  const llvm::DataExtractor data(value, /*IsLittleEndian=*/true, /*AddressSize=*/8);
  uint64_t at = 0;
  if (kind == kMaxThreads || kind == kRequiredThreads) {
    std::array<int32_t, 3> sizes = {};
    for (int32_t& size : sizes) size = static_cast<int32_t>(data.getU32(&at));
    report.set_max_block_threads(std::min(ThreadCount(sizes), kMaxBlockSize));
    if (kind == kRequiredThreads)
      report.mutable_required_block_size()->Assign(sizes.begin(), sizes.end());
  } else if (kind == kParameter || kind == kLargeParameter) {
    at += 4;
    const int number = data.getU16(&at);
    while (report.parameters_size() <= number) report.add_parameters();
    v1::Parameter& parameter = *report.mutable_parameters(number);
    parameter.set_offset(data.getU16(&at));
    parameter.set_size(kind == kParameter ? data.getU32(&at) >> 18 : data.getU16(&at));
  }
}

void ReadRecords(llvm::StringRef section, v1::KernelReport& report) {
  while (section.size() >= 4) {
    const size_t size =
        section[0] == kSizedFormat ? llvm::support::endian::read16le(section.data() + 2) : 0;
    ReadRecord(section[1], section.substr(4, size), report);
    section = section.substr(4 + size);
  }
}

}  // namespace

std::vector<v1::KernelReport> ReadCubinKernels(const std::string& cubin) {
  std::vector<v1::KernelReport> kernels;
  const std::optional<Elf> elf = OpenElf(cubin);
  if (!elf) return kernels;
  llvm::StringMap<llvm::StringRef> sections;
  for (const llvm::object::SectionRef section : elf->sections()) {
    sections[llvm::expectedToOptional(section.getName()).value_or("")] =
        llvm::expectedToOptional(section.getContents()).value_or("");
  }
  for (const llvm::object::ELFSymbolRef symbol : elf->symbols()) {
    const std::string name = llvm::expectedToOptional(symbol.getName()).value_or("").str();
    // Relocatable code can name a kernel that it does not define.
    if (symbol.getELFType() != llvm::ELF::STT_FUNC || (symbol.getOther() & kEntryPoint) == 0 ||
        llvm::expectedToOptional(symbol.getSection()) == elf->section_end())
      continue;
    v1::KernelReport& report = kernels.emplace_back();
    report.set_name(name);
    report.set_code_bytes(sections.lookup(".text." + name).size());
    report.set_subgroup_size(kWarpSize);
    report.set_max_block_threads(kMaxBlockSize);
    ReadRecords(sections.lookup(".nv.info." + name), report);
  }
  return kernels;
}

}  // namespace kiln
