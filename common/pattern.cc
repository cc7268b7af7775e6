#include "common/pattern.h"

#include <map>

namespace kiln {

std::shared_ptr<const RE2> CompilePattern(const std::string& source) {
  constexpr size_t kMaxKept = 32;
  thread_local std::map<std::string, std::shared_ptr<const RE2>> kept;
  if (const auto found = kept.find(source); found != kept.end()) return found->second;
  if (kept.size() == kMaxKept) kept.clear();
  return kept[source] = std::make_shared<RE2>(source, RE2::Quiet);
}

}  // namespace kiln
