#ifndef KILN_SERVER_SERVICE_RESPONSE_BUILDER_H_
#define KILN_SERVER_SERVICE_RESPONSE_BUILDER_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "kiln/v1/kiln.pb.h"

namespace kiln {

// Packs what one request has to say into as few responses as their size limit allows,
// and caps its diagnostics. Not thread-safe.
class ResponseBuilder {
 public:
  // False if it was dropped. Errors have an allowance of their own, so that no number of
  // warnings hides them.
  bool Add(const v1::Diagnostic& diagnostic);
  void Add(const v1::Output& output, uint32_t index, const std::string& module, v1::CacheTier tier);
  void Add(const v1::HookCall& call);
  void Finish(v1::Result result);

  bool has_error() const { return errors_.count > 0; }

  // The responses since the last call.
  std::vector<v1::CompileResponse> Take();

 private:
  struct Allowance {
    size_t count = 0;
    size_t bytes = 0;
  };

  // The last response, or a new one if that cannot take `bytes` more.
  v1::CompileResponse& ResponseWithRoom(size_t bytes);

  std::vector<v1::CompileResponse> responses_;
  size_t last_bytes_ = 0;
  Allowance errors_;
  Allowance warnings_;
  // What a note is charged to: null if the diagnostic before it was dropped.
  Allowance* current_ = &warnings_;
  size_t dropped_ = 0;
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_RESPONSE_BUILDER_H_
