find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

tally_add_sources(tally .)
target_link_libraries(tally PUBLIC Threads::Threads PRIVATE ZLIB::ZLIB)
