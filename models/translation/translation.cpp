#include "models/translation/translation.h"

#include <array>
#include <cmath>

#include "datasets/text/bleu.h"
#include "datasets/text/subwords.h"

namespace tally {
namespace {

constexpr int64_t kLargestVocabulary = 1'000'000;
constexpr int64_t kMostSyntheticPairs = 1 << 18;

}  // namespace

Settings translation_settings(const TranslationDefaults& defaults, std::vector<Setting> own) {
  own.insert(
      own.end(),
      {
          {"beam", defaults.beam, "hypotheses kept in evaluation; 1 is greedy search"},
          {"length_penalty", defaults.length_penalty, "above 0, beam search favours longer translations"},
          {"max_length", defaults.max_length,
           "longer training pairs are dropped, and translations stop here"},
          {"source", "", "corpus: the file suffix (or column) to translate from"},
          {"target", "", "corpus: the file suffix (or column) to translate to"},
          {"train", "", "corpus: the split to train on, if it is not 'train'"},
          {"valid", "", "corpus: the split to validate on, if its name is not a usual one"},
          {"test", "", "corpus: the split to test on, if its name is not a usual one"},
          {"length", defaults.length, "synthetic: steps a side"},
          {"mixed_lengths", "0", "synthetic: 1 draws each sentence's length from 1 to `length`"},
          {"pairs", "32768", "synthetic: pairs an epoch, rounded up to whole batches"},
      });
  return Settings(std::move(own));
}

TranslationOptions translation_options(const WorkloadOptions& options, int64_t synthetic_pairs_a_batch) {
  const Settings& settings = options.settings;
  require<UsageError>(options.batch_size > 0, "the batch size must be at least 1");
  const auto name = [&](const char* setting) { return corpus_setting(options, setting); };
  const int64_t max_length = settings.integer("max_length", 1, kLongestSentence);
  const int64_t length = settings.integer("length", 2, kLongestSentence);
  const int64_t pairs = round_up(settings.integer("pairs", 1, kMostSyntheticPairs / 2),
                                 synthetic_pairs_a_batch * options.shard.parts());
  return {
      .data = options.data,
      .search = {settings.integer("beam", 1, 256), settings.number("length_penalty", 0, 10),
                 options.data ? max_length : std::max(max_length, length)},
      .names = {name("source"), name("target"), name("train"), name("valid"), name("test")},
      .corpus = {.max_length = max_length},
      .synthetic = {.steps = length,
                    .training_pairs = std::min(pairs, kMostSyntheticPairs),
                    .seed = options.seed,
                    .mixed_lengths = settings.integer("mixed_lengths", 0, 1) == 1},
      .batch_size = options.batch_size,
      .ranks = options.ranks,
  };
}

int64_t vocabulary_size(const Settings& settings, const std::string& name) {
  return settings.integer(name, Vocabulary::kFirstWord + 1, kLargestVocabulary);
}

const std::string& corpus_setting(const WorkloadOptions& options, const std::string& name) {
  const std::string& value = options.settings.text(name);
  require<UsageError>(options.data || value.empty(), "setting '{}' needs a corpus: pass --data", name);
  return value;
}

Translation::Translation(const TranslationOptions& options)
    : corpus_(options.data ? read_corpus(find_corpus_files(*options.data, options.names), options.corpus)
                           : make_synthetic_corpus(options.synthetic)),
      options_(options) {}

void Translation::require_split(Split split) const {
  require<UsageError>((split == Split::valid ? corpus_.valid : corpus_.test).pairs.size() > 0,
                      "the corpus has no {0} pairs; name a split that has some with --set {0}=NAME",
                      split == Split::valid ? "valid" : "test");
}

int64_t Translation::plan_evaluation() {
  int64_t bytes = 0;
  for (const Pairs* pairs : {&corpus_.valid.pairs, &corpus_.test.pairs}) {
    if (pairs->size() == 0) continue;
    plan_perplexity_of(*pairs);
    const std::unique_ptr<Decoder> decoder = decoder_for(pairs->source);
    decoder->programs();
    bytes = std::max(bytes, decoder->state_bytes());
  }
  return bytes;
}

std::vector<std::string> Translation::translate(Decoder& decoder, const Sentences& sources) const {
  std::vector<std::string> translations;
  for (const std::vector<Token>& tokens : beam_search(decoder, sources, options_.search)) {
    translations.push_back(corpus_.subwords ? corpus_.subwords->text(tokens)
                                            : corpus_.target_vocabulary.text(tokens));
  }
  return translations;
}

Quality Translation::evaluate(Split split, const std::optional<std::filesystem::path>& outputs) {
  require_split(split);
  const auto& [pairs, references] = split == Split::valid ? corpus_.valid : corpus_.test;
  Ranks& ranks = *options_.ranks;
  const auto [first, end] = ranks.share_of(pairs.size());
  const Pairs own{pairs.source.part(first, end), pairs.target.part(first, end)};
  const std::vector<std::string> translations = ranks.join(translate(*decoder_for(pairs.source), own.source));
  write_outputs(outputs, translations, ranks);
  // Saved weights are of no use without their pieces, and the cache may be deleted.
  if (outputs && corpus_.subwords && ranks.is_first())
    corpus_.subwords->save(outputs->parent_path() / "subwords.model");

  const auto tokens = static_cast<double>(own.target.token_count() + own.size());
  std::array sums{tokens > 0 ? tokens * std::log(perplexity_of(own)) : 0, tokens};
  ranks.sum(sums);
  return {{"bleu", corpus_bleu(translations, references)}, {"perplexity", std::exp(sums[0] / sums[1])}};
}

int64_t Translation::sentences_a_request() const {
  // With sentences waiting, a slot that finishes early does not stand idle.
  constexpr int64_t kSentencesASlot = 4;
  return std::min(options_.batch_size, kSentencesASlot * for_inference_.lock()->slots);
}

Sentences Translation::request(int64_t index) const {
  const Sentences& sources = corpus_.test.pairs.source;
  const int64_t count = sentences_a_request();
  return sources.part(index * count, std::min((index + 1) * count, sources.size()));
}

std::optional<Inference> Translation::plan_inference() {
  const Sentences& sources = corpus_.test.pairs.source;
  if (sources.size() == 0) return std::nullopt;
  const std::shared_ptr<Decoder> decoder = decoder_for(sources);
  for_inference_ = decoder;
  return Inference{"sentences", decoder->programs(), ceil_div(sources.size(), sentences_a_request()),
                   [decoder, this](int64_t index) {
                     const Sentences some = request(index);
                     return Inference::Request{static_cast<double>(some.size()),
                                               [=, this] { translate(*decoder, some); }};
                   }};
}

Batch Translation::answered_request(int64_t index) {
  const Sentences sources = request(index);
  const std::vector<std::vector<Token>> answers =
      beam_search(*for_inference_.lock(), sources, options_.search);
  Batch batch{.units = static_cast<double>(sources.size())};
  const auto add = [&](const char* name, const Shape& shape) {
    return (batch.tensors[name] = HostTensor({DType::i32, shape})).elements<int32_t>();
  };
  const int64_t count = sources.size(), positions = std::max<int64_t>(sources.longest(), 1);
  const int64_t steps = options_.search.most_steps(sources.longest());
  const auto source = add("source", {count, positions}), answer = add("answers", {count, steps});
  const auto lengths = add("lengths", {count}), limits = add("limits", {count});
  std::ranges::fill(answer, -1);
  for (int64_t row = 0; row < count; ++row) {
    std::ranges::copy(sources[row], &source[row * positions]);
    std::ranges::copy(answers[row], &answer[row * steps]);
    lengths[row] = static_cast<int32_t>(sources.length(row));
    limits[row] = static_cast<int32_t>(options_.search.most_steps(sources.length(row)));
  }
  return batch;
}

std::map<std::string, std::vector<std::string>> Translation::vocabularies() const {
  return {{"source vocabulary", corpus_.source_vocabulary.words()},
          {"target vocabulary", corpus_.target_vocabulary.words()}};
}

std::map<std::string, std::string> Translation::data_fingerprints() const {
  return {{"source vocabulary", corpus_.source_vocabulary.fingerprint()},
          {"target vocabulary", corpus_.target_vocabulary.fingerprint()}};
}

}  // namespace tally
