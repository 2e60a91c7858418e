#include "http.h"

#include <fmt/format.h>

#include <array>
#include <exception>
#include <new>

#include "text.h"

namespace limn::hub {
namespace {

constexpr long kMostRedirects = 10;
constexpr long kBufferBytes = 1 << 18;

/// An exception must not pass through libcurl's C frames, so it waits here until they have gone.
struct Transfer {
  const Progress& progress;
  const std::function<bool()>& accept;
  const std::function<void(std::span<const std::byte>)>& receive;
  std::optional<bool> accepted;
  std::exception_ptr failure;
};

size_t on_body(char* data, size_t /*size*/, size_t count, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  try {
    if (!transfer.accepted) transfer.accepted = transfer.accept();
    if (!*transfer.accepted) return 0;
    transfer.receive(std::as_bytes(std::span(data, count)));
    return count;
  } catch (...) {
    transfer.failure = std::current_exception();
    return 0;
  }
}

/// libcurl calls this at least once a second, also while nothing arrives.
int on_progress(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  try {
    transfer.progress.throw_if_cancelled();
    return 0;
  } catch (...) {
    transfer.failure = std::current_exception();
    return 1;
  }
}

[[noreturn]] void fail(CURLcode result, const char* reason) {
  const std::string cause = fmt::format("the connection failed ({})", trimmed(reason));
  switch (result) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      throw Error(cause + "; point CURL_CA_BUNDLE at your network's certificates");
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_TOO_MANY_REDIRECTS:
      throw Error(cause + "; check HF_ENDPOINT and any proxy");
    case CURLE_OPERATION_TIMEDOUT:
      throw TransientError(cause, "check the network, or raise HF_HUB_DOWNLOAD_TIMEOUT");
    default:
      throw TransientError(cause, "check the network, https_proxy and HF_ENDPOINT");
  }
}

}  // namespace

template <class Value>
void HttpGet::set(CURLoption option, Value value) {
  if (const CURLcode result = curl_easy_setopt(curl_.get(), option, value); result != CURLE_OK) {
    throw Error(fmt::format("libcurl refuses a setting: {}", curl_easy_strerror(result)));
  }
}

// libcurl reads the proxy variables itself, but leaves those for certificates to its callers.
HttpGet::HttpGet(const std::string& url, uint64_t offset, const Settings& settings,
                 const std::string& token) {
  if (!curl_) throw std::bad_alloc();
  const auto set_text = [this](CURLoption option, const std::string& text) {
    if (!text.empty()) set(option, text.c_str());
  };
  set_text(CURLOPT_URL, url);
  set_text(CURLOPT_PROTOCOLS_STR, "http,https");
  set_text(CURLOPT_USERAGENT, "limn");
  set_text(CURLOPT_CAINFO, settings.certificate_file);
  set_text(CURLOPT_CAPATH, settings.certificate_folder);
  if (offset > 0) set_text(CURLOPT_RANGE, fmt::format("{}-", offset));
  if (!token.empty()) set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
  set_text(CURLOPT_XOAUTH2_BEARER, token);
  // Otherwise libcurl replaces the process's SIGPIPE handler during each transfer.
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, kMostRedirects);
  set(CURLOPT_CONNECTTIMEOUT, settings.stall_seconds);
  set(CURLOPT_LOW_SPEED_TIME, settings.stall_seconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_BUFFERSIZE, kBufferBytes);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_XFERINFOFUNCTION, &on_progress);
  set(CURLOPT_WRITEFUNCTION, &on_body);
}

void HttpGet::perform(const Progress& progress, const std::function<bool()>& accept,
                      const std::function<void(std::span<const std::byte>)>& receive) {
  Transfer transfer{progress, accept, receive};
  std::array<char, CURL_ERROR_SIZE> reason{};
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_XFERINFODATA, &transfer);
  set(CURLOPT_ERRORBUFFER, reason.data());
  const CURLcode result = curl_easy_perform(curl_.get());
  set(CURLOPT_ERRORBUFFER, static_cast<char*>(nullptr));

  if (transfer.failure) std::rethrow_exception(transfer.failure);
  progress.throw_if_cancelled();
  if (transfer.accepted == false) return;
  if (result != CURLE_OK) fail(result, reason[0] != 0 ? reason.data() : curl_easy_strerror(result));
  if (!transfer.accepted) accept();  // The body was empty.
}

long HttpGet::number(CURLINFO info) const {
  long value = 0;
  curl_easy_getinfo(curl_.get(), info, &value);
  return value;
}

long HttpGet::status() const { return number(CURLINFO_RESPONSE_CODE); }

bool HttpGet::redirected() const { return number(CURLINFO_REDIRECT_COUNT) > 0; }

std::string HttpGet::header(const char* name) const {
  curl_header* found = nullptr;
  return curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK
             ? found->value
             : "";
}

std::string HttpGet::first_header(const char* name) const {
  curl_header* found = nullptr;
  for (int response = 0;; ++response) {
    const CURLHcode result = curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, response, &found);
    if (result != CURLHE_MISSING) return result == CURLHE_OK ? found->value : "";
  }
}

std::optional<std::chrono::seconds> HttpGet::retry_after() const {
  // The hub's own header is such as `"resolvers";r=0;t=55`: no requests remain for 55 seconds.
  constexpr std::string_view kSpent = ";r=0;t=";
  std::string limit = header("RateLimit");
  std::erase(limit, ' ');
  if (const size_t at = limit.find(kSpent); at != std::string::npos) {
    // One more second, as huggingface_hub waits, since the count is in whole seconds.
    if (const auto time = parse_count(limit.substr(at + kSpent.size())))
      return std::chrono::seconds(*time + 1);
  }
  if (header("Retry-After") == "0") return std::chrono::seconds(0);
  // libcurl reads both a number and a date, and gives 0 for no header.
  curl_off_t time = 0;
  curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &time);
  return time > 0 ? std::optional(std::chrono::seconds(time)) : std::nullopt;
}

}  // namespace limn::hub
