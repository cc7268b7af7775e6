#include "server/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <iterator>
#include <memory>
#include <nlohmann/json.hpp>

namespace kiln {
namespace {

constexpr size_t kMaxFileBytes = size_t{16} << 20;
constexpr size_t kMaxFieldBytes = 2048;

spdlog::level::level_enum ToSpdlog(Level level) {
  if (level == Level::kInfo) return spdlog::level::info;
  return level == Level::kWarning ? spdlog::level::warn : spdlog::level::err;
}

struct Destination {
  Destination(const LogOptions& options, spdlog::sink_ptr sink)
      : json(options.json), logger("kilnd", std::move(sink)) {
    logger.set_pattern(
        json ? R"({"time":"%Y-%m-%dT%T.%eZ","level":"%l",%v})" : "%Y-%m-%dT%T.%eZ %l %v",
        spdlog::pattern_time_type::utc);
    logger.set_level(ToSpdlog(options.level));
    logger.flush_on(spdlog::level::info);
  }

  bool json;
  spdlog::logger logger;
};

// Never destroyed: gRPC's threads can log while the process exits.
Destination& Current() {
  static auto* current = new Destination({}, std::make_shared<spdlog::sinks::stderr_sink_mt>());
  return *current;
}

void AppendText(std::string& line, std::string_view text, bool json) {
  text = text.substr(0, kMaxFieldBytes);
  const bool plain = std::ranges::all_of(
      text, [](char c) { return c > ' ' && c <= '~' && c != '"' && c != '\\'; });
  if (!plain || text.empty()) {
    line += nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  } else if (json) {
    line.append("\"").append(text).append("\"");
  } else {
    line += text;
  }
}

}  // namespace

absl::Status OpenLog(const LogOptions& options) {
  spdlog::sink_ptr sink = std::make_shared<spdlog::sinks::stderr_sink_mt>();
  if (!options.file.empty()) {
    try {
      sink = std::make_shared<spdlog::sinks::rotating_file_sink_mt>(options.file, kMaxFileBytes, 1);
    } catch (const spdlog::spdlog_ex& error) {
      return absl::InvalidArgumentError(std::string("--log-file: ") + error.what());
    }
  }
  Current() = Destination(options, std::move(sink));
  return absl::OkStatus();
}

void Log(Level level, std::string_view event, std::initializer_list<LogField> fields) {
  Destination& to = Current();
  if (!to.logger.should_log(ToSpdlog(level))) return;
  std::string line;
  line.reserve(256);
  if (to.json) {
    line += "\"event\":";
    AppendText(line, event, true);
  } else {
    line += event;
  }
  for (const LogField& field : fields) {
    line.append(to.json ? ",\"" : " ").append(field.name).append(to.json ? "\":" : "=");
    if (const auto* text = std::get_if<std::string_view>(&field.value)) {
      AppendText(line, *text, to.json);
    } else if (const auto* integer = std::get_if<int64_t>(&field.value)) {
      line += std::to_string(*integer);
    } else {
      fmt::format_to(std::back_inserter(line), "{:.6f}", std::get<double>(field.value));
    }
  }
  to.logger.log(ToSpdlog(level), spdlog::string_view_t(line));
}

void Log(Level level, std::string_view event, const absl::Status& status) {
  Log(level, event, {{"error", std::string(status.message())}});
}

}  // namespace kiln
