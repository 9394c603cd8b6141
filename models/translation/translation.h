#pragma once

#include "datasets/text/read_corpus.h"
#include "datasets/text/synthetic_corpus.h"
#include "models/request_source.h"
#include "models/translation/search.h"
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
  int64_t batch_size;
  Ranks* ranks;
};

/// Checks the shared settings. What concerns vocabularies is left for the model to fill in.
TranslationOptions translation_options(const WorkloadOptions& options, int64_t synthetic_pairs_a_batch);
int64_t vocabulary_size(const Settings& settings, const std::string& name);
/// A setting that names something of a corpus, and so must be empty without one.
const std::string& corpus_setting(const WorkloadOptions& options, const std::string& name);

class Translation : public Workload, public RequestSource {
 public:
  void require_split(Split split) const override;
  int64_t plan_evaluation() override;
  std::optional<Inference> plan_inference() override;
  /// Has "source", with "lengths" and "limits" of steps. Rows of "answers" are filled up with -1.
  Batch answered_request(int64_t index) override;
  std::map<std::string, std::vector<std::string>> vocabularies() const override;
  Quality evaluate(Split split, const std::optional<std::filesystem::path>& outputs) override;
  std::map<std::string, std::string> data_fingerprints() const override;
  std::vector<std::string> data_notes() const override { return corpus_.notes; }

 protected:
  static constexpr size_t kBatchesAhead = 8;

  /// Reads or makes the corpus.
  explicit Translation(const TranslationOptions& options);

  Corpus corpus_;

 private:
  /// For beam search over any of these sentences.
  virtual std::unique_ptr<Decoder> decoder_for(const Sentences& sources) = 0;
  /// Per target token, end tokens included.
  virtual double perplexity_of(const Pairs& pairs) = 0;
  virtual void plan_perplexity_of(const Pairs& pairs) = 0;

  std::vector<std::string> translate(Decoder& decoder, const Sentences& sources) const;
  int64_t sentences_a_request() const;
  Sentences request(int64_t index) const;

  TranslationOptions options_;
  /// The planned Inference owns it, since it must not outlive a model's network.
  std::weak_ptr<Decoder> for_inference_;
};

}  // namespace tally
