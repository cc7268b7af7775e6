#include "client/cli/python_bridge.h"

#include <google/protobuf/util/json_util.h>
#include <poll.h>
#include <unistd.h>

#include <iostream>
#include <mutex>
#include <thread>

#include "client/cli/json.h"
#include "client/cli/weights/held_weights.h"
#include "client/hex.h"
#include "client/request_files.h"
#include "common/descriptor.h"
#include "common/policy.h"

namespace kiln::cli {
namespace {

struct Message {
  Json head;
  std::vector<std::string> data;
};

// A bridge that has lost Python has nothing to save and nobody to tell.
void ExitUnless(bool connected) {
  if (!connected) _exit(0);
}

Message Receive() {
  std::string line;
  ExitUnless(std::getline(std::cin, line).good());
  Message message{.head = Json::parse(line)};
  for (const size_t size : message.head.at("sizes")) {
    std::string& bytes = message.data.emplace_back(size, '\0');
    ExitUnless(std::cin.read(bytes.data(), static_cast<std::streamsize>(size)).good());
  }
  return message;
}

void Send(Message message) {
  Json& sizes = message.head["sizes"] = Json::array();
  for (const std::string& bytes : message.data) sizes.push_back(bytes.size());
  ExitUnless(WriteAll(STDOUT_FILENO, AsLine(message.head)));
  for (const std::string& bytes : message.data) ExitUnless(WriteAll(STDOUT_FILENO, bytes));
}

// A path need not be UTF-8, so Python sends its bytes in hexadecimal.
std::string PathOf(const Json& digits) { return HexToBytes(digits.get<std::string>()); }

ClientOptions OptionsOf(const Json& client) {
  ClientOptions options = ClientOptions::FromEnvironment();
  for (const auto& [name, field] : {std::pair("server", &options.server),
                                    {"tls_ca", &options.tls_ca},
                                    {"tls_cert", &options.tls_cert},
                                    {"tls_key", &options.tls_key},
                                    {"token_file", &options.token_file}}) {
    if (client.contains(name)) *field = PathOf(client[name]);
  }
  if (client.contains("retry_for")) options.retry_seconds = client["retry_for"].get<double>();
  options.fallback_local = client.value("fallback_local", false);
  return options;
}

// All of the request but the input's content.
absl::StatusOr<v1::CompileRequest> RequestOf(const Message& call) {
  v1::CompileRequest request;
  const auto parsed =
      google::protobuf::util::JsonStringToMessage(call.head.at("request").dump(), &request);
  if (!parsed.ok()) return absl::InvalidArgumentError("bad option: " + parsed.message().ToString());
  // The hooks that make dumps come last, so that those of a policy keep their numbers.
  const v1::Policy dumps = request.policy();
  request.clear_policy();
  absl::Status status;
  for (const Json& path : call.head.at("libraries")) {
    status.Update(AddLibraryFile(PathOf(path), "", request));
  }
  size_t next_text = 1;
  for (const Json& path : call.head.at("policies")) {
    if (!path.is_null()) {
      status.Update(AddPolicyFile(PathOf(path), request));
      continue;
    }
    const absl::StatusOr<v1::Policy> policy = ParsePolicy(call.data.at(next_text++), "policy");
    if (policy.ok()) request.mutable_policy()->MergeFrom(*policy);
    status.Update(policy.status());
  }
  if (!status.ok()) return absl::InvalidArgumentError(status.message());
  if (!dumps.hooks().empty()) request.mutable_policy()->MergeFrom(dumps);
  return request;
}

v1::HookReply CallPython(const v1::HookCall& call, const std::stop_token& stop) {
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  v1::HookReply reply;
  if (stop.stop_requested()) return reply;
  Send({{{"hook", FromMessage(call)}}, {call.data()}});
  Message answer = Receive();
  if (answer.head.contains("reject")) {
    reply.set_reject(answer.head["reject"].get<std::string>());
  } else if (!answer.data.empty()) {
    reply.set_replace(std::move(answer.data.front()));
  }
  return reply;
}

absl::StatusOr<Message> Compile(Client& client, Message& call) {
  absl::StatusOr<v1::CompileRequest> request = RequestOf(call);
  if (!request.ok()) return request.status();
  const CallOptions options{.directory = PathOf(call.head.at("directory")), .hook = CallPython};
  const Source source(std::move(call.data.at(0)));
  HeldWeights weights;
  absl::StatusOr<Compilation> compilation =
      weights.Compile(source, *request, [&](std::string content) {
        v1::CompileRequest whole = *request;
        whole.mutable_input()->set_content(std::move(content));
        return client.Compile(std::move(whole), options);
      });
  if (!compilation.ok()) return compilation.status();
  Json result = FromMessage(compilation->result);
  result["diagnostics"] = FromMessages(compilation->diagnostics);
  result["objects"] = FromMessages(compilation->objects);
  result["dumps"] = FromMessages(compilation->dumps);
  result["fallback"] = compilation->fell_back;
  Message answer{.head = {{"result", std::move(result)}}};
  for (auto* outputs : {&compilation->objects, &compilation->dumps}) {
    for (const v1::Output& output : *outputs) {
      answer.data.push_back(Joined(weights.Restore(output.data())));
    }
  }
  return answer;
}

absl::StatusOr<Message> Answer(Message call, ClientPool& clients) {
  const absl::StatusOr<Client*> client = clients.Get(OptionsOf(call.head.at("client")));
  if (!client.ok()) return client.status();
  if (call.head.at("method") == "compile") return Compile(**client, call);
  const absl::StatusOr<v1::Info> info = (*client)->GetInfo();
  if (!info.ok()) return info.status();
  return Message{.head = {{"result", StatusAsJson((*client)->address(), *info)}}};
}

}  // namespace

void ServePython(ClientPool& clients) {
  std::ios::sync_with_stdio(false);
  std::thread([] {
    // With no event asked for, this waits for the other end to close.
    pollfd input{.fd = STDIN_FILENO};
    TEMP_FAILURE_RETRY(poll(&input, 1, -1));
    _exit(0);
  }).detach();
  while (true) {
    absl::StatusOr<Message> answer = Answer(Receive(), clients);
    const absl::Status& status = answer.status();
    Send(answer.ok() ? *std::move(answer)
                     : Message{.head = {{"error", std::string(status.message())},
                                        {"code", absl::StatusCodeToString(status.code())}}});
  }
}

}  // namespace kiln::cli
