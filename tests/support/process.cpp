#include "support/process.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "limn/core/error.h"

namespace limn::test {
namespace {

[[noreturn]] void become(Words command, const Launch& launch, const Path& streams) {
  dup2(open((streams / "in").c_str(), O_RDONLY), STDIN_FILENO);
  dup2(open((streams / "out").c_str(), O_WRONLY), STDOUT_FILENO);
  dup2(open((streams / "err").c_str(), O_WRONLY), STDERR_FILENO);
  if (!launch.folder.empty() && chdir(launch.folder.c_str()) != 0) _exit(126);
  // No test may reach the real hub by leaving a default in place.
  setenv("HF_HUB_OFFLINE", "1", 1);
  for (const auto& [name, value] : launch.environment) setenv(name.c_str(), value.c_str(), 1);
  if (launch.file_size_limit > 0) {
    const rlimit limit{launch.file_size_limit, launch.file_size_limit};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  std::vector<char*> pointers;
  for (std::string& word : command) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  execvp(pointers[0], pointers.data());
  _exit(127);
}

bool has_ended(pid_t id) {
  siginfo_t info{};
  return waitid(P_PID, id, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

}  // namespace

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Process::Process(const Words& command, const Launch& launch) {
  streams_.write("in", launch.input);
  streams_.write("out", "");
  streams_.write("err", "");
  id_ = fork();
  if (id_ < 0) throw Error("cannot start " + command.front());
  if (id_ == 0) become(command, launch, streams_.path());
}

Process::~Process() {
  if (id_ < 0) return;
  kill(id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

bool Process::wait_for_log(const std::string& text) const {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (std::chrono::steady_clock::now() < deadline) {
    const bool ended = has_ended(id_);
    if (read_file(streams_ / "err").find(text) != std::string::npos) return true;
    if (ended) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return false;
}

void Process::send(int signal) const {
  // To kill(), -1 means every process of this user.
  if (id_ < 0) throw Error("a signal was sent to a process that has finished");
  kill(id_, signal);
}

Outcome Process::finish() {
  int status = 0;
  waitpid(id_, &status, 0);
  id_ = -1;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), read_file(streams_ / "out"),
          read_file(streams_ / "err")};
}

Words limn_command(const Words& arguments) { return Words{build_folder() / "limn"} + arguments; }

Outcome run_limn(const Words& arguments, const Launch& launch) {
  return Process(limn_command(arguments), launch).finish();
}

}  // namespace limn::test
