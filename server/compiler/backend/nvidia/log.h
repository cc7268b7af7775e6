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

struct PtxSource {
  const std::string& ptx;
  // What the PTX was generated from, or null.
  const llvm::Module* module;
  bool is_relocatable;
};

// Fills in `object.kernels`, with a report for each kernel in `object.bytes`.
void ReadKernelReports(llvm::StringRef log, const PtxSource& source, Object& object);

// See `v1::Output::assembler_log`.
std::string FiguresInLog(llvm::StringRef log);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_NVIDIA_LOG_H_
