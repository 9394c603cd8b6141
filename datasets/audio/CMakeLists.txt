find_package(Eigen3 REQUIRED NO_MODULE)
find_package(PkgConfig REQUIRED)
pkg_check_modules(audio REQUIRED IMPORTED_TARGET GLOBAL sndfile soxr)

target_link_libraries(tally PRIVATE Eigen3::Eigen PkgConfig::audio)
