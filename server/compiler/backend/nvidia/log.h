// Reading what NVIDIA's assembler prints with -v.
#ifndef KILN_SERVER_COMPILER_BACKEND_NVIDIA_LOG_H_
#define KILN_SERVER_COMPILER_BACKEND_NVIDIA_LOG_H_

#include <string>
#include <vector>

#include "server/compiler/backend/backend.h"

namespace kiln {

// Turns each error and warning of the log into a diagnostic.
void ReportAssemblerLog(llvm::StringRef log, const std::string& ptx, Session& session,
                        Locator& locator);

// One report for each kernel that the cubin really holds, in the order of the PTX.
std::vector<v1::KernelReport> ReadKernelReports(llvm::StringRef log, const std::string& ptx,
                                                const std::string& cubin);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_NVIDIA_LOG_H_
