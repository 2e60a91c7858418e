#include "limn/report/progress_display.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "limn/process/log.h"
#include "limn/process/process_progress.h"

namespace limn {
namespace {

constexpr double kRedrawSeconds = 0.1;
/// A task that is shorter than this leaves nothing in the log.
constexpr double kQuietSeconds = 10;
constexpr double kLongestSilenceSeconds = 60;
/// The rate forgets older work, so that it follows a change of pace such as fine-tuning.
constexpr double kRateMemorySeconds = 60;
constexpr int kNarrowestBar = 10;
constexpr int kWidestBar = 30;

std::string duration_text(double seconds) {
  const int64_t whole = std::llround(std::min(seconds, 1e9));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

/// The start of `text` that fits, on one line. A line that wrapped could not be redrawn, so any
/// character that may be a wide one (three bytes or more) counts as two columns.
std::string fit(std::string_view text, int columns) {
  std::string line;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    const bool continuation = (byte & 0xC0) == 0x80;
    if (!continuation) columns -= byte >= 0xE0 ? 2 : 1;
    if (columns < 0) break;
    line += byte < ' ' ? ' ' : character;
  }
  return line;
}

/// Tracks one task's progress and rate, and formats them.
class Meter {
 public:
  Meter(const Progress::Task& task, double now)
      : title_(task.title),
        in_bytes_(task.unit == "bytes"),
        unit_(in_bytes_ ? "MB" : task.unit),
        total_(task.total),
        done_(task.already_done),
        started_(now),
        updated_(now) {}

  void update(int64_t done, std::string_view note, double now) {
    const double seconds = now - updated_;
    const double kept = std::exp(-seconds / kRateMemorySeconds);
    recent_work_ = recent_work_ * kept + static_cast<double>(std::max<int64_t>(done - done_, 0));
    recent_seconds_ = recent_seconds_ * kept + seconds;
    done_ = done;
    note_ = note;
    updated_ = now;
  }

  /// Excludes the time that a nested task took from this task's rate.
  void skip(double seconds) { updated_ += seconds; }
  double age(double now) const { return now - started_; }

  std::string plain_line() const {
    const std::string share = has_total() ? fmt::format("{}%, ", percent()) : "";
    return fmt::format("{}: {}{}", title_, share, details());
  }

  std::string bar_line(int columns) const {
    if (!has_total()) return fit(plain_line(), columns);
    const std::string head = fmt::format("{} {:3}% ", title_, percent());
    const std::string tail = details();
    // On a narrow terminal the bar shrinks first. It does so in steps, or its width would jitter as
    // the figures change.
    const int room = columns - static_cast<int>(head.size() + tail.size() + 3);
    const int width = std::min(room / kNarrowestBar * kNarrowestBar, kWidestBar);
    if (width <= 0) return fit(head + tail, columns);
    const std::string filled(percent() * width / 100, '=');
    return fmt::format("{}[{:<{}}] {}", head, filled, width, fit(tail, columns));
  }

  std::string summary(double now) const {
    return fmt::format("{}: {} in {}", title_, count(), duration_text(age(now)));
  }

 private:
  bool has_total() const { return total_ > 0; }
  int64_t percent() const { return std::clamp<int64_t>(done_, 0, total_) * 100 / total_; }
  double in_units(double amount) const { return in_bytes_ ? amount / 1e6 : amount; }

  std::string count() const {
    const auto number = [this](int64_t amount) {
      return fmt::format("{:.{}f}", in_units(static_cast<double>(amount)), in_bytes_ ? 1 : 0);
    };
    if (!has_total()) return fmt::format("{} {}", number(done_), unit_);
    return fmt::format("{}/{} {}", number(done_), number(total_), unit_);
  }

  std::string details() const {
    std::string text = count();
    if (recent_work_ > 0 && recent_seconds_ > 0) {
      const double rate = recent_work_ / recent_seconds_;
      const double shown = in_units(rate);
      const int decimals = (shown < 1 ? 1 : 0) + (shown < 100 ? 1 : 0);
      text += fmt::format(", {:.{}f} {}/s", shown, decimals, unit_);
      if (done_ < total_) {
        text += fmt::format(", {} left", duration_text(static_cast<double>(total_ - done_) / rate));
      }
    }
    return note_.empty() ? text : text + ", " + note_;
  }

  std::string title_;
  bool in_bytes_;
  std::string unit_;
  std::string note_;
  int64_t total_;
  int64_t done_;
  double started_;
  double updated_;
  double recent_work_ = 0;
  double recent_seconds_ = 0;
};

class Display : public ProcessProgress {
 public:
  explicit Display(ProgressConsole console)
      : console_(std::move(console)), terminal_(console_.columns() > 0) {}

  void begin(const Task& task) override {
    const double now = console_.seconds();
    tasks_.push_back({Meter(task, now), now + kQuietSeconds});
    if (terminal_) show(now);
  }

  void update(int64_t done, std::string_view note) override {
    if (tasks_.empty()) return;
    const double now = console_.seconds();
    tasks_.back().meter.update(done, note, now);
    if (now >= tasks_.back().due) show(now);
  }

  void end() noexcept override {
    if (tasks_.empty()) return;
    const double now = console_.seconds();
    const Meter ended = std::move(tasks_.back().meter);
    tasks_.pop_back();
    if (!tasks_.empty()) tasks_.back().meter.skip(ended.age(now));
    if (terminal_ && tasks_.empty()) console_.set_status("");
    if (terminal_ && !tasks_.empty()) show(now);
    if (ended.age(now) >= kQuietSeconds) console_.log(ended.summary(now));
  }

 private:
  struct OpenTask {
    Meter meter;
    double due;  ///< When it is next shown.
  };

  void show(double now) {
    auto& [meter, due] = tasks_.back();
    if (terminal_) {
      // Some terminals wrap as soon as the last column is written.
      console_.set_status(meter.bar_line(console_.columns() - 1));
      due = now + kRedrawSeconds;
    } else {
      console_.log(meter.plain_line());
      // Log lines become rarer as a task ages, so that a run of days leaves a readable log.
      due = now + std::clamp(meter.age(now) / 2, kQuietSeconds, kLongestSilenceSeconds);
    }
  }

  ProgressConsole console_;
  bool terminal_;
  std::vector<OpenTask> tasks_;
};

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int terminal_columns() {
  const char* kind = std::getenv("TERM");
  if (::isatty(STDERR_FILENO) == 0 || (kind != nullptr && std::string_view(kind) == "dumb")) {
    return 0;
  }
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::unique_ptr<Progress> make_progress_display() {
  return make_progress_display({steady_seconds, terminal_columns, set_status_line, log_info});
}

std::unique_ptr<Progress> make_progress_display(ProgressConsole console) {
  return std::make_unique<Display>(std::move(console));
}

}  // namespace limn
