find_package(libjpeg-turbo REQUIRED CONFIG)
find_package(PNG REQUIRED)
find_package(pugixml REQUIRED)
if(NOT TARGET hwy::hwy)
  find_package(hwy REQUIRED CONFIG)
endif()

target_link_libraries(tally PRIVATE libjpeg-turbo::jpeg PNG::PNG pugixml::pugixml hwy::hwy)
