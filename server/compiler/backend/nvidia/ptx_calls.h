// The call graph of PTX that has no IR, because the user or a hook wrote it.
#ifndef KILN_SERVER_COMPILER_BACKEND_NVIDIA_PTX_CALLS_H_
#define KILN_SERVER_COMPILER_BACKEND_NVIDIA_PTX_CALLS_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

// The properties of a kernel together with every function that it can call.
struct PtxReach {
  std::vector<std::string> callees;
  bool has_unbounded_stack = false;
  bool uses_dynamic_shared = false;
};

// As in `CallGraph`, any reference to a function counts as a call.
class PtxCallGraph {
 public:
  // `ptx` must outlive the graph.
  explicit PtxCallGraph(std::string_view ptx);

  PtxReach From(std::string_view kernel);

 private:
  struct Function {
    std::vector<std::string_view> named;
    bool calls_through_pointer = false;
    bool allocates_stack = false;
    bool names_dynamic_shared = false;
    std::optional<bool> has_unbounded_stack;
  };

  bool HasUnboundedStack(Function& function);

  // Includes the functions that are only declared.
  std::map<std::string_view, Function> functions_;
  // The functions that are not kernels, any of which a call through a pointer could reach.
  std::vector<std::string_view> callable_;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_NVIDIA_PTX_CALLS_H_
