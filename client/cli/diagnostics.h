#ifndef KILN_CLIENT_CLI_DIAGNOSTICS_H_
#define KILN_CLIENT_CLI_DIAGNOSTICS_H_

#include <string>
#include <string_view>

#include "kiln/v1/kiln.pb.h"

namespace kiln::cli {

// A diagnostic as a compiler prints it. The line and a caret are shown only for a
// location in the input, which is `name` and holds `source`: no other file is opened.
std::string FormatDiagnostic(const v1::Diagnostic& diagnostic, const std::string& name,
                             std::string_view source, bool colour);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_DIAGNOSTICS_H_
