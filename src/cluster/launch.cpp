#include "launch.h"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

namespace limn {
namespace {

std::optional<long> number_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::optional(std::strtol(value, nullptr, 10)) : std::nullopt;
}

std::optional<Launch> launch_in(const char* size, const char* rank) {
  const std::optional<long> processes = number_in(size);
  if (!processes) return std::nullopt;
  return Launch{*processes, number_in(rank).value_or(0)};
}

/// Reads a file of /proc/<process>. The result is empty if there is no such process.
std::string read_about(long process, const char* file) {
  std::string text;
  std::getline(std::ifstream(fmt::format("/proc/{}/{}", process, file)), text, '\xff');
  return text;
}

struct ProcessStatus {
  long group = 0;
  bool has_terminal = false;
  bool ignores_ctrl_z = false;
};

std::optional<ProcessStatus> status_of(long process) {
  const std::string line = read_about(process, "stat");
  // proc(5) numbers the fields from 1. The second is a name in brackets, which may hold spaces.
  std::istringstream rest(line.substr(line.rfind(')') + 1));
  const std::vector<std::string> fields(std::istream_iterator<std::string>(rest), {});
  if (fields.size() < 31) return std::nullopt;
  const auto field = [&](size_t number) { return std::stoll(fields[number - 3]); };
  return ProcessStatus{field(5), field(7) != 0, (field(33) >> (SIGTSTP - 1) & 1) != 0};
}

/// Whether this command was typed into the shell of srun --pty, rather than being the task itself
/// or a part of its script. An srun from that shell passes SLURM_PTY_PORT on, but gives no
/// terminal.
bool typed_into_task(const std::optional<long>& task) {
  if (!number_in("SLURM_PTY_PORT") || number_in("SLURM_PROCID").value_or(0) != 0) return false;
  if (!task) return true;
  const std::optional<ProcessStatus> status = status_of(*task);
  // A container may hide the task, and tmux may outlive it.
  if (!status) return status_of(getpid()).value_or(ProcessStatus()).has_terminal;
  // An interactive shell ignores Ctrl-Z, and gives each command a process group of its own.
  return status->has_terminal && (status->ignores_ctrl_z || status->group != getpgrp());
}

/// sbatch hands its script all the variables of the task that it was called from.
bool is_batch_script(const std::optional<long>& task) {
  return task && read_about(*task, "cmdline").find("/slurm_script") != std::string::npos;
}

}  // namespace

Launch find_launch() {
  if (const char* wanted = std::getenv("LIMN_MPI"); wanted != nullptr && std::string(wanted) == "0")
    return {};
  // Open MPI's and MPICH's launchers may run inside a Slurm task, so their own variables come
  // first.
  if (const auto launch = launch_in("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK")) return *launch;
  const std::optional<Launch> pmi = launch_in("PMI_SIZE", "PMI_RANK");
  if (pmi && number_in("MPI_LOCALNRANKS")) return *pmi;

  // SLURM_NTASKS will not do, since sbatch and salloc set it without starting any task.
  const std::optional<Launch> step = launch_in("SLURM_STEP_NUM_TASKS", "SLURM_PROCID");
  if (!step) return pmi.value_or(Launch());
  const std::optional<long> task = number_in("SLURM_TASK_PID");
  return typed_into_task(task) || is_batch_script(task) ? Launch() : *step;
}

}  // namespace limn
