#include "download.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>

#include "http.h"
#include "integrity.h"
#include "text.h"

namespace limn::hub {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr long kOk = 200;
constexpr long kPartialContent = 206;
constexpr long kRangeNotSatisfiable = 416;
// The statuses to retry and the pauses between attempts are huggingface_hub's.
constexpr std::array kBusyStatuses{408, 429, 500, 502, 503, 504};
constexpr std::array kBackOff{1s, 2s, 4s, 8s, 8s};
/// A job that holds GPUs had better end than wait for longer.
constexpr std::chrono::seconds kLongestWait = 10min;

/// Returns the SHA-256 that the response's headers declare, or an empty string.
std::string named_sha256(const HttpGet& get) {
  // A file server's ETag can look like a SHA-256 without being one. The hub's own is one.
  std::string tag = get.first_header("X-Linked-Etag");
  if (tag.empty() && !get.header("X-Repo-Commit").empty()) tag = get.header("ETag");
  tag = trimmed(tag, "W/\"");
  return is_hex(tag, kSha256Digits) ? tag : "";
}

/// One request, and what its response adds to the partial file.
class Attempt {
 public:
  /// `offset` is where to ask for the file from. It changes to where the next attempt should.
  Attempt(const ModelCache& cache, const std::string& file, uint64_t& offset, Progress& progress)
      : cache_(cache), file_(file), offset_(offset), progress_(progress) {}
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;

  ~Attempt() {
    // A partial file without a checksum is not kept, since nothing could show that a later download
    // continues the same file.
    std::error_code ignored;
    if (partial_ && sha256_.empty()) fs::remove(partial_->path(), ignored);
  }

  /// Returns nothing if the request must be made again from another offset.
  std::optional<Response> run(HttpGet& get) {
    get.perform(
        progress_, [&] { return start(get); }, [&](auto bytes) { append(bytes); });
    if (ask_again_) return std::nullopt;
    if (partial_) response_.sha256 = finish();
    return response_;
  }

 private:
  /// Examines the response's headers, and returns whether its body is wanted.
  bool start(const HttpGet& get) {
    const long status = get.status();
    if (std::ranges::count(kBusyStatuses, status) > 0) {
      throw TransientError(fmt::format("the server answered HTTP {}", status), "try again later",
                           get.retry_after());
    }
    response_ = {status, get.header("X-Error-Code"), get.redirected()};
    if (const std::string commit = get.first_header("X-Repo-Commit"); is_hex(commit, kCommitDigits))
      response_.commit = commit;
    const bool ranged =
        offset_ > 0 && (status == kPartialContent || status == kRangeNotSatisfiable);
    if (status != kOk && !ranged) return false;

    sha256_ = named_sha256(get);
    // A new commit often has the same weights, which the cache then holds already.
    if (has_blob()) {
      response_.sha256 = sha256_;
      return false;
    }
    size_ = parse_count(get.first_header("X-Linked-Size"));
    if (!size_ && !ranged) size_ = parse_count(get.header("Content-Length"));
    if (!place_body(get, ranged)) return false;
    // A progress bar for a small file would only flicker.
    if (file_.ends_with(".json")) return true;
    task_.emplace(progress_, Progress::Task{.title = "downloading",
                                            .unit = "bytes",
                                            .total = size_ ? static_cast<int64_t>(*size_)
                                                           : Progress::kUnknownTotal,
                                            .already_done = static_cast<int64_t>(done_)});
    return true;
  }

  bool has_blob() const {
    return !sha256_.empty() && fs::is_regular_file(cache_.blob(sha256_)) &&
           sha256_of(File(cache_.blob(sha256_), File::Mode::kRead), progress_) == sha256_;
  }

  /// Opens the partial file. Returns false if the body is not the part that this file lacks.
  bool place_body(const HttpGet& get, bool ranged) {
    partial_.emplace(cache_.partial(sha256_), File::Mode::kUpdate);
    done_ = sha256_.empty() ? 0 : partial_->size();
    if (done_ > 0 && done_ == size_) return false;
    if (ranged && done_ == offset_ &&
        get.header("Content-Range").starts_with(fmt::format("bytes {}-", done_))) {
      return true;
    }
    // The partial file is named by the checksum, which is known only now. Resuming an earlier run's
    // download therefore takes a second request.
    if (offset_ > 0) done_ = 0;
    partial_->resize(done_);
    offset_ = done_;
    ask_again_ = ranged || done_ > 0;
    return !ask_again_;
  }

  void append(std::span<const std::byte> bytes) {
    partial_->write_at(done_, bytes);
    done_ += bytes.size();
    if (done_ > size_.value_or(done_)) discard("it is longer than the server said");
    if (!sha256_.empty()) offset_ = done_;
    if (task_) task_->update(static_cast<int64_t>(done_));
  }

  /// Returns the file's SHA-256.
  std::string finish() {
    if (done_ < size_.value_or(done_)) {
      throw TransientError(fmt::format("the connection closed after {} of {} bytes", done_, *size_),
                           "check the network");
    }
    partial_->sync();
    if (const std::string fault = find_corruption(*partial_, file_); !fault.empty()) discard(fault);
    std::string sha256 = sha256_of(*partial_, progress_);
    if (!sha256_.empty() && sha256 != sha256_)
      discard("its SHA-256 is not the one that the server named");
    fs::rename(partial_->path(), cache_.blob(sha256));
    return sha256;
  }

  /// Removes a bad file, so that nothing is ever built on it.
  [[noreturn]] void discard(const std::string& fault) const {
    fs::remove(partial_->path());
    throw Error(fmt::format(
        "what arrived was discarded because {}; run the command again, and check HF_ENDPOINT and "
        "any proxy if it happens twice",
        fault));
  }

  const ModelCache& cache_;
  const std::string& file_;
  uint64_t& offset_;
  Progress& progress_;

  Response response_;
  std::string sha256_;
  std::optional<uint64_t> size_;
  std::optional<File> partial_;
  std::optional<ProgressScope> task_;
  uint64_t done_ = 0;
  bool ask_again_ = false;
};

/// Waits before another attempt, or throws if there is to be none.
void back_off(const TransientError& error, size_t failures, const std::string& file,
              const Client& client) {
  if (failures > kBackOff.size()) {
    throw Error(
        fmt::format("{}, at the last of {} attempts; {}", error.what(), failures, error.remedy));
  }
  const std::chrono::seconds wait = error.retry_after.value_or(kBackOff[failures - 1]);
  if (wait > kLongestWait) {
    throw Error(fmt::format("{} and asks for a pause of {} s; try again after that", error.what(),
                            wait.count()));
  }
  client.progress.log(LogLevel::kWarning, fmt::format("{}: {}; trying again in {} s", file,
                                                      error.what(), wait.count()));
  client.sleep(wait, client.progress);
}

}  // namespace

// This uses only GET, because some mirrors refuse HEAD.
Response download(const std::string& url, const std::string& token, const ModelCache& cache,
                  const Client& client) {
  const std::string file = url.substr(url.rfind('/') + 1);
  uint64_t offset = 0;
  uint64_t furthest = 0;
  for (size_t failures = 0;;) {
    try {
      HttpGet get(url, offset, client.settings, token);
      if (const auto response = Attempt(cache, file, offset, client.progress).run(get))
        return *response;
    } catch (const TransientError& error) {
      // A large file may break off many times, so only attempts that gain nothing count.
      failures = offset > furthest ? 1 : failures + 1;
      furthest = std::max(furthest, offset);
      back_off(error, failures, file, client);
    }
  }
}

}  // namespace limn::hub
