#include "server/compiler/ir/pass_lists.h"

#include <re2/re2.h>

#include <string>

#include "common/allowed_passes.h"
#include "llvm/ADT/StringExtras.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "server/compiler/ir/llvm_passes.h"

namespace kiln {
namespace {

// Returns the first pass name in `pipeline` that `allowed` does not match. Text between `open` and
// `close` is a pass's options, and is skipped.
std::optional<std::string> FindForbidden(llvm::StringRef pipeline, const RE2& allowed, char open,
                                         char close) {
  std::string names;
  int depth = 0;
  for (const char c : pipeline) {
    depth += static_cast<int>(c == open) - static_cast<int>(c == close);
    names += depth == 0 && c != close ? c : ' ';
  }
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(names, words, " \t\r\n(),");
  for (const llvm::StringRef word : words) {
    if (!RE2::FullMatch(word.str(), allowed)) return word.str();
  }
  return std::nullopt;
}

// As with mlir-opt's flags, a top-level pass that runs on functions or gpu.modules is nested
// implicitly. MLIR's pipeline parser rejects such a pass, so top-level passes are added one by one.
LogicalResult AddPasses(llvm::StringRef pipeline, mlir::PassManager& passes,
                        llvm::raw_ostream& problem) {
  const auto report = [&](const llvm::Twine& message) {
    problem << message;
    return failure();
  };
  while (!pipeline.empty()) {
    size_t end = 0;
    for (int depth = 0; end < pipeline.size() && (depth > 0 || pipeline[end] != ','); ++end) {
      depth += llvm::is_contained({'(', '{'}, pipeline[end]) ? 1 : 0;
      depth -= llvm::is_contained({')', '}'}, pipeline[end]) ? 1 : 0;
    }
    const llvm::StringRef item = pipeline.take_front(end).trim();
    pipeline = pipeline.substr(end + 1);
    auto [name, options] = item.split('{');
    const mlir::PassInfo* pass = mlir::PassInfo::lookup(name.rtrim());
    const bool is_one_pass = pass != nullptr && (name == item || options.consume_back("}"));
    if (failed(is_one_pass ? pass->addToPipeline(passes, options, report)
                           : mlir::parsePassPipeline(item, passes, problem))) {
      if (is_one_pass) problem << "\ncannot add '" << item << "'";
      return failure();
    }
  }
  return success();
}

}  // namespace

LogicalResult RunMlirPipeline(llvm::StringRef pipeline, mlir::ModuleOp root) {
  // Reject quotes, which could hide a brace from the search below, and options whose value is
  // itself a pipeline, which the search would skip.
  static const RE2 unsafe_option(R"(["']|pipelines?\s*=)");
  const auto error = [&] { return mlir::emitError(root.getLoc()) << "in the pass pipeline: "; };
  if (RE2::PartialMatch(pipeline.str(), unsafe_option)) {
    return error() << "quotes, and options that hold pipelines, are not allowed";
  }
  if (const auto name = FindForbidden(pipeline, AllowedMlirPasses(), '{', '}')) {
    return error() << "'" << *name << "' is not on the list of allowed passes (docs/inputs.md)";
  }

  auto passes = mlir::PassManager::on<mlir::ModuleOp>(root.getContext(),
                                                      mlir::OpPassManager::Nesting::Implicit);
  pipeline = pipeline.trim();
  if (pipeline.starts_with("builtin.module(") && pipeline.ends_with(")")) {
    pipeline = pipeline.split('(').second.drop_back();
  }
  std::string problem;
  llvm::raw_string_ostream stream(problem);
  if (failed(AddPasses(pipeline, passes, stream))) return error() << problem;
  return passes.run(root);
}

llvm::Error RunLlvmPipeline(llvm::StringRef pipeline, llvm::Module* module,
                            llvm::TargetMachine* machine) {
  static const RE2 allowed(
      "module|cgscc|function|loop|loop-mssa|repeat|devirt|default|"
      "adce|aggressive-instcombine|always-inline|argpromotion|bdce|break-crit-edges|"
      "called-value-propagation|consthoist|constmerge|constraint-elimination|"
      "correlated-propagation|dce|deadargelim|div-rem-pairs|dse|early-cse|fix-irreducible|"
      "flatten-cfg|float2int|function-attrs|globaldce|globalopt|gvn|gvn-hoist|gvn-sink|indvars|"
      "infer-address-spaces|infer-alignment|inferattrs|inline|instcombine|instnamer|instsimplify|"
      "ipsccp|irce|jump-threading|lcssa|licm|load-store-vectorizer|loop-deletion|loop-distribute|"
      "loop-flatten|loop-fusion|loop-idiom|loop-instsimplify|loop-interchange|loop-load-elim|"
      "loop-reduce|loop-rotate|loop-simplify|loop-simplifycfg|loop-sink|loop-unroll|"
      "loop-unroll-and-jam|loop-unroll-full|loop-vectorize|lower-expect|lower-switch|mem2reg|"
      "memcpyopt|mergefunc|mergereturn|mldst-motion|nary-reassociate|newgvn|no-op-function|"
      "no-op-module|openmp-opt|reassociate|reg2mem|rpo-function-attrs|scalarizer|sccp|"
      "separate-const-offset-from-gep|simple-loop-unswitch|simplifycfg|sink|slp-vectorizer|slsr|"
      "speculative-execution|sroa|strip|strip-dead-prototypes|strip-nondebug|structurizecfg|"
      "tailcallelim|vector-combine|verify");
  if (const auto name = FindForbidden(pipeline, allowed, '<', '>')) {
    return llvm::createStringError("'" + *name +
                                   "' is not on the list of allowed passes (docs/policies.md)");
  }
  return RunPasses(pipeline, module, machine);
}

}  // namespace kiln
