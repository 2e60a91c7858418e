#include "child.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <nlohmann/json.hpp>
#include <thread>

#include "limn/core/error.h"
#include "limn/process/interrupt.h"

namespace limn::doctor {
namespace {

using Clock = std::chrono::steady_clock;
using nlohmann::json;

constexpr const char* kSickDriver =
    "look at nvidia-smi and dmesg; the machine may need a reboot. If they show nothing, please "
    "report this";

void send(int pipe, const json& message) {
  dprintf(pipe, "%s\n", message.dump(-1, ' ', false, json::error_handler_t::replace).c_str());
}

[[noreturn]] void be_the_child(const std::function<void(const Messenger&)>& body, int pipe) {
  try {
    body(Messenger(pipe));
  } catch (const std::exception& error) {
    send(pipe, {{"error", error.what()}});
  }
  // The parent's objects, and its buffered output, are not ours to finish.
  _exit(0);
}

class Child {
 public:
  explicit Child(const std::function<void(const Messenger&)>& body) {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) == 0) id_ = fork();
    if (id_ < 0) {
      throw Error(fmt::format("cannot start a process: {}", std::strerror(errno)));
    }
    close(ends[id_ == 0 ? 0 : 1]);
    if (id_ == 0) be_the_child(body, ends[1]);
    pipe_ = ends[0];
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  /// One that is stuck in the driver cannot be ended, so there is no waiting for it.
  ~Child() {
    close(pipe_);
    if (!status_) kill(id_, SIGKILL);
  }

  /// The whole lines that arrive within a moment.
  std::vector<json> listen() {
    pollfd watched{pipe_, POLLIN, 0};
    std::array<char, 4096> buffer{};
    const ssize_t count =
        poll(&watched, 1, 100) > 0 ? read(pipe_, buffer.data(), buffer.size()) : -1;
    if (count > 0) unread_.append(buffer.data(), count);
    if (int status = 0; count == 0 && waitpid(id_, &status, WNOHANG) != 0) status_ = status;
    if (count == 0 && !status_) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    std::vector<json> messages;
    for (size_t end = 0; (end = unread_.find('\n')) != std::string::npos;
         unread_.erase(0, end + 1)) {
      messages.push_back(json::parse(unread_.substr(0, end)));
    }
    return messages;
  }

  /// As waitpid gives it, once the child has ended.
  const std::optional<int>& status() const { return status_; }

 private:
  pid_t id_ = -1;
  int pipe_ = -1;
  std::string unread_;
  std::optional<int> status_;
};

}  // namespace

void Messenger::begin(const std::string& name) const { send(pipe_, {{"begin", name}}); }

void Messenger::report(const Check& check) const {
  send(pipe_, {{"name", check.name},
               {"status", check.status},
               {"detail", check.detail},
               {"remedy", check.remedy}});
}

void run_in_child(const std::function<void(const Messenger&)>& body,
                  std::optional<std::chrono::duration<double>> patience, const Report& report) {
  Child child(body);
  std::string current;
  for (auto heard = Clock::now(); !child.status();) {
    throw_if_interrupted();
    for (const json& message : child.listen()) {
      heard = Clock::now();
      if (message.contains("begin")) {
        current = message["begin"];
      } else if (message.contains("error")) {
        report(Check{current}.fail(message["error"], "mend that, and run limn doctor again"));
      } else {
        report({message["name"], message["status"], message["detail"], message["remedy"]});
      }
    }
    if (patience && Clock::now() - heard > *patience) {
      return report(Check{current}.fail(
          fmt::format("there was no answer within {:g} seconds", patience->count()),
          std::string("raise ``time_limit``, or ") + kSickDriver));
    }
  }
  if (const int status = *child.status(); WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
    report(Check{current}.fail("the check was killed, most likely for want of host memory",
                               "raise the job's memory limit, or lower ``micro_batch``"));
  } else if (status != 0) {
    report(Check{current}.fail(
        fmt::format("the check crashed ({})",
                    WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "a library ended it"),
        kSickDriver));
  }
}

}  // namespace limn::doctor
