find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

tally_add_sources(tally .)
target_link_libraries(tally PUBLIC Threads::Threads PRIVATE ZLIB::ZLIB)

# A subfolder names its own libraries.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
