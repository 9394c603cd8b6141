#pragma once

#include "benchmarks/harness/result.h"

namespace tally {

/// One screen for people. What is unknown is left out, and so is the message of a failed run.
std::string format_screen(const Result& result);

/// Such as "bleu 25.31, perplexity 7.42".
std::string format_quality(const std::map<std::string, double>& quality);

std::string format_ceilings(const Ceilings& ceilings);

}  // namespace tally
