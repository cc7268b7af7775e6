#ifndef KILN_CLIENT_CLI_REPORTER_H_
#define KILN_CLIENT_CLI_REPORTER_H_

#include <chrono>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "client/cli/console.h"
#include "client/cli/invocation.h"
#include "client/cli/job.h"

namespace kiln::cli {

// Prints the result of each input in command-line order, regardless of the order in which they
// finish, and updates the progress line. Thread-safe.
class Reporter {
 public:
  Reporter(const Invocation& invocation, Console& console)
      : invocation_(invocation), console_(console) {}

  // Call it once for each input.
  void Report(size_t index, const Job& job);

 private:
  struct Text {
    std::string out;
    std::string err;
  };

  Text Render(const Job& job);
  bool IsFirstOccurrence(const std::string& text);

  const Invocation& invocation_;
  Console& console_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
  std::map<size_t, Text> waiting_;  // Guarded by mutex_, as is the rest.
  std::set<std::string> shared_diagnostics_;
  size_t printed_ = 0;
  size_t failed_ = 0;
};

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_REPORTER_H_
