find_package(PkgConfig REQUIRED)
pkg_check_modules(sentencepiece REQUIRED IMPORTED_TARGET GLOBAL sentencepiece)
target_link_libraries(tally PRIVATE PkgConfig::sentencepiece)
