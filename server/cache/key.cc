#include "server/cache/key.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <cstdlib>
#include <memory>
#include <utility>

namespace kiln {
namespace {

// Reduces the hooks at OBJECT to what can affect a Unit task, so that changing a budget does not
// cause a recompile. A hook matters to that task if it dumps or stops. An operator's hook always
// matters, together with the chips that it applies to, because its presence forbids some options.
void RemoveBudgets(v1::Policy& policy, bool is_operators) {
  v1::Policy kept;
  for (v1::Hook& hook : *policy.mutable_hooks()) {
    if (hook.stage() == v1::OBJECT) {
      if (!is_operators && !hook.capture() && !hook.stop()) continue;
      hook.clear_message();
      hook.clear_kernel();
      hook.clear_max_registers();
      hook.clear_max_spill_bytes();
      hook.clear_max_stack_bytes();
      hook.clear_max_shared_bytes();
      hook.clear_max_code_bytes();
    }
    *kept.add_hooks() = std::move(hook);
  }
  policy = std::move(kept);
}

}  // namespace

Key Sha256(std::initializer_list<std::string_view> parts) {
  // Fetch the algorithm only once, because that takes longer than hashing a small request.
  static const EVP_MD* const kAlgorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> state(EVP_MD_CTX_new(),
                                                                      EVP_MD_CTX_free);
  Key key(SHA256_DIGEST_LENGTH, '\0');
  bool ok = EVP_DigestInit_ex(state.get(), kAlgorithm, nullptr);
  for (const std::string_view part : parts) {
    ok = ok && EVP_DigestUpdate(state.get(), part.data(), part.size());
  }
  ok = ok && EVP_DigestFinal_ex(state.get(), reinterpret_cast<uint8_t*>(key.data()), nullptr);
  // Ignoring a failure would give every request the same key.
  if (!ok) std::abort();
  return key;
}

// In these keys the parts are not delimited, which is safe because all but the last have a
// fixed length.
KeyScopes JobScopes(std::string_view fingerprint, std::string_view plain, task::Job policies) {
  const Key toolchain = AssemblyScope(fingerprint);
  const Key base = Sha256({"kiln job 2\n", toolchain, plain});
  const auto scope = [&] {
    return Sha256({base, Sha256({policies.policy().SerializeAsString()}),
                   policies.operator_policy().SerializeAsString()});
  };
  Key request = scope();
  RemoveBudgets(*policies.mutable_policy(), /*is_operators=*/false);
  RemoveBudgets(*policies.mutable_operator_policy(), /*is_operators=*/true);
  return {.request = std::move(request), .task = scope(), .assembly = toolchain};
}

Key AssemblyScope(std::string_view fingerprint) {
  return Sha256({"kiln toolchain 1\n", fingerprint});
}

Key TaskKey(const Key& scope, std::string_view task) {
  return scope.empty() ? Key() : Sha256({"kiln task 1\n", scope, task});
}

task::Unit WithoutName(task::Unit unit) {
  unit.clear_module();
  return unit;
}

std::string UnitTask(task::Unit unit) {
  task::Task task;
  *task.mutable_unit() = std::move(unit);
  return task.SerializeAsString();
}

}  // namespace kiln
