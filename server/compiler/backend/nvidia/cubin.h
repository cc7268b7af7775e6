// Reads the kernels' properties from a cubin.
#ifndef KILN_SERVER_COMPILER_BACKEND_NVIDIA_CUBIN_H_
#define KILN_SERVER_COMPILER_BACKEND_NVIDIA_CUBIN_H_

#include <string>
#include <vector>

#include "kiln/v1/kiln.pb.h"

namespace kiln {

inline constexpr uint32_t kWarpSize = 32;

// Returns a report for each kernel, with its name, its code size, the offsets and sizes of its
// parameters, and the block size that it declares.
std::vector<v1::KernelReport> ReadCubinKernels(const std::string& cubin);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_NVIDIA_CUBIN_H_
