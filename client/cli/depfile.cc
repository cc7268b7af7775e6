#include "client/cli/depfile.h"

#include <set>

#include "absl/strings/str_join.h"

namespace kiln::cli {
namespace {

void AppendEscaped(std::string* rule, const std::string& path) {
  size_t backslashes = 0;
  for (const char c : path) {
    if (c == ' ' || c == '\t') rule->append(backslashes + 1, '\\');
    if (c == '#') *rule += '\\';
    if (c == '$') *rule += '$';
    *rule += c;
    backslashes = c == '\\' ? backslashes + 1 : 0;
  }
}

}  // namespace

absl::StatusOr<std::string> FormatDepfile(const std::vector<std::string>& targets,
                                          const std::vector<std::string>& prerequisites) {
  for (const auto* paths : {&targets, &prerequisites}) {
    for (const std::string& path : *paths) {
      if (path.find_first_of("\r\n") == std::string::npos) continue;
      return absl::InvalidArgumentError("a depfile cannot hold '" + path +
                                        "', which has a line break; rename that file");
    }
  }
  const std::set<std::string> distinct(prerequisites.begin(), prerequisites.end());
  std::string rules = absl::StrJoin(targets, " ", AppendEscaped) + ": " +
                      absl::StrJoin(distinct, " \\\n  ", AppendEscaped) + "\n";
  // Add an empty rule for each prerequisite, so that Make does not fail if the file is later
  // deleted.
  for (const std::string& path : distinct) {
    AppendEscaped(&rules, path);
    rules += ":\n";
  }
  return rules;
}

}  // namespace kiln::cli
