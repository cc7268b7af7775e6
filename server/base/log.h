// The daemon's log: one line for each event, as text or JSON. Never log a secret, a
// module's text, or a diagnostic, which can quote it.
#ifndef KILN_SERVER_BASE_LOG_H_
#define KILN_SERVER_BASE_LOG_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>

#include "absl/status/status.h"

namespace kiln {

enum class Level : uint8_t { kInfo, kWarning, kError };

struct LogOptions {
  // Standard error if empty.
  std::string file;
  bool json = false;
  Level level = Level::kInfo;
};

struct LogField {
  std::string_view name;
  // Text can hold any bytes: it is escaped.
  std::variant<std::string_view, int64_t, double> value;
};

// Call it before any thread starts. Until then, events go to standard error as text.
absl::Status OpenLog(const LogOptions& options);

void Log(Level level, std::string_view event, std::initializer_list<LogField> fields = {});

// Logs `status` as the field "error".
void Log(Level level, std::string_view event, const absl::Status& status);

}  // namespace kiln

#endif  // KILN_SERVER_BASE_LOG_H_
