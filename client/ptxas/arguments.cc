// No flags library reads this syntax: ptxas has long names after one dash, as in `-arch=sm_90`,
// beside values that are joined to a letter, as in `-O3`.
#include "client/ptxas/arguments.h"

#include <algorithm>
#include <deque>
#include <iomanip>
#include <map>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/files.h"
#include "common/ptxas_flags.h"
#include "common/text.h"

namespace kiln::ptxas {
namespace {

// Options files can name each other.
constexpr int kMaxOptionsFiles = 100;

// The options with a value that are dealt with here. The rest go to the server's assembler.
enum class Own { kChip, kOutput, kLevel, kMachine, kThreads, kText, kOptionsFile };

const std::map<std::string, Own>& OwnOptions() {
  static const auto* const options =
      new std::map<std::string, Own>{{"--gpu-name", Own::kChip},
                                     {"-arch", Own::kChip},
                                     {"--output-file", Own::kOutput},
                                     {"-o", Own::kOutput},
                                     {"--opt-level", Own::kLevel},
                                     {"-O", Own::kLevel},
                                     {"--machine", Own::kMachine},
                                     {"-m", Own::kMachine},
                                     {"--split-compile", Own::kThreads},
                                     {"-split-compile", Own::kThreads},
                                     {"--input-as-string", Own::kText},
                                     {"-ias", Own::kText},
                                     {"--options-file", Own::kOptionsFile},
                                     {"-optf", Own::kOptionsFile}};
  return *options;
}

class Parser {
 public:
  explicit Parser(const std::vector<std::string>& words) : pending_(words.begin(), words.end()) {}

  absl::StatusOr<Arguments> Run() {
    arguments_.wants_help = pending_.empty();
    while (!pending_.empty()) {
      if (absl::Status status = TakeArgument(); !status.ok()) return status;
    }
    if (arguments_.wants_help || arguments_.wants_version) return arguments_;
    const absl::StatusOr<std::vector<std::string>> flags = CheckAssemblerFlags(flags_);
    if (!flags.ok()) return flags.status();
    if (input_count_ != 1) {
      return absl::InvalidArgumentError(input_count_ == 0 ? "No input file specified"
                                                          : "kiln-ptxas takes one input at a time");
    }
    v1::Options& options = *arguments_.request.mutable_options();
    options.set_emit(v1::EMIT_BIN);
    options.set_opt_level(level_.value_or(3));
    options.mutable_assembler_flags()->Add(flags->begin(), flags->end());
    // Beside a flag such as -g, the server leaves the level to the assembler unless it is a flag
    // too.
    if (level_ && ChoosesOptLevel(*flags))
      options.add_assembler_flags("-O" + std::to_string(*level_));
    // A virtual chip asks only whether the PTX is valid.
    if (chip_.starts_with("compute_")) {
      chip_.replace(0, chip_.find('_'), "sm");
      arguments_.output.clear();
    }
    arguments_.request.add_targets(ToValidUtf8(chip_));
    return arguments_;
  }

 private:
  std::string TakeWord() {
    std::string word = std::move(pending_.front());
    pending_.pop_front();
    return word;
  }

  absl::Status TakeArgument() {
    std::string word = TakeWord();
    if (word == "-" || !word.starts_with('-')) {
      // Callers that split an empty string of options pass an empty word.
      if (word.empty()) return absl::OkStatus();
      arguments_.input = std::move(word);
      ++input_count_;
      return absl::OkStatus();
    }
    if (word.size() > 2 && (word[1] == 'O' || word[1] == 'm') && absl::ascii_isdigit(word[2]))
      word.insert(2, "=");
    const std::string name = word.substr(0, word.find('='));
    const auto own = OwnOptions().find(name);
    if (name == word && (own != OwnOptions().end() || AssemblerFlagTakesValue(name))) {
      if (pending_.empty())
        return absl::InvalidArgumentError("Missing value for option '" + name + "'");
      word += "=" + TakeWord();
    }
    if (own != OwnOptions().end())
      return SetOwnOption(own->second, name, word.substr(name.size() + 1));
    if (word == "--help" || word == "-h") {
      arguments_.wants_help = true;
    } else if (word == "--version" || word == "-V") {
      arguments_.wants_version = true;
    } else {
      flags_.push_back(std::move(word));
    }
    return absl::OkStatus();
  }

  absl::Status SetOwnOption(Own option, const std::string& name, const std::string& value) {
    const auto check = [&](bool is_valid) {
      return is_valid ? absl::OkStatus()
                      : absl::InvalidArgumentError("Value '" + value +
                                                   "' is not defined for option '" + name + "'");
    };
    uint32_t number = 0;
    const bool is_number = absl::SimpleAtoi(value, &number);
    switch (option) {
      case Own::kChip:
        chip_ = value;
        return check(value.starts_with("sm_") || value.starts_with("compute_"));
      case Own::kOutput:
        arguments_.output = value;
        return check(!value.empty());
      case Own::kLevel:
        level_ = number;
        return check(is_number && number <= 3);
      case Own::kMachine:
        return check(value == "64");
      case Own::kThreads:
        // The server decides how many threads its assembler gets.
        return check(is_number);
      case Own::kText:
        arguments_.input_text = value;
        ++input_count_;
        return absl::OkStatus();
      case Own::kOptionsFile:
        return ReadOptionsFiles(value);
    }
    return absl::OkStatus();
  }

  // Puts their words before those that are still to be read.
  absl::Status ReadOptionsFiles(const std::string& paths) {
    std::vector<std::string> words;
    for (const absl::string_view path : absl::StrSplit(paths, ',')) {
      if (++options_files_ > kMaxOptionsFiles)
        return absl::InvalidArgumentError("Too many options files");
      const absl::StatusOr<std::string> content = ReadFile(std::string(path));
      if (!content.ok()) return content.status();
      std::istringstream stream{std::string(StripBom(*content))};
      for (std::string word; stream >> std::quoted(word);) words.push_back(word);
    }
    pending_.insert(pending_.begin(), words.begin(), words.end());
    return absl::OkStatus();
  }

  std::deque<std::string> pending_;
  Arguments arguments_;
  std::vector<std::string> flags_;
  // The default of ptxas 13, whatever chip the PTX names.
  std::string chip_ = "sm_75";
  std::optional<uint32_t> level_;
  int input_count_ = 0;
  int options_files_ = 0;
};

}  // namespace

absl::StatusOr<Arguments> ParseArguments(const std::vector<std::string>& words) {
  return Parser(words).Run();
}

}  // namespace kiln::ptxas
