// What a cubin says of its kernels.
#ifndef KILN_SERVER_COMPILER_BACKEND_NVIDIA_CUBIN_H_
#define KILN_SERVER_COMPILER_BACKEND_NVIDIA_CUBIN_H_

#include <string>
#include <vector>

#include "kiln/v1/kiln.pb.h"

namespace kiln {

inline constexpr uint32_t kWarpSize = 32;

// A report for each kernel, with its name, the size of its code, the places of its parameters and
// the block size that it declares.
std::vector<v1::KernelReport> ReadCubinKernels(const std::string& cubin);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_NVIDIA_CUBIN_H_
