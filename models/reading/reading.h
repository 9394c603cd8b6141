#pragma once

#include "datasets/questions/read_questions.h"
#include "datasets/questions/synthetic_questions.h"
#include "models/reading/reader.h"
#include "models/workload.h"

namespace tally {

/// What sets one reader's workload apart from another's.
struct ReaderForm {
  QuestionFormat format;
  AnswerKind answers;
  /// A GloVe file, or nothing.
  std::string vectors;
  bool uses_features = false;
  /// In each of the two texts.
  int64_t dropout_sites;
  double clip_norm;
  std::function<std::unique_ptr<Reader>(ParameterStore& store, const QuestionData& data)> make;
  /// From 0 to 1. The workload gives their means in percent.
  Quality (*score)(const Question& question, const std::string& answer);
  /// The text of the file of answers, if that is not a line for each.
  std::string (*outputs)(const Questions& questions, const std::vector<std::string>& answers) = nullptr;
};

/// A reader's own settings, then those of all readers with these defaults, given as KEY=VALUE.
Settings reader_settings(std::vector<Setting> own, const std::vector<std::string>& defaults);
int64_t embedding_width(const Settings& settings);

/// Trains with Adam on the mean over questions of minus the logarithm of each target's probability.
std::unique_ptr<Workload> make_reading(Runtime& runtime, const WorkloadOptions& options,
                                       const ReaderForm& form);

}  // namespace tally
