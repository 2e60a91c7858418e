// The program's log. Everything on standard error, except a fatal error, goes through it.
#pragma once

#include <string>
#include <string_view>
#include "limn/core/log_sink.h"

namespace limn {

void log_info(std::string_view message);
void log_warning(std::string_view message);
/// A LogSink that forwards to `log_info` or `log_warning`.
void log_message(LogLevel level, std::string_view message);

/// Sets how every message is rewritten before a user sees it. Call it before any thread starts.
void set_message_filter(std::string (*filter)(std::string_view));
std::string filter_message(std::string_view message);

/// Silences this process's log, so that only one of a job's ranks prints the messages that all
/// share. `log_own_warning` still prints, prefixed by `name`. Call this before any thread starts.
void silence_log(std::string_view name);
void log_own_warning(std::string_view message);

/// Keeps `line` below the log on a terminal, redrawn in place. An empty line removes it.
void set_status_line(std::string_view line);

}  // namespace limn
