#ifndef KILN_SERVER_COMPILER_UNIT_OUTPUT_H_
#define KILN_SERVER_COMPILER_UNIT_OUTPUT_H_

#include <string>

#include "server/compiler/policy/hooks.h"
#include "server/compiler/policy/schedule.h"

namespace kiln {

// Captures the output that the request asked for as the pipeline produces it.
class UnitOutput {
 public:
  UnitOutput(Session& session, const Schedule& schedule, Backend& backend, bool is_bundled)
      : session_(session), schedule_(schedule), backend_(backend), is_bundled_(is_bundled) {}

  // Extends `hooks` to capture a stage's output after the existing hook at that stage has accepted
  // it.
  void Attach(Hooks& hooks);

  // Whether the output holds the assembly beside the object.
  bool is_fatbin_with_assembly() const {
    return is_fatbin() && backend_.traits->bundle_holds_assembly;
  }

  // Call this once the pipeline has succeeded. If the unit is bundled, it also sets the
  // `bundle_part` of the session's result.
  FailureOr<v1::Output> Take();

 private:
  template <typename Output>
  void RunAfter(Hook<Output>& hook, std::function<void(Output&)> take);

  bool is_fatbin() const {
    return !schedule_.stopped && ObjectFormat(session_.options()) == v1::EMIT_FATBIN;
  }

  Session& session_;
  const Schedule& schedule_;
  Backend& backend_;
  const bool is_bundled_;
  v1::Output output_;
  std::string assembly_;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_UNIT_OUTPUT_H_
