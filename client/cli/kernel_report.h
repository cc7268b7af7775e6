// What `--report` prints.
#ifndef KILN_CLIENT_CLI_KERNEL_REPORT_H_
#define KILN_CLIENT_CLI_KERNEL_REPORT_H_

#include <string>
#include <vector>

#include "kiln/v1/kiln.pb.h"

namespace kiln::cli {

// A table of what the kernels use, and then how to launch each.
std::string FormatKernels(const std::string& input, const std::vector<v1::Output>& objects);

// That table for the objects that a rule or a hook rejected. Empty if there are none.
std::string FormatRejected(const std::string& input, const v1::Result& result);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_KERNEL_REPORT_H_
