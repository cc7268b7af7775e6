#include "client/cli/json.h"

#include <nlohmann/json.hpp>

#include "client/cli/tables.h"

namespace kiln::cli {
namespace {

namespace pb = google::protobuf;
using Json = nlohmann::ordered_json;

Json FromMessage(const pb::Message& message);

template <typename Messages>
Json FromMessages(const Messages& messages) {
  Json array = Json::array();
  for (const pb::Message& message : messages) array.push_back(FromMessage(message));
  return array;
}

// Covers the types of the fields in the API's responses.
Json FromField(const pb::Message& message, const pb::FieldDescriptor* field) {
  const pb::Reflection& get = *message.GetReflection();
  Json array = Json::array();
  switch (field->cpp_type()) {
    case pb::FieldDescriptor::CPPTYPE_MESSAGE:
      if (!field->is_repeated()) return FromMessage(get.GetMessage(message, field));
      for (int i = 0; i < get.FieldSize(message, field); ++i) {
        array.push_back(FromMessage(get.GetRepeatedMessage(message, field, i)));
      }
      return array;
    case pb::FieldDescriptor::CPPTYPE_STRING:
      if (!field->is_repeated()) return get.GetString(message, field);
      for (int i = 0; i < get.FieldSize(message, field); ++i) {
        array.push_back(get.GetRepeatedString(message, field, i));
      }
      return array;
    case pb::FieldDescriptor::CPPTYPE_ENUM:
      return ShortName(get.GetEnum(message, field)->name());
    case pb::FieldDescriptor::CPPTYPE_BOOL:
      return get.GetBool(message, field);
    case pb::FieldDescriptor::CPPTYPE_DOUBLE:
      return get.GetDouble(message, field);
    case pb::FieldDescriptor::CPPTYPE_UINT32:
      return get.GetUInt32(message, field);
    case pb::FieldDescriptor::CPPTYPE_UINT64:
      return get.GetUInt64(message, field);
    default:
      return nullptr;
  }
}

Json FromMessage(const pb::Message& message) {
  Json object = Json::object();
  const pb::Descriptor& type = *message.GetDescriptor();
  for (int i = 0; i < type.field_count(); ++i) {
    object[type.field(i)->name()] = FromField(message, type.field(i));
  }
  return object;
}

Json FromOutputs(const std::vector<v1::Output>& outputs, const std::vector<std::string>& paths) {
  Json array = Json::array();
  for (size_t i = 0; i < paths.size(); ++i) {
    const v1::Output& output = outputs[i];
    Json entry = {{"module", output.module()},
                  {"target", output.target()},
                  {"path", paths[i]},
                  {"cache", ShortName(v1::CacheTier_Name(output.cache()))},
                  {"bytes", output.data().size()}};
    if (output.dump_stage() == v1::STAGE_UNSPECIFIED) {
      entry["kernels"] = FromMessages(output.kernels());
    } else {
      entry["stage"] = v1::Stage_Name(output.dump_stage());
    }
    array.push_back(std::move(entry));
  }
  return array;
}

// ASCII only, so that no control character reaches a terminal.
std::string Line(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

}  // namespace

std::string JobAsJson(const Job& job) {
  const Compilation& compilation = job.compilation;
  v1::Outcome outcome = compilation.result.outcome();
  if (job.status != kDone && outcome <= v1::OUTCOME_SUCCESS) outcome = v1::OUTCOME_FAILED;
  return Line({{"input", job.input},
               {"ok", job.status == kDone},
               {"outcome", ShortName(v1::Outcome_Name(outcome))},
               {"diagnostics", FromMessages(compilation.diagnostics)},
               {"objects", FromOutputs(compilation.objects, job.object_paths)},
               {"dumps", FromOutputs(compilation.dumps, job.dump_paths)},
               {"rejected", FromMessages(compilation.result.rejected())},
               {"timings", FromMessages(compilation.result.timings())},
               {"request_id", compilation.result.request_id()},
               {"fallback", compilation.fell_back}});
}

std::string MessageAsJson(const pb::Message& message) { return Line(FromMessage(message)); }

}  // namespace kiln::cli
