#pragma once

#include <cstdint>

namespace tally::test {

/// How often this thread has called operator new, in any library.
int64_t operator_new_calls();

}  // namespace tally::test
