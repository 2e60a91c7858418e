// Everything that limn says on standard error, short of a fatal error, goes through here.
#pragma once

#include <string>
#include <string_view>
#include "limn/core/log_sink.h"

namespace limn {

void log_info(std::string_view message);
void log_warning(std::string_view message);
/// The LogSink that leads to those two.
void log_message(LogLevel level, std::string_view message);

/// Sets how every message is rewritten before a user sees it. Call it before any thread starts.
void set_message_filter(std::string (*filter)(std::string_view));
std::string filter_message(std::string_view message);

/// For all of a job's processes but one, before any thread starts. This one then says only what the
/// others cannot know, under its `name`.
void silence_log(std::string_view name);
void log_own_warning(std::string_view message);

/// Keeps `line` below the log on a terminal, redrawn in place. An empty line removes it.
void set_status_line(std::string_view line);

}  // namespace limn
