#pragma once

#include "datasets/text/read_corpus.h"
#include "datasets/text/synthetic_corpus.h"
#include "models/translation/beam.h"
#include "models/workload.h"

// What all translation models share: their corpus, its settings, and the scoring of their output.

namespace tally {

struct TranslationDefaults {
  const char *beam, *length_penalty, *max_length, *length;
};

/// A model's own settings, followed by the shared ones.
Settings translation_settings(const TranslationDefaults& defaults, std::vector<Setting> own);

struct TranslationOptions {
  std::optional<std::filesystem::path> data;
  SearchOptions search;
  CorpusNames names;
  CorpusOptions corpus;
  SyntheticCorpusOptions synthetic;
};

/// Checks the shared settings. What concerns vocabularies is left for the model to fill in.
TranslationOptions translation_options(const WorkloadOptions& options, int64_t synthetic_pairs_a_batch);
int64_t vocabulary_size(const Settings& settings, const std::string& name);
/// A setting that names something of a corpus, and so must be empty without one.
const std::string& corpus_setting(const WorkloadOptions& options, const std::string& name);

class Translation : public Workload {
 public:
  void require_split(Split split) const override;
  Quality evaluate(Split split, const std::optional<std::filesystem::path>& outputs) override;
  std::map<std::string, std::string> data_fingerprints() const override;
  std::vector<std::string> data_notes() const override { return corpus_.notes; }

 protected:
  static constexpr size_t kBatchesAhead = 8;

  /// Reads or makes the corpus.
  explicit Translation(const TranslationOptions& options);

  Corpus corpus_;

 private:
  virtual std::vector<std::vector<Token>> translations_of(const Sentences& sources) = 0;
  /// Per target token, end tokens included.
  virtual double perplexity_of(const Pairs& pairs) = 0;
};

}  // namespace tally
