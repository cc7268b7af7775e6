// A fake compiler that does what its input says. It lets the daemon's tests cause a crash, a hang
// or a huge output on demand, and keeps LLVM out of the sanitizer builds.
//
// Each non-blank line is a module, "NAME VERB [ARGUMENT]", whose object is that line and the
// target. See `Perform` for the verbs. "NAME divide PIECE,PIECE..." makes a piece of each
// "VERB[:ARGUMENT]", and its Join task outputs a list of the pieces' results. "NAME judged VERB"
// also produces a dump, and has its Judge task perform the verb.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <sstream>
#include <string>
#include <thread>

#include "absl/strings/str_split.h"
#include "server/compiler/compiler.h"
#include "server/compiler/locate/location_table.h"

namespace kiln {

class Workspace {};

namespace {

using namespace std::chrono_literals;

void AddDiagnostic(task::TaskResult& result, v1::Severity severity, const std::string& message) {
  v1::Diagnostic& diagnostic = *result.add_diagnostics();
  diagnostic.set_severity(severity);
  diagnostic.set_stage("codegen");
  diagnostic.set_message(message);
  diagnostic.set_file(std::string(kIndexedFile));
  diagnostic.set_line(1);
}

task::TaskResult Success() {
  task::TaskResult result;
  result.set_outcome(v1::OUTCOME_SUCCESS);
  return result;
}

// Tries operations that the sandbox may forbid, and lists those that succeed. `path` is a file that
// the test has created.
std::string Abilities(const std::string& path) {
  std::string can = "can:";
  struct stat status{};
  if (open(path.c_str(), O_RDONLY) >= 0) can += " read";
  if (open(path.c_str(), O_WRONLY) >= 0) can += " write";
  if (stat(path.c_str(), &status) == 0) can += " stat";
  if (socket(AF_INET, SOCK_STREAM, 0) >= 0) can += " socket";
  if (kill(getpid(), 0) == 0) can += " kill";
  if (environ[0] != nullptr) can += " environment";
  const long child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
  if (child == 0) syscall(SYS_exit_group, 0);
  if (child > 0) can += " fork";
  std::thread([&can] { can += " thread"; }).join();
  return can;
}

void Perform(const std::string& verb, const std::string& argument, const task::Task& task,
             Host& host, task::TaskResult& result, std::string& object) {
  const int number = static_cast<int>(std::strtol(argument.c_str(), nullptr, 10));
  if (verb == "warn") AddDiagnostic(result, v1::WARNING, argument);
  if (verb == "flood") {
    for (int i = 0; i < number; ++i) AddDiagnostic(result, v1::WARNING, "one of many");
  }
  // "lie" reports an error and claims success.
  if (verb == "fail" || verb == "lie" || verb == "flood")
    AddDiagnostic(result, v1::ERROR, argument);
  if (verb == "fail" || verb == "flood") result.set_outcome(v1::OUTCOME_FAILED);
  if (verb == "reject") {
    AddDiagnostic(result, v1::ERROR, "over budget");
    result.set_outcome(v1::OUTCOME_FAILED);
    for (int i = 0; i < number; ++i) {
      v1::KernelReport& kernel = *result.add_rejected_kernels();
      kernel.set_name("kernel" + std::to_string(i));
      kernel.set_registers(200 + i);
    }
  }
  if (verb == "taint") result.set_tainted(true);
  if (verb == "big") object.append(number, 'x');
  if (verb == "library") object = task.job().libraries(0).content().substr(0, 8);
  if (verb == "job") object = task.job().ShortDebugString();
  // Waits until a file exists. This works only without the sandbox, which hides all files.
  while (verb == "await" && access(argument.c_str(), F_OK) != 0) std::this_thread::sleep_for(1ms);
  if (verb == "abilities") object = Abilities(argument);
  if (verb == "sleep") std::this_thread::sleep_for(number * 1ms);
  while (verb == "hang") std::this_thread::sleep_for(1s);
  while (verb == "wait" && !host.Cancelled()) std::this_thread::sleep_for(1ms);
  if (verb == "wait") result.set_outcome(v1::OUTCOME_LIMIT);
  if (verb == "crash") {
    std::fprintf(stderr, "%s\nLLVM ERROR: \xff %s\n", std::string(200000, '.').c_str(),
                 argument.c_str());
    std::abort();
  }
  if (verb == "leak") {
    static auto* const kLeaked = new std::list<std::string>;
    for (int i = 0; i < number; ++i) kLeaked->emplace_back(size_t{1} << 20, 'x');
  }
}

// Enters `step`, and returns a successful result that reports one second spent in it.
task::TaskResult Begin(Step step, Host& host) {
  host.Enter(step);
  task::TaskResult result = Success();
  v1::Timing& timing = *result.add_timings();
  timing.set_stage(std::string(StepName(step)));
  timing.set_seconds(1);
  return result;
}

task::TaskResult CompilePiece(const task::Task& task, Host& host) {
  task::TaskResult result = Begin(Step::kAssemble, host);
  std::string object = task.piece().bitcode();
  const std::pair<std::string, std::string> words = absl::StrSplit(object, ':');
  Perform(words.first, words.second, task, host, result, object);
  if (result.outcome() == v1::OUTCOME_SUCCESS) result.add_outputs()->set_data(object);
  return result;
}

task::TaskResult JoinPieces(const task::Task& task, Host& host) {
  const task::Join& join = task.join();
  task::TaskResult result = Begin(Step::kPackage, host);
  *result.mutable_diagnostics() = join.divided().diagnostics();
  // The daemon should have removed these two fields. If it has not, the timings are wrong or the
  // unit fails, which the tests notice.
  result.mutable_timings()->MergeFrom(join.divided().timings());
  *result.mutable_pieces() = join.divided().pieces();
  std::string object = join.divided().declared_kernels(0).name();
  for (const task::TaskResult& piece : join.pieces()) {
    object += " " + (piece.outputs().empty() ? v1::Outcome_Name(piece.outcome())
                                             : piece.outputs(0).data());
  }
  for (const v1::File& library : task.job().libraries()) object += " with " + library.content();
  if (join.unit().module() == "again") result.add_pieces();
  v1::Output& output = *result.add_outputs();
  output.set_module(join.unit().module());
  output.set_extension("o");
  output.set_data(object);
  return result;
}

task::TaskResult CompileUnit(const task::Unit& unit, const task::Task& task, Host& host) {
  task::TaskResult result = Begin(Step::kCodegen, host);
  std::string name;
  std::string verb;
  std::string argument;
  std::istringstream(unit.mlir_bytecode()) >> name >> verb >> argument;
  std::string object = unit.mlir_bytecode() + " for " + unit.target();
  Perform(verb, argument, task, host, result, object);
  for (const int stage : task.job().client_hooks()) {
    v1::HookCall call;
    call.set_stage(static_cast<v1::Stage>(stage));
    call.set_module(name);
    call.set_data(object);
    const v1::HookReply reply = host.CallClient(call);
    if (reply.has_replace()) object = reply.replace();
    if (!reply.has_reject()) continue;
    AddDiagnostic(result, v1::ERROR, reply.reject());
    result.set_outcome(v1::OUTCOME_FAILED);
  }
  if (result.outcome() != v1::OUTCOME_SUCCESS) return result;
  if (verb == "judged") {
    result.add_unjudged_kernels()->set_name(argument);
    v1::Output& dump = *result.add_outputs();
    dump.set_extension("ll");
    dump.set_dump_stage(v1::OPTIMIZED);
  }
  if (verb == "divide") {
    for (const absl::string_view text : absl::StrSplit(argument, ',')) {
      task::Piece& piece = *result.add_pieces();
      piece.set_target_attribute(unit.target());
      piece.set_bitcode(std::string(text));
    }
    AddDiagnostic(result, v1::WARNING, "divided");
    result.add_declared_kernels()->set_name("joined");
    return result;
  }
  v1::Output& output = *result.add_outputs();
  output.set_module(name);
  output.set_target(unit.target());
  output.set_extension("o");
  output.set_data(object);
  return result;
}

task::TaskResult SplitInput(const task::Task& task, Host& host) {
  task::TaskResult result = Success();
  task::Plan& plan = *result.mutable_plan();
  std::istringstream lines(task.split().input().content());
  uint32_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    if (line.empty()) continue;
    for (const std::string& target : task.split().targets()) {
      task::Unit& unit = *plan.add_units();
      unit.set_module(line.substr(0, line.find(' ')));
      unit.set_target(target);
      unit.set_mlir_bytecode(line);
      task::Locations& locations = *plan.add_locations();
      locations.add_files(task.split().input().name());
      for (const uint32_t value : {0U, number, 1U}) locations.add_entries(value);
    }
  }
  if (plan.units_size() == 1 && host.ClaimOnlyUnit(plan.units(0))) {
    *result.mutable_only_unit() = CompileUnit(plan.units(0), task, host);
  }
  return result;
}

}  // namespace

Compiler::Compiler(const task::DeviceLibraries& libraries) {
  for (const v1::File& file : libraries.files()) {
    if (file.content() == "fatal") std::abort();
  }
}

Compiler::~Compiler() = default;

void Compiler::Prepare() {}

task::TaskResult Compiler::Run(const task::Task& task, Host& host) {
  if (task.has_split()) return SplitInput(task, host);
  if (task.has_unit()) return CompileUnit(task.unit(), task, host);
  if (task.has_piece()) return CompilePiece(task, host);
  if (task.has_join()) return JoinPieces(task, host);
  task::TaskResult result = Success();
  if (std::string unused; task.has_judge()) {
    Perform(task.judge().kernels(0).name(), "", task, host, result, unused);
  }
  if (task.has_package()) {
    v1::Output& output = *result.add_outputs();
    output.set_extension("mlir");
    for (const std::string& object : task.package().objects()) {
      output.mutable_data()->append(object).append("\n");
    }
  }
  return result;
}

}  // namespace kiln
