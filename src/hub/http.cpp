#include "http.h"

#include <fmt/format.h>

#include <new>
#include <utility>

#include "limn/core/interrupt.h"
#include "text.h"

namespace limn::hub {
namespace {

constexpr int kPollMilliseconds = 100;
constexpr long kBufferBytes = 1 << 18;

class Url {
 public:
  explicit Url(const std::string& address) { go_to(address); }

  /// `address` may be relative to the present one.
  void go_to(const std::string& address) {
    if (curl_url_set(url_.get(), CURLUPART_URL, address.c_str(), 0) != CURLUE_OK ||
        (part(CURLUPART_SCHEME) != "http" && part(CURLUPART_SCHEME) != "https")) {
      throw Error(fmt::format("'{}' is not an http or https address; check HF_ENDPOINT", address));
    }
  }

  std::string text() const { return part(CURLUPART_URL); }
  std::string origin() const {
    return fmt::format("{}://{}:{}", part(CURLUPART_SCHEME), ascii_lower_case(part(CURLUPART_HOST)),
                       part(CURLUPART_PORT, CURLU_DEFAULT_PORT));
  }

 private:
  std::string part(CURLUPart which, unsigned flags = 0) const {
    char* text = nullptr;
    if (curl_url_get(url_.get(), which, &text, flags) != CURLUE_OK) return "";
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return text;
  }

  std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url_{curl_url(), curl_url_cleanup};
};

std::string_view remedy_for(CURLcode result) {
  switch (result) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return "point CURL_CA_BUNDLE or SSL_CERT_FILE at your network's certificates";
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
      return "check the network, https_proxy and HF_ENDPOINT";
    default:
      return "run the command again";
  }
}

}  // namespace

Response::Response(const std::string& url, uint64_t offset, const Settings& settings)
    : url_(url),
      origin_(Url(url).origin()),
      stall_limit_(settings.stall_limit),
      transfer_(curl_easy_init(), curl_easy_cleanup),
      driver_(curl_multi_init(), curl_multi_cleanup) {
  if (!transfer_ || !driver_) throw std::bad_alloc();
  configure(offset, settings);
  if (curl_multi_add_handle(driver_.get(), transfer_.get()) != CURLM_OK) throw std::bad_alloc();
  try {
    wait_for_body();
  } catch (...) {
    curl_multi_remove_handle(driver_.get(), transfer_.get());
    throw;
  }
}

Response::~Response() { curl_multi_remove_handle(driver_.get(), transfer_.get()); }

// libcurl reads the proxy variables itself, but leaves those for certificates to its callers.
void Response::configure(uint64_t offset, const Settings& settings) {
  const auto set = [this](CURLoption option, auto value) {
    const CURLcode result = curl_easy_setopt(transfer_.get(), option, value);
    if (result != CURLE_OK) {
      throw Error(fmt::format("libcurl refuses a setting: {}", curl_easy_strerror(result)));
    }
  };
  const auto set_text = [&set](CURLoption option, const std::string& text) {
    if (!text.empty()) set(option, text.c_str());
  };
  set_text(CURLOPT_URL, url_);
  set_text(CURLOPT_USERAGENT, "limn");
  set_text(CURLOPT_CAINFO, settings.certificate_file);
  set_text(CURLOPT_CAPATH, settings.certificate_folder);
  if (offset > 0) set_text(CURLOPT_RANGE, fmt::format("{}-", offset));
  if (!settings.token.empty() && origin_ == Url(settings.endpoint).origin()) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set_text(CURLOPT_XOAUTH2_BEARER, settings.token);
  }
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_BUFFERSIZE, kBufferBytes);
  set(CURLOPT_ERRORBUFFER, reason_.data());
  set(CURLOPT_HEADERFUNCTION, &on_header);
  set(CURLOPT_HEADERDATA, this);
  set(CURLOPT_WRITEFUNCTION, &on_body);
  set(CURLOPT_WRITEDATA, this);
}

long Response::status() const {
  long code = 0;
  curl_easy_getinfo(transfer_.get(), CURLINFO_RESPONSE_CODE, &code);
  return code;
}

std::string Response::header(const std::string& name) const {
  const auto found = headers_.find(name);
  return found == headers_.end() ? "" : found->second;
}

std::string Response::redirect() const {
  const std::string location = header("location");
  if (status() / 100 != 3 || location.empty()) return "";
  Url target(url_);
  target.go_to(location);
  return target.text();
}

std::string Response::read() {
  wait_for_body();
  return std::exchange(body_, {});
}

/// Whatever arrived before a failure is handed over first, so that it need not be fetched again.
void Response::wait_for_body() {
  last_heard_ = Clock::now();
  while (body_.empty() && !result_) {
    throw_if_interrupted();
    int count = 0;
    const CURLMcode result = curl_multi_perform(driver_.get(), &count);
    if (result != CURLM_OK) throw Error(curl_multi_strerror(result));
    if (const CURLMsg* end = curl_multi_info_read(driver_.get(), &count)) {
      result_ = end->data.result;
    } else if (Clock::now() - last_heard_ > stall_limit_) {
      throw NetworkError(fmt::format(
          "{} sent nothing for {:g} s; run the command again, or raise HF_HUB_DOWNLOAD_TIMEOUT",
          origin_, stall_limit_.count()));
    } else if (body_.empty()) {
      curl_multi_poll(driver_.get(), nullptr, 0, kPollMilliseconds, nullptr);
    }
  }
  if (body_.empty() && *result_ != CURLE_OK) {
    const char* reason = reason_[0] != '\0' ? reason_.data() : curl_easy_strerror(*result_);
    throw NetworkError(
        fmt::format("the connection to {} failed ({}); {}", origin_, reason, remedy_for(*result_)));
  }
}

size_t Response::on_header(char* data, size_t size, size_t count, void* self) {
  auto& response = *static_cast<Response*>(self);
  const std::string_view line(data, size * count);
  if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    response.headers_[ascii_lower_case(trimmed(line.substr(0, colon)))] =
        trimmed(line.substr(colon + 1));
  }
  response.last_heard_ = Clock::now();
  return line.size();
}

size_t Response::on_body(char* data, size_t size, size_t count, void* self) {
  auto& response = *static_cast<Response*>(self);
  response.body_.append(data, size * count);
  response.last_heard_ = Clock::now();
  return size * count;
}

}  // namespace limn::hub
