#include "client/cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "client/cli/flags.h"
#include "client/cli/opt_passes.h"
#include "common/allowed_passes.h"

namespace kiln::cli {
namespace {

const Subcommand* FindSubcommand(const std::string& name) {
  const auto found = std::ranges::find(Subcommands(), name, &Subcommand::name);
  return found == Subcommands().end() ? nullptr : &*found;
}

std::string Overview() {
  std::string text = "Compiles GPU code on a Kiln server.\nUsage: kiln COMMAND [OPTIONS]\n\n";
  for (const Subcommand& subcommand : Subcommands()) {
    absl::StrAppendFormat(&text, "  %-12s %s\n", subcommand.name, subcommand.summary);
  }
  return text +
         "\n  kiln COMMAND --help        A command's options\n"
         "  kiln --version             The versions of Kiln and its toolchain\n"
         "  kiln @FILE                 Read arguments from FILE, one to a line\n"
         "  kiln --persistent_worker   Serve Bazel's worker protocol\n\n"
         "Without --server or KILN_SERVER, a private daemon is started on demand.\n";
}

// Check the app's own flags first, which usually avoids compiling the regular expression of allowed
// passes.
bool IsPassFlag(const CLI::App& app, const std::string& name) {
  return name.size() > 1 && app.get_option_no_throw("--" + name) == nullptr &&
         RE2::FullMatch(name, AllowedMlirPasses());
}

// Rewrites mlir-opt's spellings into ones that CLI11 can parse. mlir-opt accepts any flag with one
// dash or two, and a pass with or without options.
void RespellUpstreamFlags(const CLI::App& app, std::vector<std::string>& arguments) {
  for (size_t i = 0; i < arguments.size() && arguments[i] != "--"; ++i) {
    std::string& word = arguments[i];
    if (word.starts_with("-o=")) word.replace(0, 2, "--output");
    const std::string name = word.substr(0, word.find('='));
    if (name.size() > 2 && app.get_option_no_throw("-" + name) != nullptr) word.insert(0, "-");
    for (const std::string pass : {kToBinaryPass, kNvvmPipeline}) {
      if (word == "--" + pass || word == "--" + pass + "=") word = "--" + pass + "= ";
    }
    if (word == "--split-input-file") word += std::string("=") + kDefaultSplitMarker;
    if (const size_t start = word.starts_with("--") ? 2 : 1;
        word.starts_with('-') && IsPassFlag(app, word.substr(start, word.find('=') - start))) {
      word.replace(0, start, "--pass=");
    }
    const CLI::Option* flag = word.starts_with('-') ? app.get_option_no_throw(word) : nullptr;
    if (flag != nullptr && flag->get_items_expected_min() > 0) ++i;
  }
}

void DeduceForm(const std::string& output, v1::Options& options) {
  const std::map<std::string, v1::Emit> forms = {
      {".fatbin", v1::EMIT_FATBIN}, {".ptx", v1::EMIT_ISA},    {".s", v1::EMIT_ISA},
      {".isa", v1::EMIT_ISA},       {".amdgcn", v1::EMIT_ISA}, {".ll", v1::EMIT_LLVM},
      {".bc", v1::EMIT_BITCODE},    {".mlir", v1::EMIT_MLIR},  {".mlirbc", v1::EMIT_MLIR},
      {".hipfb", v1::EMIT_BUNDLE}};
  const std::string extension =
      absl::AsciiStrToLower(std::filesystem::path(output).extension().string());
  if (options.emit() == v1::EMIT_UNSPECIFIED) {
    options.set_emit(forms.contains(extension) ? forms.at(extension) : v1::EMIT_BIN);
  }
  if (options.emit() == v1::EMIT_MLIR && extension == ".mlirbc") {
    options.mutable_mlir()->set_bytecode(true);
  }
}

// Returns a description of a conflict between the flags, or null if there is none.
const char* FindConflict(const Invocation& call) {
  const v1::Options& options = call.request.options();
  if (options.has_mlir() && options.emit() != v1::EMIT_MLIR) {
    return "--object-format, --section, --emit-bytecode and --mlir-print-* need --emit mlir";
  }
  if (!call.split.input_marker.empty() && options.mlir().bytecode()) {
    return "--split-input-file writes text, so it cannot go with --emit-bytecode";
  }
  if (call.json && call.output == kStandardStream) {
    return "--json and the output cannot share standard output; name a file with -o";
  }
  if (std::ranges::count(call.inputs, kStandardStream) > 1) {
    return "standard input can be read only once";
  }
  if (call.depfile.empty() && !call.depfile_target.empty()) {
    return "--depfile-target needs --depfile";
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<Invocation> ParseCommandLine(std::vector<std::string> arguments) {
  if (arguments.empty()) return absl::InvalidArgumentError("a command is needed\n\n" + Overview());
  const std::string name = arguments.front();
  arguments.erase(arguments.begin());
  if (name == "--help" || name == "-h" || name == "help") return Invocation{.help = Overview()};
  if (name == "--version") return Invocation{.command = Command::kVersion};
  const Subcommand* subcommand = FindSubcommand(name);
  if (subcommand == nullptr) {
    return absl::InvalidArgumentError("'" + name + "' is not a command; one comes first\n\n" +
                                      Overview());
  }

  Invocation call{.command = subcommand->command, .client = ClientOptions::FromEnvironment()};
  CLI::App app(subcommand->summary, "kiln " + name);
  subcommand->add_flags(app, call);
  if (name == "opt") RespellUpstreamFlags(app, arguments);
  std::ranges::reverse(arguments);
  const std::string advice = "; see 'kiln " + name + " --help'";
  try {
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return Invocation{.help = app.help()};
  } catch (const CLI::Error& error) {
    return absl::InvalidArgumentError(error.what() + advice);
  }
  if (const absl::Status status = name == "opt" ? ApplyPasses(call) : absl::OkStatus();
      !status.ok()) {
    return absl::InvalidArgumentError(std::string(status.message()) + advice);
  }
  if (call.command == Command::kCompile) {
    DeduceForm(call.output, *call.request.mutable_options());
    if (const char* conflict = FindConflict(call)) return absl::InvalidArgumentError(conflict);
  }
  return call;
}

std::vector<std::string> Completions(const std::string& subcommand, const std::string& previous,
                                     const std::string& word) {
  std::vector<std::string> words;
  if (subcommand.empty()) {
    words = {"--help", "--version"};
    for (const Subcommand& each : Subcommands()) words.emplace_back(each.name);
  } else if (const Subcommand* found = FindSubcommand(subcommand)) {
    Invocation unused;
    CLI::App app;
    found->add_flags(app, unused);
    const CLI::Option* flag =
        previous.starts_with('-') ? app.get_option_no_throw(previous) : nullptr;
    if (flag != nullptr && flag->get_items_expected_min() > 0) {
      words = absl::StrSplit(flag->get_type_name(), '|');
      if (words.size() == 1) words.clear();
    } else if (word.starts_with('-')) {
      for (const CLI::Option* option : app.get_options()) words.push_back(option->get_name());
    }
  }
  std::erase_if(words, [&](const std::string& each) { return !each.starts_with(word); });
  return words;
}

}  // namespace kiln::cli
