// MPI lives in a module, so that limn starts on a machine without it.
#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <string_view>

#include "limn/core/error.h"
#include "limn/core/program.h"
#include "limn/process/log.h"
#include "transport.h"

namespace limn {
namespace {

bool has_value(const char* variable, std::string_view value) {
  const char* found = std::getenv(variable);
  return found != nullptr && found == value;
}

/// Open MPI would end the process from within its start, and blame how it was built. Other MPIs do
/// without PMIx, so this is no error.
void warn_of_srun_without_pmix() {
  if (!has_value("SLURM_PROCID", "0")) return;
  // The last two show that it was mpirun or mpiexec, within a job, and not srun.
  for (const char* variable : {"PMIX_RANK", "OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS"}) {
    if (std::getenv(variable) != nullptr) return;
  }
  log_warning("srun offers no PMIx; if MPI now fails to start, give srun --mpi=pmix");
}

[[noreturn]] void refuse(long processes, const std::string& reason) {
  throw Error(
      fmt::format("this is one of {} processes, but {}. To make them separate runs, set LIMN_MPI=0",
                  processes, reason));
}

}  // namespace

std::unique_ptr<Transport> open_transport(long processes) {
  warn_of_srun_without_pmix();

  const std::optional<Path> module = find_module("liblimn-mpi.so", "LIMN_MPI_MODULE");
  if (!module)
    refuse(processes, "this limn was built without MPI; build it where mpicc is on the PATH");
  // MPI's own plug-ins expect to see its symbols.
  void* library = dlopen(absolute(*module).c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr) {
    refuse(processes, fmt::format("MPI cannot be loaded ({}); install the MPI that limn was built "
                                  "with, or build limn with this machine's",
                                  dlerror()));
  }
  const auto open = reinterpret_cast<decltype(&limn_mpi_open)>(dlsym(library, "limn_mpi_open"));
  std::unique_ptr<Transport> transport(open != nullptr ? open(LIMN_MPI_ABI) : nullptr);
  if (!transport)
    refuse(processes, module->string() + " is not the MPI module of this version of limn");
  // Each would otherwise train alone, and believe itself the leader.
  if (transport->place().size == 1) {
    refuse(processes,
           "MPI does not see the others; give srun --mpi=pmix, or use the mpirun of the MPI that "
           "limn was built with");
  }
  return transport;
}

}  // namespace limn
