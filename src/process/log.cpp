#include "limn/process/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <cstdio>
#include <mutex>
#include <string>

#include "limn/core/ascii.h"

namespace limn {
namespace {

class Console {
 public:
  Console() { logger_.set_pattern("%H:%M:%S %^%v%$"); }

  void log(spdlog::level::level_enum level, std::string_view message) {
    const std::scoped_lock lock(mutex_);
    if (!status_.empty()) draw("");
    logger_.log(level, escape_controls(filter_message(message), "\n"));
    if (!status_.empty()) draw(status_);
  }

  void set_status(std::string_view line) {
    const std::scoped_lock lock(mutex_);
    if (line == status_) return;
    status_ = line;
    draw(status_);
  }

 private:
  static void draw(const std::string& line) { std::fprintf(stderr, "\r%s\x1b[K", line.c_str()); }

  static spdlog::sink_ptr make_sink() {
    auto sink = std::make_shared<spdlog::sinks::stderr_color_sink_st>();
    sink->set_color(spdlog::level::info, sink->reset);
    return sink;
  }

  std::mutex mutex_;
  spdlog::logger logger_{"limn", make_sink()};
  std::string status_;
};

std::string silenced_as;
std::string (*message_filter)(std::string_view) = nullptr;

Console& console() {
  static Console instance;
  return instance;
}

}  // namespace

void log_info(std::string_view message) {
  if (silenced_as.empty()) console().log(spdlog::level::info, message);
}

void log_warning(std::string_view message) {
  if (silenced_as.empty()) log_own_warning(message);
}

void log_message(LogLevel level, std::string_view message) {
  (level == LogLevel::kInfo ? log_info : log_warning)(message);
}

void set_message_filter(std::string (*filter)(std::string_view)) { message_filter = filter; }

std::string filter_message(std::string_view message) {
  return message_filter != nullptr ? message_filter(message) : std::string(message);
}

void silence_log(std::string_view name) { silenced_as = std::string(name) + ": "; }

void log_own_warning(std::string_view message) {
  console().log(spdlog::level::warn, "warning: " + silenced_as + std::string(message));
}

void set_status_line(std::string_view line) { console().set_status(line); }

}  // namespace limn
