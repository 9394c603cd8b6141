#include "datasets/text/vocabulary.h"

#include "datasets/text/line_reader.h"
#include "datasets/text/words.h"
#include "engine/core/error.h"
#include "engine/core/random.h"

namespace tally {
namespace {

constexpr Token kEmpty = -1;

}  // namespace

Vocabulary::Vocabulary() : slots_(16, kEmpty) {
  for (const char* special : {"<unk>", "<s>", "</s>"}) add(special);
}

Vocabulary Vocabulary::read(const std::filesystem::path& path) {
  Vocabulary vocabulary;
  LineReader reader(path);
  Words fields;
  while (const auto line = reader.next()) {
    split_words(*line, fields);
    if (!fields.empty()) vocabulary.add(fields[0]);
  }
  require(vocabulary.size() > kFirstWord, "{} lists no words (it needs one a line, and only LF ends a line)",
          path.string());
  return vocabulary;
}

size_t Vocabulary::slot_of(std::string_view word) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = std::hash<std::string_view>()(word) & mask;
  while (slots_[slot] != kEmpty && words_[slots_[slot]] != word) slot = (slot + 1) & mask;
  return slot;
}

Token Vocabulary::find(std::string_view word) const {
  const Token token = slots_[slot_of(word)];
  return token < kFirstWord ? kUnknown : token;
}

Token Vocabulary::add(std::string_view word) {
  const size_t slot = slot_of(word);
  Token token = slots_[slot];
  if (token == kEmpty) {
    token = slots_[slot] = static_cast<Token>(size());
    words_.emplace_back(word);
    if (2 * words_.size() > slots_.size()) {
      slots_.assign(2 * slots_.size(), kEmpty);
      for (Token known = 0; known < size(); ++known) slots_[slot_of(words_[known])] = known;
    }
  }
  return token < kFirstWord ? kUnknown : token;
}

std::string Vocabulary::text(std::span<const Token> tokens) const {
  std::string joined;
  for (const Token token : tokens) joined.append(joined.empty() ? "" : " ").append(word(token));
  return joined;
}

std::string Vocabulary::fingerprint() const {
  Random hash(0);
  for (const std::string& word : words_) hash = hash.fork(word);
  return fmt::format("{:016x}", hash.bits(0));
}

}  // namespace tally
