# A module, loaded only when there are several ranks: linking and starting MPI takes most of a second.
find_package(PkgConfig REQUIRED)
pkg_check_modules(mpi REQUIRED IMPORTED_TARGET ompi-c)

add_library(tally_mpi MODULE mpi_ranks.cpp)
target_link_libraries(tally_mpi PRIVATE tally PkgConfig::mpi)
target_compile_definitions(tally_mpi PRIVATE OMPI_SKIP_MPICXX)
install(TARGETS tally_mpi LIBRARY DESTINATION lib)
