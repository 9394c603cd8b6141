#pragma once

#include "datasets/questions/question.h"

namespace tally {

/// A file of the Children's Book Test, plain or gzip. A question's one target is wherever its answer stands.
Questions read_cbt(const std::filesystem::path& file, Vocabulary& lexicon);

}  // namespace tally
