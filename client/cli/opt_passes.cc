#include "client/cli/opt_passes.h"

#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/upstream_options.h"
#include "common/text.h"

namespace kiln::cli {
namespace {

struct Pipelines {
  std::vector<std::string> before;
  std::vector<std::string> after;
};

// Returns the top-level passes. A nested pipeline is returned as one pass, with its whole text as
// the name.
absl::StatusOr<std::vector<Pass>> ParsePipeline(std::string text) {
  RE2::FullMatch(std::string(text), R"((?s)\s*(?:builtin\.module|any)\s*\((.*)\)\s*)", &text);
  const absl::StatusOr<std::vector<std::string>> items = SplitOutsideQuotes(text, ",");
  if (!items.ok()) return items.status();
  std::vector<Pass> passes;
  for (const std::string& item : *items) {
    Pass pass{std::string(absl::StripAsciiWhitespace(item))};
    RE2::FullMatch(item, R"((?s)\s*([-\w]+)\s*\{(.*)\}\s*)", &pass.name, &pass.options);
    if (!pass.name.empty()) passes.push_back(std::move(pass));
  }
  return passes;
}

absl::Status ApplyToBinary(const std::string& text, Invocation& call) {
  const absl::StatusOr<UpstreamOptions> upstream = ParseUpstreamOptions(text);
  if (!upstream.ok()) return upstream.status();
  std::ranges::copy(upstream->libraries, std::back_inserter(call.libraries));
  if (!upstream->toolkit.empty()) call.warnings.emplace_back(kToolkitWarning);
  return ApplyUpstreamOptions(*upstream, *call.request.mutable_options());
}

// Parses the options of upstream's NVVM pipeline. An option that is left empty keeps the default of
// the pass that it configures.
absl::StatusOr<std::map<std::string, std::string>> ParseNvvmOptions(const std::string& text) {
  std::map<std::string, std::string> values = {{"allow-pattern-rollback", ""},
                                               {"cubin-chip", ""},
                                               {"cubin-features", ""},
                                               {"cubin-format", "fatbin"},
                                               {"cubin-triple", ""},
                                               {"host-bare-ptr-calling-convention", "false"},
                                               {"index-bitwidth", "64"},
                                               {"kernel-bare-ptr-calling-convention", "false"},
                                               {"opt-level", ""},
                                               {"ptxas-cmd-options", ""}};
  const absl::StatusOr<std::vector<std::string>> pairs = SplitOutsideQuotes(text, " \t\r\n");
  if (!pairs.ok()) return pairs.status();
  for (const std::string& pair : *pairs) {
    const size_t equals = pair.find('=');
    const auto known = values.find(pair.substr(0, equals));
    if (known == values.end()) {
      const auto key = [](std::string* out, const auto& entry) { *out += entry.first; };
      return absl::InvalidArgumentError(absl::StrCat("no such option '", pair.substr(0, equals),
                                                     "'; there are ",
                                                     absl::StrJoin(values, ", ", key)));
    }
    known->second = equals == std::string::npos ? "true" : Unquote(pair.substr(equals + 1));
  }
  return values;
}

// Emulates upstream's NVVM pipeline: Kiln lowers the device code itself, and runs upstream's passes
// on the host code.
absl::Status ApplyNvvmPipeline(const std::string& text, v1::Options& options,
                               Pipelines& pipelines) {
  const auto values = ParseNvvmOptions(text);
  if (!values.ok()) return values.status();
  bool bare_host = false;
  bool bare_kernels = false;
  uint32_t index_bits = 0;
  if (!absl::SimpleAtob(values->at("host-bare-ptr-calling-convention"), &bare_host) ||
      !absl::SimpleAtob(values->at("kernel-bare-ptr-calling-convention"), &bare_kernels)) {
    return absl::InvalidArgumentError("a calling convention's option must be true or false");
  }
  if (!absl::SimpleAtoi(values->at("index-bitwidth"), &index_bits)) {
    return absl::InvalidArgumentError("index-bitwidth must be 32 or 64");
  }
  // Host and device code must use the same settings, including when one of Kiln's own flags chose
  // them.
  if (bare_kernels) options.set_bare_pointers(true);
  if (options.index_bits() == 0) options.set_index_bits(index_bits);

  std::string target;
  for (const auto& [ours, theirs] : {std::pair("chip", "cubin-chip"),
                                     {"features", "cubin-features"},
                                     {"triple", "cubin-triple"},
                                     {"O", "opt-level"}}) {
    if (!values->at(theirs).empty()) absl::StrAppend(&target, ours, "=", values->at(theirs), " ");
  }
  pipelines.before.push_back("gpu-kernel-outlining,nvvm-attach-target{" + target + "}");
  pipelines.after.push_back(absl::StrFormat(
      "convert-nvgpu-to-nvvm,convert-vector-to-scf,convert-scf-to-cf,convert-nvvm-to-llvm,"
      "convert-func-to-llvm,expand-strided-metadata,lower-affine,convert-arith-to-llvm,"
      "convert-index-to-llvm{index-bitwidth=%d},canonicalize,cse,"
      "gpu-to-llvm{use-bare-pointers-for-host=%d use-bare-pointers-for-kernels=%d},"
      "convert-math-to-llvm,canonicalize,cse,reconcile-unrealized-casts",
      options.index_bits(), bare_host, options.bare_pointers()));
  return ApplyUpstreamOptions(
      {.format = values->at("cubin-format"), .opts = values->at("ptxas-cmd-options")}, options);
}

}  // namespace

absl::Status ApplyPasses(Invocation& call) {
  v1::Options& options = *call.request.mutable_options();
  absl::StatusOr<std::vector<Pass>> passes = ParsePipeline(options.pass_pipeline());
  if (!passes.ok()) return passes.status();
  std::ranges::copy(call.passes, std::back_inserter(*passes));

  Pipelines pipelines;
  bool has_binaries = false;
  for (const auto& [name, text] : *passes) {
    if (name != kToBinaryPass && name != kNvvmPipeline) {
      (has_binaries ? pipelines.after : pipelines.before)
          .push_back(text.empty() ? name : absl::StrCat(name, "{", text, "}"));
      continue;
    }
    const absl::Status status = name == kToBinaryPass ? ApplyToBinary(text, call)
                                                      : ApplyNvvmPipeline(text, options, pipelines);
    if (!status.ok()) return absl::InvalidArgumentError(absl::StrCat(name, ": ", status.message()));
    has_binaries = true;
  }
  if (!has_binaries) {
    return absl::InvalidArgumentError(
        absl::StrCat("--", kToBinaryPass, " or --", kNvvmPipeline,
                     " is required, as a flag or at the top level of --pass-pipeline"));
  }
  options.set_pass_pipeline(ToValidUtf8(absl::StrJoin(pipelines.before, ",")));
  options.mutable_mlir()->set_pass_pipeline(ToValidUtf8(absl::StrJoin(pipelines.after, ",")));
  return absl::OkStatus();
}

}  // namespace kiln::cli
