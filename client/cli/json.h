// What --json prints.
#ifndef KILN_CLIENT_CLI_JSON_H_
#define KILN_CLIENT_CLI_JSON_H_

#include <nlohmann/json.hpp>
#include <string>

#include "client/cli/job.h"

namespace kiln::cli {

using Json = nlohmann::ordered_json;

// Every field, except those of type `bytes`, under its name in the proto. Unlike protobuf's own
// mapping, 64-bit counts are numbers, and CACHE_DISK is "disk".
Json FromMessage(const google::protobuf::Message& message);

template <typename Messages>
Json FromMessages(const Messages& messages) {
  Json array = Json::array();
  for (const auto& message : messages) array.push_back(FromMessage(message));
  return array;
}

Json StatusAsJson(const std::string& address, const v1::Info& info);

// One line, in ASCII only, so that no control character reaches a terminal.
std::string AsLine(const Json& json);

// One line.
std::string JobAsJson(const Job& job);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_JSON_H_
