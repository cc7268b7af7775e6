#include "server/compiler/runtime/session.h"

#include "common/text.h"
#include "server/compiler/runtime/crash_guard.h"

namespace kiln {
namespace {

// This limit applies separately to errors and to warnings.
constexpr size_t kMaxDiagnostics = 100;
constexpr size_t kMaxNotes = 4;
constexpr size_t kMaxMessageBytes = 4096;

v1::Severity SeverityOf(mlir::DiagnosticSeverity severity) {
  if (severity == mlir::DiagnosticSeverity::Error) return v1::ERROR;
  return severity == mlir::DiagnosticSeverity::Warning ? v1::WARNING : v1::NOTE;
}

// LLVM follows "Cannot select" with its selection graph, which tells users nothing.
std::string WithoutDump(const std::string& message) {
  return message.starts_with("Cannot select") ? "the chip has no such instruction" : message;
}

}  // namespace

v1::Emit ObjectFormat(const v1::Options& options) {
  if (options.emit() == v1::EMIT_UNSPECIFIED) return v1::EMIT_BIN;
  if (options.emit() == v1::EMIT_BUNDLE) return v1::EMIT_FATBIN;
  if (options.emit() != v1::EMIT_MLIR) return options.emit();
  const v1::Emit format = options.mlir().object_format();
  return format == v1::EMIT_UNSPECIFIED ? v1::EMIT_FATBIN : format;
}

mlir::FileLineColRange PositionOf(mlir::Location location) {
  return location->findInstanceOf<mlir::FileLineColRange>();
}

mlir::InFlightDiagnostic Emit(v1::Severity severity, mlir::Location location) {
  return severity == v1::WARNING ? mlir::emitWarning(location) : mlir::emitError(location);
}

Session::Session(const Environment& environment)
    : Environment(environment),
      location(mlir::UnknownLoc::get(&context)),
      enclosure_(&job.attachments()),
      handler_(&context, [this](mlir::Diagnostic& diagnostic) { Record(diagnostic); }) {}

v1::Diagnostic Session::Describe(v1::Severity severity, mlir::Location place,
                                 llvm::StringRef message) const {
  v1::Diagnostic diagnostic;
  diagnostic.set_severity(severity);
  diagnostic.set_stage(std::string(StepName(step_)));
  diagnostic.set_message(ToValidUtf8(message.trim(), kMaxMessageBytes));
  diagnostic.set_module(module_name);
  diagnostic.set_target(target_name);
  const mlir::FileLineColRange own = PositionOf(place);
  if (const mlir::FileLineColRange position = own ? own : PositionOf(location)) {
    diagnostic.set_file(ToValidUtf8(position.getFilename().strref(), kMaxMessageBytes));
    diagnostic.set_line(position.getStartLine());
    diagnostic.set_column(position.getStartColumn());
  }
  return diagnostic;
}

void Session::Adopt(const v1::Diagnostic& warning) {
  recorded_.insert(warning.SerializeAsString());
  *result_.add_diagnostics() = warning;
}

void Session::Record(mlir::Diagnostic& diagnostic) {
  const auto convert = [&](const mlir::Diagnostic& from) {
    return Describe(SeverityOf(from.getSeverity()), from.getLocation(), from.str());
  };
  ++emitted_;
  size_t& count = diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error ? errors_ : warnings_;
  if (count > kMaxDiagnostics) return;
  v1::Diagnostic converted = convert(diagnostic);
  if (!recorded_.insert(converted.SerializeAsString()).second) return;
  if (++count > kMaxDiagnostics) {
    converted.set_severity(v1::NOTE);
    converted.set_message("more diagnostics, from this one on, are left out");
  }
  *result_.add_diagnostics() = std::move(converted);
  size_t notes = 0;
  for (const mlir::Diagnostic& note : diagnostic.getNotes()) {
    if (notes++ < kMaxNotes) *result_.add_diagnostics() = convert(note);
  }
}

void Session::StopClock() {
  const auto now = std::chrono::steady_clock::now();
  v1::Timing& timing = *result_.add_timings();
  timing.set_stage(std::string(StepName(step_)));
  timing.set_seconds(std::chrono::duration<double>(now - step_start_).count());
  step_start_ = now;
}

LogicalResult Session::Enter(Step step) {
  if (has_errors()) return failure();
  if (host.Cancelled()) return EmitLimit(location) << "the compile was stopped before it finished";
  if (step == step_) return success();
  if (step_ != Step::kPolicy || !job.policy().hooks().empty()) StopClock();
  step_ = step;
  host.Enter(step);
  return success();
}

mlir::InFlightDiagnostic Session::EmitLimit(mlir::Location location) {
  result_.set_outcome(v1::OUTCOME_LIMIT);
  return mlir::emitError(location);
}

const v1::File* Session::Attachment(llvm::StringRef name, bool identity, mlir::Location location) {
  const v1::File* file = (identity ? FindIdentity : FindContent)(job.attachments(), name);
  if (file != nullptr) return file;
  const std::string valid_name = ToValidUtf8(name);
  if (valid_name != name) {
    mlir::emitError(location) << "the file name '" << name << "' is not UTF-8";
    return nullptr;
  }
  if (llvm::none_of(result_.missing_files(), [&](const v1::MissingFile& missing) {
        return missing.name() == name && missing.identity_only() == identity;
      })) {
    v1::MissingFile& missing = *result_.add_missing_files();
    missing.set_name(valid_name);
    missing.set_identity_only(identity);
  }
  mlir::emitError(location) << "the request lacks " << (identity ? "the identity of " : "") << "'"
                            << name << "'; the server opens no file, so the client must attach it";
  return nullptr;
}

task::Assembled Session::AssembleOnce(const std::string& text,
                                      const std::vector<std::string>& flags,
                                      llvm::function_ref<task::Assembled()> assemble) {
  if (!host.CanRecall()) return assemble();
  task::Assembly assembly;
  assembly.set_text(text);
  assembly.mutable_flags()->Add(flags.begin(), flags.end());
  if (std::optional<task::Assembled> known = host.Recall(assembly)) return std::move(*known);
  const auto count_reports = [&] { return std::pair(emitted_, enclosure_.err.size()); };
  const auto before = count_reports();
  task::Assembled assembled = assemble();
  if (!assembled.object().empty() && count_reports() == before)
    *result_.mutable_assembled() = assembled;
  return assembled;
}

task::TaskResult Session::Run(llvm::function_ref<LogicalResult()> work) {
  bool ok = false;
  const std::optional<Crash> crash = RunGuarded([&] { ok = succeeded(work()); });
  const std::string printed = llvm::StringRef(enclosure_.err).trim().str();
  if (crash) {
    result_.set_tainted(true);
    const std::string printed_suffix = printed.empty() ? "" : "\n" + printed;
    if (crash->kind == Crash::Kind::kOutOfMemory) {
      EmitLimit(location) << "the compile reached the memory limit; raise kilnd's --max-job-memory";
    } else if (crash->kind == Crash::Kind::kFatalError) {
      // LLVM keeps going after an error, so a later fatal error has the same cause and is not
      // reported.
      if (!has_errors()) mlir::emitError(location) << WithoutDump(crash->what) << printed_suffix;
    } else if (!has_errors()) {
      // LLVM often crashes when it keeps going after an error. The crash is reported only if no
      // error came before it.
      result_.set_outcome(v1::OUTCOME_CRASHED);
      mlir::emitError(location) << "the compiler crashed with " << crash->what << " in stage "
                                << StepName(step_).data() << printed_suffix;
    }
  } else if (!printed.empty()) {
    Emit(ok ? v1::WARNING : v1::ERROR, location) << printed;
  }
  if (!ok && !has_errors()) {
    mlir::emitError(location) << "stage " << StepName(step_).data() << " failed without a reason";
  }
  StopClock();
  if (result_.outcome() == v1::OUTCOME_UNSPECIFIED) {
    result_.set_outcome(has_errors() ? v1::OUTCOME_FAILED : v1::OUTCOME_SUCCESS);
  }
  return std::move(result_);
}

}  // namespace kiln
