// This parser is written by hand, because no flags library supports ptxas's syntax. It has both
// long names after one dash, as in `-arch=sm_90`, and values joined to a letter, as in `-O3`.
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

// Options files can include each other, so limit their number to stop a cycle.
constexpr int kMaxOptionsFiles = 100;

// The options with a value that kiln-ptxas handles itself. All others are passed to the server's
// assembler.
enum class LocalOption { kChip, kOutput, kLevel, kMachine, kThreads, kText, kOptionsFile };

const std::map<std::string, LocalOption>& LocalOptions() {
  static const auto* const options =
      new std::map<std::string, LocalOption>{{"--gpu-name", LocalOption::kChip},
                                             {"-arch", LocalOption::kChip},
                                             {"--output-file", LocalOption::kOutput},
                                             {"-o", LocalOption::kOutput},
                                             {"--opt-level", LocalOption::kLevel},
                                             {"-O", LocalOption::kLevel},
                                             {"--machine", LocalOption::kMachine},
                                             {"-m", LocalOption::kMachine},
                                             {"--split-compile", LocalOption::kThreads},
                                             {"-split-compile", LocalOption::kThreads},
                                             {"--input-as-string", LocalOption::kText},
                                             {"-ias", LocalOption::kText},
                                             {"--options-file", LocalOption::kOptionsFile},
                                             {"-optf", LocalOption::kOptionsFile}};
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
    // With a flag such as -g, which implies a level, the server does not pass `opt_level` to the
    // assembler. An explicit level must then be sent as a flag.
    if (level_ && ChoosesOptLevel(*flags))
      options.add_assembler_flags("-O" + std::to_string(*level_));
    // A virtual architecture only asks whether the PTX is valid, so nothing is written.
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
    const auto local = LocalOptions().find(name);
    if (name == word && (local != LocalOptions().end() || AssemblerFlagTakesValue(name))) {
      if (pending_.empty())
        return absl::InvalidArgumentError("Missing value for option '" + name + "'");
      word += "=" + TakeWord();
    }
    if (local != LocalOptions().end())
      return SetLocalOption(local->second, name, word.substr(name.size() + 1));
    if (word == "--help" || word == "-h") {
      arguments_.wants_help = true;
    } else if (word == "--version" || word == "-V") {
      arguments_.wants_version = true;
    } else {
      flags_.push_back(std::move(word));
    }
    return absl::OkStatus();
  }

  absl::Status SetLocalOption(LocalOption option, const std::string& name,
                              const std::string& value) {
    const auto check = [&](bool is_valid) {
      return is_valid ? absl::OkStatus()
                      : absl::InvalidArgumentError("Value '" + value +
                                                   "' is not defined for option '" + name + "'");
    };
    uint32_t number = 0;
    const bool is_number = absl::SimpleAtoi(value, &number);
    switch (option) {
      case LocalOption::kChip:
        chip_ = value;
        return check(value.starts_with("sm_") || value.starts_with("compute_"));
      case LocalOption::kOutput:
        arguments_.output = value;
        return check(!value.empty());
      case LocalOption::kLevel:
        level_ = number;
        return check(is_number && number <= 3);
      case LocalOption::kMachine:
        return check(value == "64");
      case LocalOption::kThreads:
        // The server decides how many threads its assembler gets.
        return check(is_number);
      case LocalOption::kText:
        arguments_.input_text = value;
        ++input_count_;
        return absl::OkStatus();
      case LocalOption::kOptionsFile:
        return ReadOptionsFiles(value);
    }
    return absl::OkStatus();
  }

  // Inserts the files' words before the arguments that are still to be parsed.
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
