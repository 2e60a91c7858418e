#pragma once

namespace limn {

/// What a launcher's variables say of this process, before MPI can be asked.
struct Launch {
  long processes = 1;
  long rank = 0;
};

/// Reports one process, unless mpirun, mpiexec or srun has started this one among several and
/// LIMN_MPI is not 0.
Launch find_launch();

}  // namespace limn
