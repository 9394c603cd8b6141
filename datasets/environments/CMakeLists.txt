file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/tally)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/share/tally/environments SYMBOLIC)
install(FILES atari.py requirements.txt DESTINATION share/tally/environments)
