#include "server/compiler/backend/amd/settings.h"

#include <re2/re2.h>

#include "llvm/IR/Constants.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/TargetParser/TargetParser.h"

namespace kiln {
namespace {

namespace AMDGPU = llvm::AMDGPU;

constexpr std::array kModes = {std::pair("sramecc", AMDGPU::FEATURE_SRAMECC),
                               std::pair("xnack", AMDGPU::FEATURE_XNACK)};

bool ChipHas(llvm::StringRef chip, unsigned feature) {
  return (AMDGPU::getArchAttrAMDGCN(AMDGPU::parseArchAMDGCN(chip)) & feature) != 0;
}

// Returns the sign of the feature `name` in `features`: '+', '-', or 0 if it is absent.
char SignOf(llvm::StringRef features, llvm::StringRef name) {
  char sign = 0;
  for (const llvm::StringRef word : llvm::split(features, ',')) {
    if (!word.empty() && word.drop_front() == name) sign = word[0];
  }
  return sign;
}

llvm::StringRef ChipOf(const llvm::Function& function) {
  return function.getFnAttribute("target-cpu").getValueAsString();
}
llvm::StringRef FeaturesOf(const llvm::Function& function) {
  return function.getFnAttribute("target-features").getValueAsString();
}

bool WorksAcrossLanes(const llvm::Function& function) {
  return llvm::any_of(llvm::instructions(function), [](const llvm::Instruction& instruction) {
    const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
    const llvm::StringRef name = call != nullptr ? call->getCalledFunction()->getName() : "";
    return call != nullptr &&
           ((call->isConvergent() && !name.contains("barrier")) || name.contains("mbcnt"));
  });
}

// The wave size that the function's code relies on, or 0.
unsigned WaveSizeOf(const llvm::Function& function, llvm::StringRef target_chip) {
  if (SignOf(FeaturesOf(function), "wavefrontsize64") == '+') return 64;
  if (SignOf(FeaturesOf(function), "wavefrontsize32") == '+') return 32;
  const llvm::StringRef chip = ChipOf(function);
  if (chip == target_chip || !chip.starts_with("gfx") || !WorksAcrossLanes(function)) return 0;
  return ChipHas(chip, AMDGPU::FEATURE_WAVE32) ? 32 : 64;
}

}  // namespace

std::string AmdTargetId(const llvm::Function& function) {
  const llvm::StringRef chip = ChipOf(function);
  std::string id = chip.str();
  for (const auto& [name, feature] : kModes) {
    const char sign = SignOf(FeaturesOf(function), name);
    if (sign != 0 && ChipHas(chip, feature)) id += std::string(":") + name + sign;
  }
  if (ChipHas(chip, AMDGPU::FEATURE_WAVE32) && WaveSizeOf(function, chip) == 64)
    id += ":wavefrontsize64+";
  return id;
}

std::string AmdTargetId(const std::string& assembly) {
  static const RE2 target(R"re((?m)^[ \t]*\.amdgcn_target\s+"[^"]*?-(gfx[^"]*)")re", RE2::Latin1);
  static const RE2 wave64(R"((?m)^[ \t]*\.amdhsa_wavefront_size32\s+0\b)", RE2::Latin1);
  std::string id;
  if (!RE2::PartialMatch(assembly, target, &id)) return "";
  return RE2::PartialMatch(assembly, wave64) ? id + ":wavefrontsize64+" : id;
}

LogicalResult AdoptAmdSettings(const llvm::Module& module, unsigned wave_size, MachineSpec& machine,
                               Locator& locator) {
  for (const llvm::Function& function : module.getFunctionDefs()) {
    const auto error = [&] {
      return mlir::emitError(locator.OfSymbol(function.getName()))
             << "'" << function.getName() << "' ";
    };
    if (const unsigned own = WaveSizeOf(function, machine.chip); own != 0 && own != wave_size) {
      return error() << "was made for +wavefrontsize" << own << ", and the target's wave size is "
                     << wave_size;
    }
    for (const auto& [name, feature] : kModes) {
      const char own = SignOf(FeaturesOf(function), name);
      const char settled = SignOf(machine.features, name);
      if (own == 0 || own == settled || (own == '-' && !ChipHas(machine.chip, feature))) continue;
      if (settled != 0 || !ChipHas(machine.chip, feature)) {
        return error() << "has the feature " << std::string(1, own) << name
                       << ", which contradicts the target or another function";
      }
      machine.features += (machine.features.empty() ? "" : ",") + (own + std::string(name));
    }
  }
  return success();
}

// LLVM ignores these mistakes, or reports them without a location.
void CheckWorkGroupSizes(const llvm::Function& function, Locator& locator) {
  const auto error = [&] {
    return mlir::emitError(locator.OfSymbol(function.getName()))
           << "'" << function.getName() << "' ";
  };
  const llvm::Attribute sizes = function.getFnAttribute("amdgpu-flat-work-group-size");
  if (sizes.isStringAttribute()) {
    const auto [first, second] = sizes.getValueAsString().split(',');
    unsigned min = 0;
    unsigned max = 0;
    if (first.trim().getAsInteger(10, min) || second.trim().getAsInteger(10, max) || min == 0 ||
        min > max || max > kMaxBlockSize) {
      error() << "has the flat work group size \"" << sizes.getValueAsString()
              << R"("; it must be "MIN,MAX", from 1 to )" << kMaxBlockSize;
    }
  }
  if (const llvm::MDNode* required = function.getMetadata("reqd_work_group_size")) {
    uint64_t threads = 1;
    for (const llvm::MDOperand& operand : required->operands()) {
      const auto* size = llvm::mdconst::dyn_extract_or_null<llvm::ConstantInt>(operand);
      threads = llvm::SaturatingMultiply(threads, size != nullptr ? size->getLimitedValue() : 0);
    }
    if (threads > kMaxBlockSize) {
      error() << "requires a work group size of " << threads << ", over the limit of "
              << kMaxBlockSize;
    }
  }
}

}  // namespace kiln
