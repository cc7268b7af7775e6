#include "client/cli/json.h"

#include "client/cli/tables.h"

namespace kiln::cli {
namespace {

namespace pb = google::protobuf;

// The field's value, or if it is repeated, that at `index`.
Json FromValue(const pb::Message& message, const pb::FieldDescriptor* field, int index) {
  using Field = pb::FieldDescriptor;
  using Reflection = pb::Reflection;
  const Reflection& reflection = *message.GetReflection();
  const auto get = [&](auto single, auto repeated) {
    return field->is_repeated() ? (reflection.*repeated)(message, field, index)
                                : (reflection.*single)(message, field);
  };
  switch (field->cpp_type()) {
    case Field::CPPTYPE_MESSAGE:
      return FromMessage(field->is_repeated() ? reflection.GetRepeatedMessage(message, field, index)
                                              : reflection.GetMessage(message, field));
    case Field::CPPTYPE_ENUM:
      return ShortName(get(&Reflection::GetEnum, &Reflection::GetRepeatedEnum)->name());
    case Field::CPPTYPE_STRING:
      return get(&Reflection::GetString, &Reflection::GetRepeatedString);
    case Field::CPPTYPE_BOOL:
      return get(&Reflection::GetBool, &Reflection::GetRepeatedBool);
    case Field::CPPTYPE_FLOAT:
      return get(&Reflection::GetFloat, &Reflection::GetRepeatedFloat);
    case Field::CPPTYPE_DOUBLE:
      return get(&Reflection::GetDouble, &Reflection::GetRepeatedDouble);
    case Field::CPPTYPE_INT32:
      return get(&Reflection::GetInt32, &Reflection::GetRepeatedInt32);
    case Field::CPPTYPE_INT64:
      return get(&Reflection::GetInt64, &Reflection::GetRepeatedInt64);
    case Field::CPPTYPE_UINT32:
      return get(&Reflection::GetUInt32, &Reflection::GetRepeatedUInt32);
    case Field::CPPTYPE_UINT64:
      return get(&Reflection::GetUInt64, &Reflection::GetRepeatedUInt64);
  }
  return nullptr;
}

Json FromField(const pb::Message& message, const pb::FieldDescriptor* field) {
  if (!field->is_repeated()) return FromValue(message, field, 0);
  Json array = Json::array();
  for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i) {
    array.push_back(FromValue(message, field, i));
  }
  return array;
}

Json FromOutputs(const std::vector<v1::Output>& outputs, const std::vector<WrittenFile>& files) {
  Json array = Json::array();
  for (size_t i = 0; i < files.size(); ++i) {
    const v1::Output& output = outputs[i];
    Json entry = {{"module", output.module()},
                  {"target", output.target()},
                  {"path", files[i].path},
                  {"cache", ShortName(v1::CacheTier_Name(output.cache()))},
                  {"bytes", files[i].bytes}};
    if (output.dump_stage() == v1::STAGE_UNSPECIFIED) {
      entry["kernels"] = FromMessages(output.kernels());
    } else {
      entry["stage"] = v1::Stage_Name(output.dump_stage());
    }
    array.push_back(std::move(entry));
  }
  return array;
}

}  // namespace

Json FromMessage(const pb::Message& message) {
  Json object = Json::object();
  const pb::Descriptor& type = *message.GetDescriptor();
  for (int i = 0; i < type.field_count(); ++i) {
    if (type.field(i)->type() == pb::FieldDescriptor::TYPE_BYTES) continue;
    object[type.field(i)->name()] = FromField(message, type.field(i));
  }
  return object;
}

Json StatusAsJson(const std::string& address, const v1::Info& info) {
  Json status = {{"address", address}};
  status.update(FromMessage(info));
  return status;
}

std::string AsLine(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

std::string JobAsJson(const Job& job) {
  const Compilation& compilation = job.compilation;
  v1::Outcome outcome = compilation.result.outcome();
  if (job.status != kDone && outcome <= v1::OUTCOME_SUCCESS) outcome = v1::OUTCOME_FAILED;
  return AsLine({{"input", job.input},
                 {"ok", job.status == kDone},
                 {"outcome", ShortName(v1::Outcome_Name(outcome))},
                 {"diagnostics", FromMessages(compilation.diagnostics)},
                 {"objects", FromOutputs(compilation.objects, job.object_files)},
                 {"dumps", FromOutputs(compilation.dumps, job.dump_files)},
                 {"rejected", FromMessages(compilation.result.rejected())},
                 {"timings", FromMessages(compilation.result.timings())},
                 {"cache_keys", FromMessages(compilation.result.cache_keys())},
                 {"request_id", compilation.result.request_id()},
                 {"fallback", compilation.fell_back}});
}

}  // namespace kiln::cli
