// The executor runs kernels on the CPU, from their optimized LLVM IR, and fails whatever a GPU
// would not define. It is a library with the part of the CUDA driver's API that the numeric
// suite calls, so that the suite drives it and a real GPU with the same code. A "module" is
// IR text for either vendor.
#include <cstdio>
#include <cstring>

#include "llvm/ADT/StringExtras.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/Support/SourceMgr.h"
#include "server/compiler/ir/address_spaces.h"
#include "tests/executor/interpreter.h"
#include "tests/executor/tensor_map.h"

namespace kiln::executor {
namespace {

constexpr unsigned kMaxThreads = 1024;

// One module is loaded at a time, and unloading it frees all memory.
struct Device {
  std::string chip = "sm_90";
  unsigned wave_size = 32;
  bool backwards = false;
  Memory memory;
  std::unique_ptr<llvm::LLVMContext> context;
  std::unique_ptr<llvm::Module> module;
  std::unique_ptr<Globals> globals;
  std::string error;
};

Device device;

// Gives the driver's status: 0, or 1 with the reason in `device.error`.
int Try(llvm::function_ref<void()> work) {
  try {
    work();
    return 0;
  } catch (const std::exception& failure) {
    device.error = failure.what();
    return 1;
  }
}

std::vector<unsigned> Numbers(const llvm::Function& kernel, llvm::StringRef attribute) {
  std::vector<unsigned> numbers;
  for (const llvm::StringRef word :
       llvm::split(kernel.getFnAttribute(attribute).getValueAsString(), ',')) {
    if (unsigned number = 0; llvm::to_integer(word, number)) numbers.push_back(number);
  }
  return numbers;
}

void CheckBlockSize(const llvm::Function& kernel, const Block& block) {
  const auto product = [](const std::vector<unsigned>& sizes) { return llvm::product_of(sizes); };
  std::vector<unsigned> allowed = Numbers(kernel, "amdgpu-flat-work-group-size");
  if (kernel.hasFnAttribute("nvvm.maxntid"))
    allowed = {1, product(Numbers(kernel, "nvvm.maxntid"))};
  if (kernel.hasFnAttribute("nvvm.reqntid"))
    allowed.assign(2, product(Numbers(kernel, "nvvm.reqntid")));
  if (allowed.empty()) allowed = {1, kMaxThreads};
  if (block.thread_count() < allowed[0] || block.thread_count() > allowed[1]) {
    Fail("the kernel does not allow a block of " + llvm::Twine(block.thread_count()) + " threads");
  }
}

// Both vendors lay parameters out as the fields of a C struct. The places are worked out from the
// IR, so a launch that goes by wrong offsets passes wrong values.
Values Unpack(const llvm::Function& kernel, llvm::ArrayRef<uint8_t> parameters) {
  const llvm::DataLayout& layout = kernel.getDataLayout();
  Values arguments;
  uint64_t end = 0;
  for (const llvm::Argument& parameter : kernel.args()) {
    const uint64_t offset = llvm::alignTo(end, layout.getABITypeAlign(parameter.getType()));
    end = offset + layout.getTypeAllocSize(parameter.getType());
    if (end > parameters.size()) Fail("the launch has too few bytes of parameters");
    arguments.push_back(Decode(parameter.getType(), &parameters[offset], layout));
  }
  if (end != parameters.size()) Fail("the launch has too many bytes of parameters");
  return arguments;
}

void Launch(llvm::Function& kernel, Dimensions grid, Dimensions size, unsigned shared_bytes,
            llvm::ArrayRef<uint8_t> parameters) {
  const llvm::DataLayout& layout = device.module->getDataLayout();
  const Values arguments = Unpack(kernel, parameters);
  std::string output;
  const unsigned count = grid[0] * grid[1] * grid[2];
  for (unsigned i = 0; i < count; ++i) {
    const unsigned number = device.backwards ? count - 1 - i : i;
    const Dimensions id = {number % grid[0], number / grid[0] % grid[1],
                           number / grid[0] / grid[1]};
    Block block = {device.memory, layout, grid, size, device.wave_size, device.chip, id};
    CheckBlockSize(kernel, block);
    device.globals->RenewShared(shared_bytes);
    RunBlock(block, *device.globals, kernel, arguments, device.backwards);
    output += block.output;
  }
  std::fputs(output.c_str(), stdout);
}

uint8_t* Bytes(uint64_t address, size_t size) {
  return device.memory.Access(address, size, 1, kGlobalSpace, /*write=*/false, {});
}

}  // namespace

extern "C" {

// This function is the executor's own. Each case runs in two rounds: round 1 has other junk in
// undefined values than round 0, and runs blocks, waves and lanes in the opposite order.
int KilnConfigure(const char* chip, unsigned wave_size, int round) {
  device.chip = chip;
  device.wave_size = wave_size;
  device.backwards = round == 1;
  SetJunkByte(round == 1 ? 0xFF : 0x5A);
  return 0;
}

int cuInit(unsigned) { return 0; }
int cuDeviceGet(int*, int) { return 0; }
int cuDevicePrimaryCtxRetain(void**, int) { return 0; }
int cuCtxSetCurrent(void*) { return 0; }

// Unless it is configured otherwise, it is an sm_90.
int cuDeviceGetAttribute(int* value, int attribute, int) {
  constexpr int kComputeCapabilityMajor = 75;
  *value = attribute == kComputeCapabilityMajor ? 9 : 0;
  return 0;
}

int cuGetErrorString(int, const char** text) {
  *text = device.error.c_str();
  return 0;
}

int cuModuleLoadData(void** module, const char* text) {
  return Try([&] {
    device.context = std::make_unique<llvm::LLVMContext>();
    llvm::SMDiagnostic error;
    device.module = llvm::parseAssemblyString(text, error, *device.context);
    if (device.module == nullptr) Fail(error.getMessage());
    // ROCm's libraries run in whatever mode the kernel has, which LLVM's folder cannot know.
    for (llvm::Function& function : *device.module) function.removeFnAttr("denormal-fp-math");
    device.globals = std::make_unique<Globals>(*device.module, device.memory);
    *module = device.module.get();
  });
}

int cuModuleUnload(void*) {
  device.globals.reset();
  device.module.reset();
  device.memory = Memory();
  return 0;
}

int cuModuleGetFunction(void** function, void*, const char* name) {
  return Try([&] {
    *function = device.module->getFunction(name);
    if (*function == nullptr) Fail("there is no such kernel");
  });
}

int cuMemAlloc_v2(uint64_t* address, size_t size) {
  *address = device.memory.Allocate(size, 256, kGlobalSpace);
  return 0;
}

int cuMemFree_v2(uint64_t address) {
  device.memory.Free(address);
  return 0;
}

int cuMemcpyHtoD_v2(uint64_t to, const void* from, size_t size) {
  return Try([&] { std::memcpy(Bytes(to, size), from, size); });
}

int cuMemcpyDtoH_v2(void* to, uint64_t from, size_t size) {
  return Try([&] { std::memcpy(to, Bytes(from, size), size); });
}

// The data types 0, 1 and 2 are unsigned integers of 1, 2 and 4 bytes. The swizzles 1, 2 and 3 have
// rows of 32, 64 and 128 bytes.
int cuTensorMapEncodeTiled(void* encoded, unsigned data_type, unsigned rank, uint64_t address,
                           const uint64_t* sizes, const uint64_t* strides, const uint32_t* box,
                           const uint32_t* steps, unsigned interleave, unsigned swizzle,
                           unsigned /*promotion*/, unsigned fill) {
  return Try([&] {
    if (data_type > 2 || interleave != 0 || swizzle > 3 || fill != 0)
      Fail("the executor lacks this kind of tensor map");
    if (rank < 1 || rank > TensorMap::kMaxRank) Fail("the tensor's rank is out of range");
    TensorMap map = {.address = address, .rank = rank, .swizzle_bytes = 16U << swizzle};
    bool valid = reinterpret_cast<uintptr_t>(encoded) % 64 == 0 && address % 16 == 0;
    for (unsigned i = 0; i < rank; ++i) {
      map.strides[i] = i == 0 ? 1 << data_type : strides[i - 1];
      map.sizes[i] = sizes[i];
      map.box[i] = box[i];
      valid = valid && steps[i] == 1 && box[i] >= 1 && box[i] <= 256 &&
              (i == 0 || map.strides[i] % 16 == 0);
    }
    const uint64_t row = map.strides[0] * box[0];
    if (!valid || (swizzle == 0 ? row % 16 != 0 : row != map.swizzle_bytes))
      Fail("the tensor map's sizes or alignment are invalid");
    std::memcpy(encoded, &map, sizeof map);
  });
}

int cuLaunchKernel(llvm::Function* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned x, unsigned y, unsigned z, unsigned shared_bytes, void* /*stream*/,
                   void** /*separate_parameters*/, void** extra) {
  // `extra` lists a key and the buffer of parameters, and then a key and a pointer to its size.
  llvm::ArrayRef<uint8_t> parameters;
  if (extra != nullptr)
    parameters = {static_cast<uint8_t*>(extra[1]), *static_cast<size_t*>(extra[3])};
  return Try(
      [&] { Launch(*kernel, {grid_x, grid_y, grid_z}, {x, y, z}, shared_bytes, parameters); });
}

int cuCtxSynchronize() { return 0; }

}  // extern "C"

}  // namespace kiln::executor
