find_package(Eigen3 REQUIRED NO_MODULE)

tally_add_sources(tally .)
target_link_libraries(tally PRIVATE Eigen3::Eigen)
