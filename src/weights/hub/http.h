// One GET through libcurl, which follows the redirects.
#pragma once

#include <curl/curl.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "limn/core/error.h"
#include "limn/core/progress.h"
#include "settings.h"

namespace limn::hub {

/// The connection failed or the server is busy, so trying again may help.
class TransientError : public Error {
 public:
  TransientError(const std::string& cause, std::string advice,
                 std::optional<std::chrono::seconds> wait = {})
      : Error(cause), remedy(std::move(advice)), retry_after(wait) {}

  std::string remedy;  ///< For when the last attempt has failed too.
  std::optional<std::chrono::seconds> retry_after;
};

class HttpGet {
 public:
  /// Asks for the bytes from `offset` on. The token goes only to the host and port of `url`.
  HttpGet(const std::string& url, uint64_t offset, const Settings& settings,
          const std::string& token);

  /// Calls `accept` once the last response's headers have arrived, and if that returns true, gives
  /// the body to `receive`. Either may throw, and `progress` may cancel the transfer.
  void perform(const Progress& progress, const std::function<bool()>& accept,
               const std::function<void(std::span<const std::byte>)>& receive);

  long status() const;
  bool redirected() const;
  /// Of the last response. Empty if there is no such header.
  std::string header(const char* name) const;
  /// Of the first response that has it. The hub describes a file on its redirect to a file server.
  std::string first_header(const char* name) const;
  /// How long the server has asked to be left alone.
  std::optional<std::chrono::seconds> retry_after() const;

 private:
  template <class Value>
  void set(CURLoption option, Value value);
  long number(CURLINFO info) const;

  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace limn::hub
