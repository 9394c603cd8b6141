#include "datasets/text/bleu.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "datasets/text/words.h"
#include "engine/core/error.h"

namespace tally {
namespace {

constexpr size_t kOrders = 4;

using Gram = std::array<std::string_view, kOrders>;

std::vector<Gram> sorted_grams(const Words& words, size_t length) {
  std::vector<Gram> grams;
  for (size_t first = 0; first + length <= words.size(); ++first) {
    std::copy_n(&words[first], length, grams.emplace_back().begin());
  }
  std::ranges::sort(grams);
  return grams;
}

}  // namespace

double corpus_bleu(std::span<const std::string> translations, std::span<const std::string> references) {
  require(translations.size() == references.size(), "{} translations have {} references", translations.size(),
          references.size());
  std::array<double, kOrders> matched{};
  std::array<double, kOrders> total{};
  double reference_length = 0;
  Words translation;
  Words reference;
  for (size_t index = 0; index < references.size(); ++index) {
    const std::string translation_text = separate_punctuation(translations[index]);
    const std::string reference_text = separate_punctuation(references[index]);
    split_words(translation_text, translation);
    split_words(reference_text, reference);
    reference_length += static_cast<double>(reference.size());
    for (size_t order = 0; order < kOrders; ++order) {
      const std::vector<Gram> grams = sorted_grams(translation, order + 1);
      std::vector<Gram> common;
      std::ranges::set_intersection(grams, sorted_grams(reference, order + 1), std::back_inserter(common));
      matched.at(order) += static_cast<double>(common.size());
      total.at(order) += static_cast<double>(grams.size());
    }
  }
  if (matched.front() == 0 || total.back() == 0) return 0;

  double log_score = std::min(0.0, 1 - reference_length / total.front());
  // NIST's smoothing: the first order with no match counts half a match, the next a quarter.
  double smoothed = 1;
  for (size_t order = 0; order < kOrders; ++order) {
    const double count = matched.at(order) > 0 ? matched.at(order) : smoothed /= 2;
    log_score += std::log(count / total.at(order)) / kOrders;
  }
  return 100 * std::exp(log_score);
}

}  // namespace tally
