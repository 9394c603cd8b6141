# The parts of the page that `bench_train report` joins. plotly.js comes from the plotly package.
file(GLOB package_folders ${nlohmann_json_DIR}/../../../lib/python3*/site-packages/plotly/package_data)
find_file(TALLY_PLOTLY_JS plotly.min.js HINTS ${package_folders} REQUIRED DOC "The plotly.js that reports embed")
file(REAL_PATH ${TALLY_PLOTLY_JS} plotly)
file(GLOB parts CONFIGURE_DEPENDS *.html *.css *.js)

set(folder share/tally/report)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
foreach(part IN LISTS parts plotly)
  cmake_path(GET part FILENAME name)
  file(CREATE_LINK ${part} ${PROJECT_BINARY_DIR}/${folder}/${name} SYMBOLIC)
endforeach()
install(FILES ${parts} ${plotly} DESTINATION ${folder})
