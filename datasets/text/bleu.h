#pragma once

#include <span>
#include <string>

namespace tally {

/// Corpus BLEU from 0 to 100, with one reference a translation. It is sacreBLEU's default score:
/// nrefs:1|case:mixed|eff:no|tok:13a|smooth:exp.
double corpus_bleu(std::span<const std::string> translations, std::span<const std::string> references);

}  // namespace tally
