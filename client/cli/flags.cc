// CLI11 reports a bad value by an exception, which ParseCommandLine turns into a status.
#include "client/cli/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "client/cli/opt_passes.h"
#include "common/text.h"

namespace kiln::cli {
namespace {

using Setter = std::function<void(const std::string&)>;
template <typename T>
using Choices = std::vector<std::pair<const char*, T>>;

// Adds a flag that takes one value. If the flag is repeated, `set` is called for each value in
// order.
CLI::Option* Value(CLI::App& app, const char* name, const std::string& type, const char* help,
                   Setter set) {
  const auto each = [set = std::move(set)](const CLI::results_t& values) {
    std::ranges::for_each(values, set);
    return true;
  };
  return app.add_option(name, each, help)
      ->type_name(type)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

Setter StoreIn(std::string& field) {
  return [&field](const std::string& value) { field = value; };
}

Setter AppendTo(std::vector<std::string>& list) {
  return [&list](const std::string& value) { list.push_back(value); };
}

void Flag(CLI::App& app, const char* name, const char* help, std::function<void()> set) {
  app.add_flag_callback(name, std::move(set), help);
}

template <typename T>
std::string Names(const Choices<T>& choices) {
  return absl::StrJoin(choices, "|", [](std::string* out, const auto& c) { *out += c.first; });
}

template <typename T>
T Choose(const char* flag, const Choices<T>& choices, const std::string& word) {
  for (const auto& [name, value] : choices) {
    if (absl::EqualsIgnoreCase(name, word)) return value;
  }
  throw CLI::ValidationError(flag, "'" + word + "' is not one of " + Names(choices));
}

template <typename T, typename Set>
void Choice(CLI::App& app, const char* name, const Choices<T>& choices, const char* help, Set set) {
  Value(app, name, Names(choices), help,
        [=](const std::string& word) { set(Choose(name, choices, word)); });
}

double Seconds(const char* flag, const std::string& word) {
  double seconds = 0;
  if (absl::SimpleAtod(word, &seconds) && std::isfinite(seconds) && seconds >= 0) return seconds;
  throw CLI::ValidationError(flag, "'" + word + "' is not a number of seconds");
}

Choices<v1::Stage> Stages() {
  return {{"mlir", v1::MLIR},           {"initial", v1::INITIAL}, {"linked", v1::LINKED},
          {"optimized", v1::OPTIMIZED}, {"isa", v1::ISA},         {"object", v1::OBJECT}};
}

void AddServerFlags(CLI::App& app, Invocation& call) {
  ClientOptions& client = call.client;
  app.option_defaults()->group("Server");
  Value(app, "--server", "ADDRESS", "unix:PATH, HOST:PORT or tls://HOST:PORT [KILN_SERVER]",
        StoreIn(client.server));
  Value(app, "--tls-ca", "FILE", "Authorities to trust [KILN_TLS_CA]", StoreIn(client.tls_ca));
  Value(app, "--tls-cert", "FILE", "Client certificate [KILN_TLS_CERT]", StoreIn(client.tls_cert));
  Value(app, "--tls-key", "FILE", "Its private key [KILN_TLS_KEY]", StoreIn(client.tls_key));
  Value(app, "--token-file", "FILE", "Bearer token [KILN_TOKEN_FILE]", StoreIn(client.token_file));
  Value(app, "--retry-for", "SECONDS", "How long to try again when a connection fails",
        [&](const std::string& word) { client.retry_seconds = Seconds("--retry-for", word); });
}

void AddQueryFlags(CLI::App& app, Invocation& call) {
  Flag(app, "--json", "Print JSON", [&] { call.json = true; });
  AddServerFlags(app, call);
}

void AddCodeFlags(CLI::App& app, Invocation& call) {
  v1::Options& options = *call.request.mutable_options();
  app.option_defaults()->group("Code");
  Value(app, "-t,--target", "CHIP", "Compile for this chip, such as sm_90 or gfx942; repeatable",
        [&](const std::string& chip) { call.request.add_targets(ToValidUtf8(chip)); })
      ->delimiter(',');
  Choice<int>(app, "-O", {{"0", 0}, {"1", 1}, {"2", 2}, {"3", 3}},
              "Optimization level; by default the target's, or 2",
              [&](int level) { options.set_opt_level(level); });
  Value(app, "--link", "FILE", "Link this LLVM bitcode or IR; repeatable",
        AppendTo(call.libraries));
  Flag(app, "--line-info", "Add line tables", [&] { options.set_line_info(true); });
  Flag(app, "--fast-math", "Allow inexact floating point", [&] { options.set_fast_math(true); });
  Flag(app, "--fp-contract", "Allow fused multiply-adds, as nvcc and Triton do",
       [&] { options.set_fp_contract(true); });
  Flag(app, "--ftz", "Flush f32 denormals to zero", [&] { options.set_flush_to_zero(true); });
  Flag(app, "--unordered-atomics",
       "On NVIDIA chips, drop the ordering of atomics, as mlir-opt does",
       [&] { options.set_unordered_atomics(true); });
  Value(app, "--ptx-version", "X.Y", "Write PTX of this version, for an older driver",
        [&](const std::string& version) { options.set_ptx_version(ToValidUtf8(version)); });
  Choice<int>(app, "--code-object-version", {{"4", 4}, {"5", 5}, {"6", 6}},
              "Write AMD objects of this version, for an older ROCm",
              [&](int version) { options.set_code_object_version(version); });
  Flag(app, "--bare-pointers", "Pass each memref as one pointer",
       [&] { options.set_bare_pointers(true); });
  Choice<int>(app, "--index-bits", {{"32", 32}, {"64", 64}}, "The width of index in kernels",
              [&](int bits) { options.set_index_bits(bits); });
  Choice<v1::PrintfRuntime>(
      app, "--printf-runtime", {{"hip", v1::PRINTF_HIP}, {"opencl", v1::PRINTF_OPENCL}},
      "What gpu.printf calls on AMD chips",
      [&](v1::PrintfRuntime runtime) { options.set_printf_runtime(runtime); });
  Value(app, "--pass-pipeline", "PASSES", "Run these MLIR passes first",
        [&](const std::string& passes) { options.set_pass_pipeline(ToValidUtf8(passes)); });
  Value(app, "--assembler-flag", "FLAG", "Pass this to NVIDIA's assembler; repeatable",
        [&](const std::string& flag) { options.add_assembler_flags(ToValidUtf8(flag)); });
  Flag(app, "--allow-unregistered-dialect", "Accept host code of unknown dialects, in generic form",
       [&] { options.set_allow_unregistered_dialects(true); });
}

void AddCheckFlags(CLI::App& app, Invocation& call) {
  app.option_defaults()->group("Checks and reports");
  Value(app, "--policy", "FILE", "Apply this policy; repeatable", AppendTo(call.policies));
  Value(app, "--hook", "STAGE=COMMAND", "Pipe a stage's output through a shell command",
        [&](const std::string& word) {
          const size_t equals = word.find('=');
          if (equals == std::string::npos || equals + 1 == word.size()) {
            throw CLI::ValidationError("--hook", "'" + word + "' is not STAGE=COMMAND");
          }
          const v1::Stage stage = Choose("--hook", Stages(), word.substr(0, equals));
          call.hooks.push_back({stage, word.substr(equals + 1)});
          if (std::ranges::count(call.request.client_hooks(), stage) == 0) {
            call.request.add_client_hooks(stage);
          }
        });
  Choice(app, "--dump", Stages(), "Also write a stage's output; repeatable", [&](v1::Stage stage) {
    if (std::ranges::count(call.dumps, stage) == 0) call.dumps.push_back(stage);
  });
  Flag(app, "--report", "Show what each kernel uses, and how to launch it",
       [&] { call.report = true; });
  Flag(app, "--timings", "Show the time in each stage", [&] { call.timings = true; });
  Flag(app, "--explain", "Show each cache key and what went into it",
       [&] { call.request.set_explain(true); });
  Flag(app, "--json", "Print a line of JSON for each input", [&] { call.json = true; });
  Value(app, "--depfile", "FILE", "Write a Make rule of the files read", StoreIn(call.depfile));
  Value(app, "--depfile-target", "NAME", "That rule's target, in place of the outputs",
        StoreIn(call.depfile_target));
}

// Adds the flags that `compile` and `opt` share.
void AddRequestFlags(CLI::App& app, Invocation& call) {
  const auto mlir = [&call] { return call.request.mutable_options()->mutable_mlir(); };
  Flag(app, "--emit-bytecode", "Write MLIR as bytecode", [=] { mlir()->set_bytecode(true); });
  Flag(app, "--mlir-print-debuginfo", "Write MLIR with locations",
       [=] { mlir()->set_print_locations(true); });
  Flag(app, "--mlir-print-op-generic", "Write MLIR in generic form",
       [=] { mlir()->set_print_generic(true); });
  AddCodeFlags(app, call);
  AddCheckFlags(app, call);
  AddServerFlags(app, call);
  Flag(app, "--no-cache", "Neither read nor write a cache",
       [&] { call.request.set_no_cache(true); });
  Value(app, "--timeout", "SECONDS", "Fail an input that takes longer",
        [&](const std::string& word) {
          call.request.set_timeout_seconds(Seconds("--timeout", word));
        });
  Value(
      app, "--toolchain", "FINGERPRINT", "Use only a server whose `kiln status` shows this",
      [&](const std::string& word) { call.request.set_toolchain_fingerprint(ToValidUtf8(word)); });
  Flag(app, "--fallback-local", "Use a local daemon if the server is unreachable",
       [&] { call.client.fallback_local = true; });
}

void AddCompileFlags(CLI::App& app, Invocation& call) {
  v1::Options& options = *call.request.mutable_options();
  Value(app, "INPUT", "", "MLIR, LLVM IR, PTX or AMDGPU assembly; - is standard input",
        AppendTo(call.inputs))
      ->expected(1, -1)
      ->allow_extra_args()
      ->required();
  Value(app, "-o,--output", "PATH", "FILE or - for one output, DIR/ for any number",
        StoreIn(call.output));
  Choices<v1::Emit> forms = {{"bin", v1::EMIT_BIN},      {"fatbin", v1::EMIT_FATBIN},
                             {"isa", v1::EMIT_ISA},      {"bitcode", v1::EMIT_BITCODE},
                             {"llvm", v1::EMIT_LLVM},    {"mlir", v1::EMIT_MLIR},
                             {"bundle", v1::EMIT_BUNDLE}};
  Choice(app, "--emit", forms, "What to write; by default what FILE's extension says, or bin",
         [&](v1::Emit form) { options.set_emit(form); });
  Value(app, "-j,--jobs", "N", "Inputs in flight at once", [&](const std::string& word) {
    if (!absl::SimpleAtoi(word, &call.jobs) || call.jobs < 1 || call.jobs > 1024) {
      throw CLI::ValidationError("--jobs", "'" + word + "' is not a number from 1 to 1024");
    }
  });
  forms.resize(4);
  Choice(app, "--object-format", forms, "The objects in MLIR output; by default fatbin",
         [&](v1::Emit form) { options.mutable_mlir()->set_object_format(form); });
  Value(app, "--section", "NAME", "The host's ELF section for the objects in MLIR output",
        [&](const std::string& name) { options.mutable_mlir()->set_section(ToValidUtf8(name)); });
  AddRequestFlags(app, call);
}

// The flags of mlir-opt that change how MLIR is printed, and those that change no output.
void AddUpstreamFlags(CLI::App& app, Invocation& call) {
  using Options = v1::MlirOptions;
  Options& mlir = *call.request.mutable_options()->mutable_mlir();
  constexpr char kHelp[] = "As in mlir-opt";
  for (const auto& [name, set] :
       {std::pair("--mlir-pretty-debuginfo", &Options::set_pretty_debuginfo),
        {"--mlir-print-local-scope", &Options::set_print_local_scope},
        {"--mlir-print-unique-ssa-ids", &Options::set_print_unique_ssa_ids},
        {"--mlir-print-value-users", &Options::set_print_value_users},
        {"--mlir-use-nameloc-as-prefix", &Options::set_use_nameloc_as_prefix}}) {
    Flag(app, name, kHelp, [&mlir, set] { (mlir.*set)(true); });
  }
  for (const auto& [name, set] :
       {std::pair("--mlir-elide-elementsattrs-if-larger",
                  &Options::set_elide_elementsattrs_if_larger),
        {"--mlir-elide-resource-strings-if-larger", &Options::set_elide_resource_strings_if_larger},
        {"--mlir-print-elementsattrs-with-hex-if-larger",
         &Options::set_print_elementsattrs_with_hex_if_larger}}) {
    app.add_option_function<int64_t>(
           name, [&mlir, set](int64_t size) { (mlir.*set)(size); }, kHelp)
        ->type_name("N");
  }
  Flag(app, "--mlir-timing", "The same as --timings", [&] { call.timings = true; });

  // These are accepted, and left out of the help.
  for (const char* name :
       {"--mlir-disable-threading", "--mlir-print-op-on-diagnostic", "--mlir-print-assume-verified",
        "--mlir-print-stacktrace-on-diagnostic", "--mlir-disable-diagnostic-notes",
        "--mlir-pass-statistics", "--mlir-print-ir-module-scope", "--mlir-print-ir-after-change",
        "--mlir-print-ir-after-failure", "--mlir-pass-pipeline-local-reproducer", "--verify-each",
        "--verify-roundtrip"}) {
    app.add_flag(name)->group("");
  }
  for (const char* name :
       {"--mlir-timing-display", "--mlir-output-format", "--mlir-pass-statistics-display",
        "--mlir-diagnostic-verbosity-level", "--mlir-pass-pipeline-crash-reproducer"}) {
    Value(app, name, "", "", [](const std::string&) {})->group("");
  }
  const auto warn = [&call](auto&&...) {
    call.warnings.emplace_back("--mlir-print-ir-* is ignored; --dump writes a stage's output");
  };
  app.add_flag_callback("--mlir-print-ir-before-all,--mlir-print-ir-after-all", warn)->group("");
  Value(app, "--mlir-print-ir-before,--mlir-print-ir-after,--mlir-print-ir-tree-dir", "", "", warn)
      ->group("");
}

void AddOptFlags(CLI::App& app, Invocation& call) {
  call.inputs = {kStandardStream};
  call.output = kStandardStream;
  app.add_option("INPUT", call.inputs.front(), "MLIR text or bytecode; by default standard input")
      ->type_name("");
  const auto add_pass = [&](const std::string& name, const char* help) {
    const auto add = [&call, name](const std::string& text) {
      call.passes.push_back({name, text});
    };
    Value(app, ("--" + name).c_str(), "[=OPTIONS]", help, add)->trigger_on_parse();
  };
  add_pass(kToBinaryPass, "As in mlir-opt: format, opts, l, section");
  add_pass(kNvvmPipeline, "Lower device code as Kiln does, and host code as mlir-opt does");
  Value(app, "--pass", "PASS[=OPTIONS]", "Run an allowed MLIR pass; --PASS says the same",
        [&](const std::string& word) {
          const size_t equals = std::min(word.find('='), word.size());
          call.passes.push_back(
              {word.substr(0, equals), word.substr(std::min(equals + 1, word.size()))});
        })
      ->trigger_on_parse();
  Value(app, "--split-input-file", "[=MARKER]", "Compile each part between markers by itself",
        StoreIn(call.split.input_marker));
  Value(app, "--output-split-marker", "MARKER", "Write this between the parts",
        StoreIn(call.split.output_marker));
  AddUpstreamFlags(app, call);
  Value(app, "-o,--output", "FILE", "By default standard output", StoreIn(call.output));
  AddRequestFlags(app, call);
}

void AddDiffFlags(CLI::App& app, Invocation& call) {
  call.inputs.resize(2);
  app.add_option("OLD", call.inputs[0], "What `kiln compile --json` printed before a change")
      ->type_name("")
      ->required();
  app.add_option("NEW", call.inputs[1], "What it printed after")->type_name("")->required();
  Flag(app, "--json", "Print JSON", [&] { call.json = true; });
}

}  // namespace

std::span<const Subcommand> Subcommands() {
  static constexpr Subcommand kAll[] = {
      {"compile", "Compile modules to GPU objects", Command::kCompile, AddCompileFlags},
      {"opt", "Stand in for mlir-opt --gpu-module-to-binary", Command::kCompile, AddOptFlags},
      {"diff", "Show which kernels changed between two reports", Command::kDiff, AddDiffFlags},
      {"status", "Show the server's pool, limits and caches", Command::kStatus, AddQueryFlags},
      {"targets", "List the chips that the server compiles for", Command::kTargets, AddQueryFlags},
      {"stop", "Have the server finish its work and exit", Command::kStop, AddServerFlags},
      {"clear-cache", "Empty the server's caches", Command::kClearCache, AddServerFlags},
  };
  return kAll;
}

}  // namespace kiln::cli
