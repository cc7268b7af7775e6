#ifndef KILN_CLIENT_DIAGNOSTIC_H_
#define KILN_CLIENT_DIAGNOSTIC_H_

#include <string>

#include "absl/strings/string_view.h"
#include "common/text.h"
#include "kiln/v1/kiln.pb.h"

namespace kiln {

// A diagnostic about something that happened on the client.
inline v1::Diagnostic ClientDiagnostic(v1::Severity severity, const char* stage,
                                       absl::string_view message) {
  v1::Diagnostic diagnostic;
  diagnostic.set_severity(severity);
  diagnostic.set_stage(stage);
  diagnostic.set_message(ToValidUtf8({message.data(), message.size()}));
  return diagnostic;
}

}  // namespace kiln

#endif  // KILN_CLIENT_DIAGNOSTIC_H_
