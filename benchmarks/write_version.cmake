# Writes OUTPUT, which defines what harness/version.h declares.
if(EXISTS ${SOURCE}/.git)
  execute_process(COMMAND git describe --always --dirty --exclude=* WORKING_DIRECTORY ${SOURCE}
                  OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [[
#include "benchmarks/harness/version.h"

const std::string_view tally::kVersion = "@VERSION@";
const std::string_view tally::kCommit = "@commit@";
]])
