#pragma once

#include "datasets/text/pair_reader.h"

namespace tally {

/// The user's settings of these names. What is left empty is worked out from the file names.
struct CorpusNames {
  std::string source, target, train, valid, test;
};

struct CorpusFiles {
  PairFiles train;
  std::optional<PairFiles> valid, test;
  std::optional<std::filesystem::path> source_vocabulary, target_vocabulary;
};

/// `data` is a folder of SPLIT.LANGUAGE files, a tab-separated file, or a folder with one such file.
/// Where the names leave a choice, the UsageError says what to pass.
CorpusFiles find_corpus_files(const std::filesystem::path& data, const CorpusNames& names);

}  // namespace tally
