#include "common/policy.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/reflection.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/files.h"
#include "common/pattern.h"
#include "common/text.h"

namespace kiln {
namespace {

namespace pb = google::protobuf;
using v1::Hook;

class FirstError : public pb::io::ErrorCollector {
 public:
  void AddError(int line, int column, const std::string& message) override {
    if (text.empty()) text = absl::StrCat(line + 1, ":", column + 1, ": ", message);
  }
  std::string text;
};

struct RuleKind {
  v1::Stage first;
  v1::Stage last;
  bool whole_module = false;
};

RuleKind KindOf(int field_number) {
  switch (field_number) {
    case Hook::kVerifyFieldNumber:
      return {v1::MLIR, v1::OPTIMIZED, true};
    case Hook::kCaptureFieldNumber:
    case Hook::kStopFieldNumber:
      return {v1::MLIR, v1::OBJECT, true};
    case Hook::kRunPassesFieldNumber:
      return {v1::INITIAL, v1::OPTIMIZED, true};
    case Hook::kDenyTextFieldNumber:
    case Hook::kRequireTextFieldNumber:
      return {v1::MLIR, v1::ISA};
    default:
      if (field_number >= Hook::kMaxRegistersFieldNumber) return {v1::OBJECT, v1::OBJECT};
      return {v1::INITIAL, v1::OPTIMIZED};
  }
}

// Each of these returns a description of the problem, or an empty string if there is none.
std::string CheckPattern(const std::string& field, const std::string& pattern) {
  if (pattern.empty()) return "";
  const auto compiled = CompilePattern(pattern);
  if (compiled->ok()) return "";
  return absl::StrCat(field, " has a bad pattern \"", pattern, "\": ", compiled->error());
}

std::string CheckRule(const Hook& hook, const pb::FieldDescriptor& rule) {
  const RuleKind kind = KindOf(rule.number());
  if (hook.stage() < kind.first || hook.stage() > kind.last) {
    return absl::StrCat(rule.name(), " cannot run at stage ", v1::Stage_Name(hook.stage()),
                        "; use ", v1::Stage_Name(kind.first),
                        kind.first == kind.last ? "" : " to " + v1::Stage_Name(kind.last));
  }
  if (kind.whole_module && !hook.kernel().empty()) {
    return rule.name() + " concerns the whole module and takes no kernel filter";
  }
  if (!rule.is_repeated()) return "";
  for (const std::string& pattern :
       Hook::GetReflection()->GetRepeatedFieldRef<std::string>(hook, &rule)) {
    std::string problem = CheckPattern(rule.name(), pattern);
    if (!problem.empty()) return problem;
  }
  return "";
}

std::string CheckHook(const Hook& hook) {
  if (!Hook::GetReflection()->GetUnknownFields(hook).empty()) {
    return "it has a field that this version of Kiln does not know";
  }
  if (hook.stage() < v1::MLIR || hook.stage() > v1::OBJECT) {
    return "it needs a stage: MLIR, INITIAL, LINKED, OPTIMIZED, ISA or OBJECT";
  }
  if (hook.severity() < v1::SEVERITY_UNSPECIFIED || hook.severity() > v1::WARNING) {
    return "severity must be ERROR or WARNING";
  }
  std::vector<const pb::FieldDescriptor*> rules;
  Hook::GetReflection()->ListFields(hook, &rules);
  std::erase_if(rules, [](const pb::FieldDescriptor* field) {
    return field->number() < Hook::kVerifyFieldNumber;
  });
  if (rules.empty()) return "it has no rule";
  std::string problem = CheckPattern("kernel", hook.kernel());
  if (problem.empty()) problem = CheckPattern("target", hook.target());
  for (const pb::FieldDescriptor* rule : rules) {
    if (problem.empty()) problem = CheckRule(hook, *rule);
  }
  return problem;
}

}  // namespace

absl::Status ValidatePolicy(const v1::Policy& policy) {
  if (!v1::Policy::GetReflection()->GetUnknownFields(policy).empty()) {
    return absl::InvalidArgumentError(
        "the policy has a field that this version of Kiln does not know");
  }
  for (int i = 0; i < policy.hooks_size(); ++i) {
    const std::string problem = CheckHook(policy.hooks(i));
    if (!problem.empty()) {
      return absl::InvalidArgumentError(absl::StrCat("hook ", i + 1, ": ", problem));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Policy> ParsePolicy(std::string_view text, std::string_view name) {
  const auto error = [&](const std::string& rest) {
    return absl::InvalidArgumentError(std::string(name) + ":" + ToValidUtf8(rest));
  };
  // Normalize the line endings. A comment ends only at LF, so in a file with bare CRs one comment
  // would hide every rule after it.
  const std::string source =
      absl::StrReplaceAll(std::string(StripBom(text)), {{"\r\n", "\n"}, {"\r", "\n"}});
  if (source.find('\0') != std::string::npos) {
    return error(" the file is not UTF-8 text; save it as UTF-8");
  }
  v1::Policy policy;
  if (absl::StripLeadingAsciiWhitespace(source).substr(0, 1) == "{") {
    const auto status = pb::util::JsonStringToMessage(source, &policy);
    if (!status.ok()) return error(" " + std::string(status.message()));
  } else {
    FirstError first;
    pb::TextFormat::Parser parser;
    parser.RecordErrorsTo(&first);
    if (!parser.ParseFromString(source, &policy)) return error(first.text);
  }
  for (Hook& hook : *policy.mutable_hooks()) hook.set_message(ToValidUtf8(hook.message()));
  if (const absl::Status valid = ValidatePolicy(policy); !valid.ok()) {
    return error(" " + std::string(valid.message()));
  }
  return policy;
}

absl::StatusOr<v1::Policy> ReadPolicyFile(const std::filesystem::path& path) {
  const absl::StatusOr<std::string> text = ReadFile(path);
  if (!text.ok()) return text.status();
  return ParsePolicy(*text, path.native());
}

}  // namespace kiln
