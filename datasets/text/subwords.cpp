#include "datasets/text/subwords.h"

#include <fmt/ranges.h>
#include <sentencepiece_trainer.h>

#include <ostream>

#include "datasets/text/words.h"
#include "engine/core/error.h"
#include "engine/core/files.h"
#include "engine/core/random.h"

namespace tally {
namespace {

using Processor = sentencepiece::SentencePieceProcessor;

/// The text is left as it is, so that translations can match their references. A small corpus gets fewer
/// pieces.
constexpr const char* kRecipe =
    "--model_type=bpe --normalization_rule_name=identity --character_coverage=1 --hard_vocab_limit=false "
    "--num_threads=1";

constexpr int kLogErrorsOnly = 2;

/// SentencePiece knows no white space but the plain space.
std::string with_single_spaces(std::string_view text) {
  Words words;
  split_words(text, words);
  return fmt::to_string(fmt::join(words, " "));
}

}  // namespace

std::shared_ptr<const Subwords> Subwords::read(const std::filesystem::path& model) {
  require(std::filesystem::is_regular_file(model), "there is no file {} to read subwords from",
          model.string());
  const auto processor = std::make_shared<Processor>();
  require(processor->Load(model.string()).ok(),
          "{} is not a SentencePiece model; it needs spm_train's .model file", model.string());
  return std::make_shared<Subwords>(processor, model.string());
}

std::shared_ptr<const Subwords> Subwords::learn(std::vector<std::string> sentences, int64_t size) {
  const std::string arguments = fmt::format("{} --vocab_size={}", kRecipe, size);
  Random hash = Random(0).fork(arguments);
  for (std::string& sentence : sentences) {
    sentence = with_single_spaces(sentence);
    hash = hash.fork(sentence);
  }
  const std::filesystem::path kept = cache_directory() / fmt::format("subwords-{:016x}.model", hash.bits(0));
  const auto processor = std::make_shared<Processor>();
  if (processor->Load(kept.string()).ok()) return std::make_shared<Subwords>(processor, kept.string());

  sentencepiece::SetMinLogLevel(kLogErrorsOnly);
  std::string model;
  auto status = sentencepiece::SentencePieceTrainer::Train(arguments, sentences, &model);
  if (status.ok()) status = processor->LoadFromSerializedProto(model);
  require(status.ok(),
          "cannot learn {} subwords; is that fewer than the text has characters? SentencePiece says: {}",
          size, status.message());
  try {
    write_atomically(kept, [&](std::ostream& stream) { stream << model; });
    return std::make_shared<Subwords>(processor, kept.string());
  } catch (const Error& error) {
    return std::make_shared<Subwords>(processor,
                                      fmt::format("the training pairs ({}; set TALLY_CACHE)", error.what()));
  }
}

Subwords::Subwords(std::shared_ptr<const Processor> processor, std::string origin)
    : processor_(std::move(processor)), origin_(std::move(origin)) {
  for (int id = 0; id < processor_->GetPieceSize(); ++id) {
    if (!processor_->IsControl(id) && !processor_->IsUnknown(id)) vocabulary_.add(processor_->IdToPiece(id));
  }
}

void Subwords::save(const std::filesystem::path& model) const {
  write_atomically(model, [&](std::ostream& stream) { stream << processor_->serialized_model_proto(); });
}

std::vector<std::string> Subwords::split(std::string_view text) const {
  // Far more than the longest sentence that any model takes. Encoding needs tens of bytes a character.
  constexpr size_t kMostBytes = 1 << 16;
  return processor_->EncodeAsPieces(with_single_spaces(text).substr(0, kMostBytes));
}

std::string Subwords::text(std::span<const Token> tokens) const {
  std::vector<std::string> pieces;
  for (const Token token : tokens) pieces.push_back(vocabulary_.word(token));
  return with_single_spaces(processor_->DecodePieces(pieces));
}

}  // namespace tally
