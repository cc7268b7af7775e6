#include "server/compiler/backend/nvidia/ptx_calls.h"

#include <set>

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SetVector.h"
#include "server/compiler/locate/ptx_syntax.h"

namespace kiln {
namespace {

// The names in declarations such as `.extern .shared .align 16 .b8 name[];`.
std::set<std::string_view> FindDynamicShared(std::string_view ptx) {
  std::set<std::string_view> names;
  std::string_view previous;
  bool is_declaring = false;
  for (std::string_view token; !(token = TakePtxToken(ptx)).empty(); previous = token) {
    if (token == ".shared" || token == ";") is_declaring = previous == ".extern";
    if (is_declaring && token == "[") names.insert(previous);
  }
  return names;
}

// `rest` follows the word `call`, as in `call.uni (result), target, (arguments);`.
std::string_view TargetOfCall(std::string_view rest) {
  std::string_view token = TakePtxToken(rest);
  while (token.starts_with('.')) token = TakePtxToken(rest);
  if (token != "(") return token;
  while (!token.empty() && token != ")") token = TakePtxToken(rest);
  TakePtxToken(rest);
  return TakePtxToken(rest);
}

}  // namespace

PtxCallGraph::PtxCallGraph(std::string_view ptx) {
  const std::vector<Listing::Function> found = FindPtxFunctions(ptx);
  for (const Listing::Function& each : found) {
    if (functions_.try_emplace(each.name).second && !each.is_kernel) callable_.push_back(each.name);
  }
  const std::set<std::string_view> dynamic_shared = FindDynamicShared(ptx);
  for (const Listing::Function& each : found) {
    Function& function = functions_[each.name];
    std::string_view rest = each.text;
    for (std::string_view token; !(token = TakePtxToken(rest)).empty();) {
      if (token.data() == each.name.data()) continue;
      if (functions_.contains(token)) function.named.push_back(token);
      function.allocates_stack |= token == "alloca";
      function.names_dynamic_shared |= dynamic_shared.contains(token);
      function.calls_through_pointer |=
          token == ".callprototype" || token == ".calltargets" ||
          (token == "call" && !functions_.contains(TargetOfCall(rest)));
    }
  }
}

bool PtxCallGraph::HasUnboundedStack(Function& function) {
  if (function.has_unbounded_stack) return *function.has_unbounded_stack;
  // Mark the function as unbounded while it is being visited: reaching it again means that there is
  // a cycle.
  function.has_unbounded_stack = true;
  const bool is_unbounded = function.allocates_stack || function.calls_through_pointer ||
                            llvm::any_of(function.named, [&](std::string_view name) {
                              return HasUnboundedStack(functions_[name]);
                            });
  function.has_unbounded_stack = is_unbounded;
  return is_unbounded;
}

PtxReach PtxCallGraph::From(std::string_view kernel) {
  const auto start = functions_.find(kernel);
  if (start == functions_.end()) return {.has_unbounded_stack = true};
  PtxReach reach = {.has_unbounded_stack = HasUnboundedStack(start->second)};
  llvm::SetVector<llvm::StringRef> reached;
  reached.insert(start->first);
  for (size_t i = 0; i < reached.size(); ++i) {
    const Function& function = functions_[reached[i]];
    if (i > 0) reach.callees.push_back(reached[i].str());
    reach.uses_dynamic_shared |= function.names_dynamic_shared;
    reached.insert_range(function.calls_through_pointer ? callable_ : function.named);
  }
  return reach;
}

}  // namespace kiln
