#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace limn {

enum class LogLevel : uint8_t { kInfo, kWarning };

/// Receives a library call's messages. The library has no log of its own, so that it can live in
/// somebody else's process.
using LogSink = std::function<void(LogLevel level, std::string_view message)>;

inline void discard_log(LogLevel /*level*/, std::string_view /*message*/) {}

}  // namespace limn
