#include "server/cache/key.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <cstdlib>
#include <memory>

namespace kiln {

Key Sha256(std::initializer_list<std::string_view> parts) {
  // Looking the algorithm up takes longer than hashing a small request.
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

// In these two the parts are not delimited, which is safe because all but the last have a
// fixed length.
Key JobKey(std::string_view fingerprint, std::string_view job) {
  return Sha256({"kiln job 1\n", Sha256({fingerprint}), job});
}

Key TaskKey(const Key& job, std::string_view task) { return Sha256({"kiln task 1\n", job, task}); }

}  // namespace kiln
