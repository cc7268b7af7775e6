#ifndef KILN_SERVER_SERVICE_RESPONSE_BUILDER_H_
#define KILN_SERVER_SERVICE_RESPONSE_BUILDER_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "kiln/v1/kiln.pb.h"

namespace kiln {

// Packs one request's diagnostics, outputs and result into as few responses as the size limit
// allows, and limits the number of diagnostics. Not thread-safe.
class ResponseBuilder {
 public:
  // Returns false if the diagnostic was dropped because of the limit. Errors have a separate
  // allowance, so that warnings can never crowd them out.
  bool Add(const v1::Diagnostic& diagnostic);
  void Add(const v1::Output& output, uint32_t index, const std::string& module, v1::CacheTier tier);
  void Add(const v1::HookCall& call);
  void Finish(v1::Result result);

  bool has_error() const { return errors_.count > 0; }

  // Returns the responses that were built since the last call.
  std::vector<v1::CompileResponse> Take();

 private:
  struct Allowance {
    size_t count = 0;
    size_t bytes = 0;
  };

  // Returns the last response, or a new one if the last has no room for `bytes` more.
  v1::CompileResponse& ResponseWithRoom(size_t bytes);

  std::vector<v1::CompileResponse> responses_;
  size_t last_bytes_ = 0;
  Allowance errors_;
  Allowance warnings_;
  // The allowance that the next note counts against. Null if the diagnostic that the note belongs
  // to was dropped.
  Allowance* current_ = &warnings_;
  size_t dropped_ = 0;
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_RESPONSE_BUILDER_H_
