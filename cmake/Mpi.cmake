# The MPI module, which limn opens only when a launcher has started several processes.
limn_digest(limn_mpi_abi include/limn/cluster/cluster.h include/limn/core/error.h
            src/cluster/transport.h)
target_compile_definitions(limn_cluster PRIVATE LIMN_MPI_ABI="${limn_mpi_abi}")

string(TOUPPER "${LIMN_MPI}" limn_mpi_choice)
if(limn_mpi_choice STREQUAL "AUTO")
  find_package(MPI 3 QUIET COMPONENTS C)
elseif(LIMN_MPI)
  find_package(MPI 3 REQUIRED COMPONENTS C)
endif()
if(NOT LIMN_MPI OR NOT MPI_C_FOUND)
  message(STATUS "Building without MPI, so for one process a run")
  return()
endif()

set(folder ${PROJECT_SOURCE_DIR}/src/cluster/mpi)
limn_module(limn_mpi limn-mpi ${folder}/exports.map ${folder}/mpi_transport.cpp)
limn_check_includes(limn_mpi "${limn_cluster_allowed}" ${folder})
target_include_directories(limn_mpi PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(limn_mpi PRIVATE LIMN_MPI_ABI="${limn_mpi_abi}" OMPI_SKIP_MPICXX
                                            MPICH_SKIP_MPICXX)
target_link_libraries(limn_mpi PRIVATE limn_options fmt::fmt MPI::MPI_C)
add_dependencies(limn limn_mpi)
