#include "download.h"

#include <fmt/format.h>

#include <charconv>
#include <memory>
#include <optional>

#include "http.h"
#include "integrity.h"
#include "limn/core/log.h"
#include "text.h"

namespace limn::hub {
namespace {

namespace fs = std::filesystem;

constexpr int kMostRedirects = 10;
constexpr int kMostAttempts = 5;
constexpr long kOk = 200;
constexpr long kPartialContent = 206;

/// What servers have said about the file. A mirror may say none of it.
struct Facts {
  std::string commit;
  std::string sha256;
  std::optional<uint64_t> size;
};

struct Answer {
  Facts facts;
  std::string url;  ///< Where the redirects ended.
  std::unique_ptr<Response> response;
};

std::optional<uint64_t> parse_size(const std::string& text) {
  uint64_t size = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), size);
  return result.ec == std::errc() ? std::optional(size) : std::nullopt;
}

/// The first word counts, since the hub speaks before the file servers that it redirects to.
void learn(Facts& facts, const Response& response) {
  const bool has_file = response.status() == kOk;
  const std::string commit = response.header("x-repo-commit");
  if (facts.commit.empty() && is_hex(commit, kCommitDigits)) facts.commit = commit;

  // A file server's ETag can look like a SHA-256 without being one. The hub's own is one.
  std::string tag = response.header("x-linked-etag");
  if (tag.empty() && has_file && !commit.empty()) tag = response.header("etag");
  tag = trimmed(tag, "W/\"");
  if (facts.sha256.empty() && is_hex(tag, kSha256Digits)) facts.sha256 = tag;

  if (!facts.size) facts.size = parse_size(response.header("x-linked-size"));
  if (!facts.size && has_file) facts.size = parse_size(response.header("content-length"));
}

std::string explain_refusal(long status, const std::string& file) {
  // The hub answers 401 for a model that does not exist, so as not to reveal private ones.
  if (status == 401 || status == 403) {
    return "check the name, and set HF_TOKEN to a valid token if the model is private or gated";
  }
  if (status == 404) return fmt::format("check the name, and that the model has a {}", file);
  return "try again later";
}

/// GET and never HEAD, which some mirrors refuse.
Answer ask(std::string url, const Settings& settings) {
  const std::string file = url.substr(url.rfind('/') + 1);
  Facts facts;
  for (int hop = 0; hop <= kMostRedirects; ++hop) {
    auto response = std::make_unique<Response>(url, 0, settings);
    learn(facts, *response);
    const long status = response->status();
    if (status == kOk) return {facts, url, std::move(response)};
    url = response->redirect();
    if (url.empty()) {
      throw Error(
          fmt::format("the server answered HTTP {}; {}", status, explain_refusal(status, file)));
    }
  }
  throw Error("the server's redirects never end; check HF_ENDPOINT and any proxy");
}

/// Makes `answer` deliver the bytes from `offset` on, if the server is able to.
bool skip_to(uint64_t offset, Answer& answer, const Settings& settings) {
  auto rest = std::make_unique<Response>(answer.url, offset, settings);
  if (rest->status() != kPartialContent ||
      !rest->header("content-range").starts_with(fmt::format("bytes {}-", offset))) {
    return false;
  }
  answer.response = std::move(rest);
  return true;
}

void receive(Answer& answer, File& file, Progress& progress) {
  const std::optional<uint64_t> size = answer.facts.size;
  uint64_t done = file.size();
  ProgressScope task(progress,
                     {.title = "downloading",
                      .unit = "bytes",
                      .total = size ? static_cast<int64_t>(*size) : Progress::kUnknownTotal,
                      .already_done = static_cast<int64_t>(done)});
  while (done <= size.value_or(done)) {
    const std::string piece = answer.response->read();
    if (piece.empty()) break;
    file.write_at(done, std::as_bytes(std::span(piece)));
    done += piece.size();
    task.update(static_cast<int64_t>(done));
  }
  if (done < size.value_or(done)) {
    throw NetworkError(fmt::format(
        "the connection closed after {} of {} bytes; run the command again", done, *size));
  }
  file.sync();
}

/// Returns the file's SHA-256. A bad file is removed, so that nothing is ever built on it.
std::string verify(const File& file, const Facts& facts) {
  std::string sha256 = sha256_of(file);
  std::string fault = safetensors_fault(file);
  if (fault.empty() && !facts.sha256.empty() && sha256 != facts.sha256) {
    fault = "its SHA-256 is not the one that the server named";
  }
  if (fault.empty()) return sha256;
  fs::remove(file.path());
  throw Error(fmt::format(
      "what arrived was discarded because {}; run the command again, and check HF_ENDPOINT and "
      "any proxy if it happens twice",
      fault));
}

class Download {
 public:
  Download(const ModelCache& cache, const Settings& settings, Progress& progress)
      : cache_(cache), settings_(settings), progress_(progress) {}

  Path run(const std::string& url) {
    for (int attempt = 1;; ++attempt) {
      gained_ = false;
      try {
        return try_once(url);
      } catch (const NetworkError&) {
        if (!gained_ || attempt == kMostAttempts) throw;
        log_warning("the download broke off; continuing it");
      }
    }
  }

 private:
  Path try_once(const std::string& url) {
    Answer answer = ask(url, settings_);
    const Facts& facts = answer.facts;
    if (has_blob(facts.sha256)) return cache_.publish(facts.sha256, facts.commit);

    File partial(cache_.partial(facts.sha256), File::Mode::kUpdate);
    fill(partial, answer);
    const std::string sha256 = verify(partial, facts);
    fs::rename(partial.path(), cache_.blob(sha256));
    return cache_.publish(sha256, facts.commit);
  }

  /// A new commit often leaves the weights as they were.
  bool has_blob(const std::string& sha256) const {
    return !sha256.empty() && fs::is_regular_file(cache_.blob(sha256)) &&
           sha256_of(File(cache_.blob(sha256), File::Mode::kRead)) == sha256;
  }

  void fill(File& partial, Answer& answer) {
    // Only a checksum could show that an old start and a new end belong to the same file.
    const bool resumable = !answer.facts.sha256.empty();
    const uint64_t kept = partial.size();
    if (resumable && kept == answer.facts.size) return;
    if (!resumable || kept == 0 || !skip_to(kept, answer, settings_)) partial.resize(0);
    try {
      receive(answer, partial, progress_);
    } catch (const Error&) {
      gained_ = resumable && partial.size() > kept;
      if (!resumable) fs::remove(partial.path());
      throw;
    }
  }

  const ModelCache& cache_;
  const Settings& settings_;
  Progress& progress_;
  bool gained_ = false;  ///< Whether the last attempt left more to build on than it found.
};

std::string url_of(const std::string& name, const std::string& file, const Settings& settings) {
  return fmt::format("{}/{}/resolve/main/{}", settings.endpoint, name, file);
}

}  // namespace

std::string weights_url(const std::string& name, const Settings& settings) {
  return url_of(name, kWeightsFile, settings);
}

std::string download_text(const std::string& name, const std::string& file,
                          const Settings& settings) {
  constexpr size_t kMostBytes = 16 << 20;
  const Answer answer = ask(url_of(name, file, settings), settings);
  std::string text;
  for (std::string piece; !(piece = answer.response->read()).empty();) {
    text += piece;
    if (text.size() > kMostBytes) throw Error("it is far too large");
  }
  // A proxy's page of its own must not be kept in the file's place.
  if (!trimmed(text).starts_with('{')) throw Error("what arrived is not JSON");
  return text;
}

Path download(const std::string& name, const ModelCache& cache, const Settings& settings,
              Progress& progress) {
  return Download(cache, settings, progress).run(weights_url(name, settings));
}

}  // namespace limn::hub
