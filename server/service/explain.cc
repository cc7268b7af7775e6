#include "server/service/explain.h"

#include <google/protobuf/text_format.h>

#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace kiln {
namespace {

namespace pb = google::protobuf;

constexpr size_t kMaxValueBytes = 200;
constexpr int kMaxParts = 500;

std::string ShortHex(const Key& digest) { return absl::BytesToHexString(digest.substr(0, 8)); }

std::string SizeAndDigest(const std::string& bytes) {
  return absl::StrCat(bytes.size(), " bytes, SHA-256 ", ShortHex(Sha256({bytes})));
}

// `index` is -1 for a field that is not repeated.
std::string PrintValue(const pb::Message& message, const pb::FieldDescriptor* field, int index) {
  std::string text;
  if (field->cpp_type() == pb::FieldDescriptor::CPPTYPE_STRING) {
    const pb::Reflection& reflection = *message.GetReflection();
    text = index < 0 ? reflection.GetString(message, field)
                     : reflection.GetRepeatedString(message, field, index);
    const bool is_data = field->type() == pb::FieldDescriptor::TYPE_BYTES;
    return is_data || text.size() > kMaxValueBytes ? SizeAndDigest(text) : text;
  }
  pb::TextFormat::PrintFieldValueToString(message, field, index, &text);
  return text;
}

void AddParts(const std::string& prefix, const pb::Message& message, v1::CacheKey& key) {
  const pb::Reflection& reflection = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    const bool repeats = field->is_repeated();
    const int count = repeats ? reflection.FieldSize(message, field) : 1;
    for (int i = 0; i < count && key.parts_size() < kMaxParts; ++i) {
      const std::string name = prefix + field->name() + (repeats ? absl::StrCat("[", i, "]") : "");
      if (field->message_type() == nullptr) {
        key.add_parts(name + " = " + PrintValue(message, field, repeats ? i : -1));
      } else {
        AddParts(name + ".",
                 repeats ? reflection.GetRepeatedMessage(message, field, i)
                         : reflection.GetMessage(message, field),
                 key);
      }
    }
  }
}

}  // namespace

v1::CacheKey ExplainKey(const std::string& level, const Key& key, v1::CacheTier tier,
                        const std::string& scope_name, const Key& scope,
                        const pb::Message& message) {
  v1::CacheKey explained;
  explained.set_level(level);
  explained.set_key(absl::BytesToHexString(key));
  explained.set_cache(tier);
  explained.add_parts(scope_name + " = " + ShortHex(scope));
  AddParts("", message, explained);
  return explained;
}

v1::CacheKey ExplainRequest(const Key& key, v1::CacheTier tier, const std::string& fingerprint,
                            const std::string& task) {
  task::Task whole;
  whole.ParseFromString(task);
  task::Job& job = *whole.mutable_job();
  v1::CacheKey explained =
      ExplainKey("request", key, tier, "toolchain", AssemblyScope(fingerprint), whole.split());
  // Clients may not read the operator's rules, so only their size and digest are shown.
  if (job.has_operator_policy()) {
    explained.add_parts("operator_policy = " +
                        SizeAndDigest(job.operator_policy().SerializeAsString()));
    job.clear_operator_policy();
  }
  AddParts("", job, explained);
  return explained;
}

}  // namespace kiln
