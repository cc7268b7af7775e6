#include "client/cli/worker.h"

#include <unistd.h>

#include <future>
#include <list>
#include <mutex>

#include "client/cli/run.h"
#include "client/cli/worker_channel.h"

namespace kiln::cli {
namespace {

struct Running {
  int id;
  std::stop_source stop;
  std::future<void> answered;
};

WorkResponse Perform(const WorkRequest& request, std::vector<std::string> arguments,
                     ClientPool& clients, const std::stop_token& stop) {
  arguments.insert(arguments.end(), request.arguments().begin(), request.arguments().end());
  Console console(Console::kCapture);
  const ExitStatus status = Run(arguments, {console, clients, request.sandbox_dir(), stop});
  WorkResponse response;
  response.set_request_id(request.request_id());
  if (status != kDone && stop.stop_requested()) {
    response.set_was_cancelled(true);
  } else {
    response.set_exit_code(status);
    response.set_output(console.captured());
  }
  return response;
}

}  // namespace

absl::Status ServeBazel(const std::vector<std::string>& startup_arguments, ClientPool& clients) {
  WorkerChannel channel(STDIN_FILENO, STDOUT_FILENO);
  std::mutex write_mutex;
  std::list<Running> running;
  while (true) {
    absl::StatusOr<WorkRequest> request = channel.Read();
    if (!request.ok()) {
      return absl::IsOutOfRange(request.status()) ? absl::OkStatus() : request.status();
    }
    const int id = request->request_id();
    if (request->cancel()) {
      // A cancellation gets no response. The original request sends exactly one, whether or not it
      // is cancelled in time.
      for (Running& each : running) {
        if (each.id == id) each.stop.request_stop();
      }
      continue;
    }
    running.remove_if([&](const Running& each) {
      // Requests that are not multiplexed are answered in order.
      if (id == 0 && each.id == 0) each.answered.wait();
      return each.answered.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    const std::stop_source stop;
    const auto answer = [&, work = *std::move(request), token = stop.get_token()] {
      const WorkResponse response = Perform(work, startup_arguments, clients, token);
      const std::lock_guard lock(write_mutex);
      channel.Write(response);
    };
    running.push_back({id, stop, std::async(std::launch::async, answer)});
  }
}

}  // namespace kiln::cli
