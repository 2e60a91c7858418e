// One HTTP GET by curl_easy_perform. libcurl follows redirects and detects stalls.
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

  std::string remedy;  ///< Advice for the user if the last attempt fails too.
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
  /// Returns a header of the last response, or an empty string if it has none.
  std::string header(const char* name) const;
  /// Returns a header from the first response in the chain of redirects that has it. The hub
  /// describes a file on its redirect to a file server.
  std::string first_header(const char* name) const;
  /// How long the server has asked the client to wait before it tries again.
  std::optional<std::chrono::seconds> retry_after() const;

 private:
  template <class Value>
  void set(CURLoption option, Value value);
  long number(CURLINFO info) const;

  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace limn::hub
