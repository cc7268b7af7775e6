// Times calls on open channels, for the benchmark. Prints each call's seconds, one to a line.
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/client_unary_call.h>

#include <CLI/CLI.hpp>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <latch>
#include <thread>
#include <vector>

#include "client/client.h"
#include "common/files.h"
#include "kiln/v1/kiln.grpc.pb.h"

namespace kiln {
namespace {

using Call = std::function<bool(size_t)>;

// A health check: the least that the server can be asked.
Call EmptyCall(const std::string& server) {
  return [channel = grpc::CreateChannel(server, grpc::InsecureChannelCredentials())](size_t) {
    grpc::ClientContext context;
    v1::GetInfoRequest nothing;
    const grpc::internal::RpcMethod method("/grpc.health.v1.Health/Check",
                                           grpc::internal::RpcMethod::NORMAL_RPC);
    return grpc::internal::BlockingUnaryCall(channel.get(), method, &context, nothing, &nothing)
        .ok();
  };
}

Call CompileCall(const std::string& server, const std::vector<v1::CompileRequest>& requests) {
  ClientOptions options = ClientOptions::FromEnvironment();
  options.server = server;
  return [client = std::shared_ptr(Client::Create(options).value()), &requests](size_t number) {
    const auto compilation = client->Compile(requests[number % requests.size()]);
    return compilation.ok() && compilation->ok();
  };
}

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) {
  std::string server;
  std::vector<std::string> files;
  size_t clients = 1;
  size_t calls = 1;
  bool no_cache = false;
  CLI::App app;
  app.add_option("server", server)->required();
  app.add_option("files", files, "Inputs, taken in turn. With none, the calls are empty");
  app.add_option("--clients", clients, "Each has a thread and a connection");
  app.add_option("--calls", calls, "For all clients together");
  app.add_flag("--no-cache", no_cache);
  CLI11_PARSE(app, argc, argv);

  std::vector<kiln::v1::CompileRequest> requests(files.size());
  for (size_t i = 0; i < files.size(); ++i) {
    requests[i].mutable_input()->set_name(files[i]);
    requests[i].mutable_input()->set_content(kiln::ReadFile(files[i]).value());
    requests[i].set_no_cache(no_cache);
  }
  std::vector<double> seconds(calls);
  std::atomic<size_t> next = 0;
  std::atomic<bool> ok = true;
  std::latch connected(static_cast<ptrdiff_t>(clients));
  std::vector<std::jthread> threads;
  threads.reserve(clients);
  while (threads.size() < clients) {
    threads.emplace_back([&] {
      const kiln::Call call =
          files.empty() ? kiln::EmptyCall(server) : kiln::CompileCall(server, requests);
      if (!call(0)) ok = false;
      connected.arrive_and_wait();
      for (size_t number = next++; number < calls; number = next++) {
        const auto start = std::chrono::steady_clock::now();
        if (!call(number)) ok = false;
        seconds[number] =
            std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      }
    });
  }
  threads.clear();
  for (const double each : seconds) std::printf("%.9f\n", each);
  return ok ? 0 : 1;
}
