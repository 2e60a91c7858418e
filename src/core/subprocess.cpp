#include "limn/core/subprocess.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "limn/core/error.h"

namespace limn {
namespace {

constexpr const char* kLogName = "stderr";
constexpr size_t kLongestLine = 1 << 20;

/// Returns an error number, or 0.
int spawn(std::vector<std::string>& command, int socket, const Path& log, pid_t& child) {
  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

Subprocess::Subprocess(std::vector<std::string> command, std::chrono::seconds timeout,
                       const Progress& progress)
    : name_(command.front()), timeout_(timeout), progress_(progress) {
  // Unlike a pipe, a socket can be written to without the risk of SIGPIPE.
  std::array<int, 2> ends{-1, -1};
  const int error = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0
                        ? spawn(command, ends[1], folder_.path() / kLogName, child_)
                        : errno;
  close(ends[1]);
  socket_ = ends[0];
  if (error == 0) return;
  close(socket_);
  throw Error(fmt::format("cannot start {}: {}", name_, std::generic_category().message(error)));
}

Subprocess::~Subprocess() {
  close(socket_);
  kill(child_, SIGKILL);
  waitpid(child_, nullptr, 0);
}

void Subprocess::write_line(std::string line) {
  line += '\n';
  for (std::string_view unsaid = line; !unsaid.empty();) {
    wait_for(POLLOUT);
    const ssize_t count = send(socket_, unsaid.data(), unsaid.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0 && errno != EAGAIN) fail("ended early");
    if (count > 0) unsaid.remove_prefix(count);
  }
}

std::string Subprocess::read_line() {
  while (unread_.find('\n') == std::string::npos) {
    if (unread_.size() > kLongestLine) fail("wrote a line without end");
    wait_for(POLLIN);
    std::array<char, 4096> buffer{};
    const ssize_t count = read(socket_, buffer.data(), buffer.size());
    if (count <= 0) fail("ended early");
    unread_.append(buffer.data(), count);
  }
  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return line;
}

void Subprocess::wait_for(short event) const {
  const auto deadline = std::chrono::steady_clock::now() + timeout_;
  for (pollfd watched{socket_, event, 0}; poll(&watched, 1, 100) <= 0;) {
    progress_.throw_if_cancelled();
    if (std::chrono::steady_clock::now() < deadline) continue;
    fail(fmt::format("gave no answer in {} seconds", timeout_.count()));
  }
}

void Subprocess::fail(std::string_view what) const {
  // Ctrl-C also ends the child, which must then be reported as a cancellation and not as a failure.
  progress_.throw_if_cancelled();
  const std::string log = read_start(File(folder_.path() / kLogName, File::Mode::kRead), 300);
  const std::string first_line = log.substr(0, log.find('\n'));
  throw Error(fmt::format("{} {}{}{}", name_, what, log.empty() ? "" : ": ", first_line));
}

}  // namespace limn
