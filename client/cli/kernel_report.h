// What `--report` prints.
#ifndef KILN_CLIENT_CLI_KERNEL_REPORT_H_
#define KILN_CLIENT_CLI_KERNEL_REPORT_H_

#include <string>
#include <vector>

#include "kiln/v1/kiln.pb.h"

namespace kiln::cli {

// Returns a table of the resources that the kernels use, followed by how to launch each.
std::string FormatKernels(const std::string& input, const std::vector<v1::Output>& objects);

// Returns the table of resources for the objects that a rule or a hook rejected, or an empty string
// if there are none.
std::string FormatRejected(const std::string& input, const v1::Result& result);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_KERNEL_REPORT_H_
