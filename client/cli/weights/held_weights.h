// Keeps a program's weights from travelling to the server and back.
//
// A model's host code can hold hundreds of megabytes of constants, which a compile
// only prints again. The CLI sends the module with a short placeholder for each, and puts the
// digits back as it writes the output. A constant is held back only if MLIR would accept it and
// print it with the same digits. If a placeholder may have changed the answer, the whole module is
// sent.
#ifndef KILN_CLIENT_CLI_WEIGHTS_HELD_WEIGHTS_H_
#define KILN_CLIENT_CLI_WEIGHTS_HELD_WEIGHTS_H_

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/weights/weight.h"
#include "client/client.h"

namespace kiln::cli {

class HeldWeights {
 public:
  // Compiles `source`, which must outlive this and stay where it is, through `send`. That puts the
  // content that it is given into a request like `request`. The objects then need `Restore`.
  absl::StatusOr<Compilation> Compile(
      const Source& source, const v1::CompileRequest& request,
      const std::function<absl::StatusOr<Compilation>(std::string)>& send);

  // `output` with its weights again. The parts point into `output` and into the source.
  Content Restore(std::string_view output) const;

 private:
  // Where an output has the placeholder of weight number `index`.
  struct Place {
    size_t start;
    size_t end;
    size_t index;
  };

  // Whether `compilation`, of the abridged source, is what the whole source would give.
  bool CanTrust(const Compilation& compilation) const;
  // Gives nothing if a placeholder came back changed, as a renamed resource would.
  std::optional<std::vector<Place>> FindPlaceholders(std::string_view output) const;

  std::vector<Weight> weights_;
};

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_WEIGHTS_HELD_WEIGHTS_H_
