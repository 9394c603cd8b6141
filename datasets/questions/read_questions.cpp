#include "datasets/questions/read_questions.h"

#include <algorithm>
#include <numeric>

#include "datasets/image/listing.h"
#include "datasets/questions/glove.h"
#include "datasets/text/letters.h"
#include "engine/core/error.h"

namespace tally {
namespace {

namespace fs = std::filesystem;

bool is_named(const fs::path& file, const Words& any) {
  const std::string name = lower_case(file.filename().string());
  const Words words = split_at_punctuation(name);
  return std::ranges::find_first_of(words, any) != words.end();
}

/// Empty where the data has no such split.
struct SplitFiles {
  fs::path train, valid, test;
};

SplitFiles find_files(const fs::path& data, const QuestionFormat& format, const QuestionOptions& options) {
  std::error_code failure;
  require(fs::exists(data, failure), "there is no file or folder {}", data.string());
  const bool is_folder = fs::is_directory(data);
  const fs::path folder = is_folder ? data : data.parent_path();
  std::vector<fs::path> files;
  if (is_folder) {
    for_each_file(folder, [&](const std::string& name) {
      if (is_named(name, {lower_case(format.mark)})) files.push_back(folder / name);
    });
  }
  std::ranges::sort(files);

  const auto find = [&](const std::string& named, const Words& usual) -> fs::path {
    if (!named.empty()) return folder / named;
    std::vector<fs::path> found = files;
    std::erase_if(found, [&](const fs::path& file) { return !is_named(file, usual); });
    if (found.size() > 1) {
      fail<UsageError>("both {} and {} could be the {} split; choose with --set {}=FILE", found[0].string(),
                       found[1].string(), usual[0], usual[0]);
    }
    return found.empty() ? fs::path() : found[0];
  };
  SplitFiles found{.train = find(options.train, {"train"})};
  if (found.train.empty() && !is_folder) found.train = data;
  if (found.train.empty() && files.size() == 1) found.train = files[0];
  require<UsageError>(!found.train.empty(),
                      "{} has no file with both 'train' and '{}' in its name; name one with --set train=FILE",
                      data.string(), format.mark);
  // What is trained on is scored only on request.
  std::erase(files, found.train);
  found.valid = find(options.valid, {"valid", "val", "validation", "dev"});
  found.test = find(options.test, {"test"});
  return found;
}

void drop_untrainable(QuestionData& data, int64_t most_words) {
  const auto drop = [&](const std::string& reason, const auto& is_dropped) {
    const size_t count = std::erase_if(data.train, is_dropped);
    if (count > 0) data.notes.push_back(fmt::format("Dropped {} training questions {}.", count, reason));
    require(!data.train.empty(), "no training question is left, after dropping {} {}", count, reason);
  };
  drop("whose answer is not at its place in the document",
       [](const Question& one) { return one.targets.empty(); });
  drop("with no words", [](const Question& one) { return one.query.empty(); });
  drop(fmt::format("whose document is over max_length ({} words)", most_words),
       [&](const Question& one) { return std::ssize(one.document->words) > most_words; });
}

Vocabulary commonest_words(const Questions& questions, const Vocabulary& lexicon, int64_t size) {
  std::vector<int64_t> counts(lexicon.size());
  for (const Question& question : questions) {
    for (const Token word : question.document->words) ++counts[word];
    for (const Token word : question.query) ++counts[word];
  }
  std::vector<Token> order(lexicon.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, std::greater(), [&](Token word) { return counts[word]; });
  Vocabulary vocabulary;
  for (const Token word : order) {
    if (counts[word] > 0 && vocabulary.size() < size) vocabulary.add(lexicon.word(word));
  }
  return vocabulary;
}

}  // namespace

QuestionData read_questions(const fs::path& data, const QuestionFormat& format,
                            const QuestionOptions& options) {
  const SplitFiles files = find_files(data, format, options);
  QuestionData read;
  Vocabulary lexicon;
  const auto read_split = [&](const char* split, const fs::path& file) {
    if (file.empty()) return Questions();
    require(!fs::is_directory(file), "{} is a folder, not a file of questions", file.string());
    Questions questions = format.read(file, lexicon);
    require(!questions.empty(), "{} has no questions", file.string());
    read.notes.push_back(
        fmt::format("{}: {} questions from {}.", split, questions.size(), file.filename().string()));
    return questions;
  };
  read.train = read_split("train", files.train);
  drop_untrainable(read, options.most_words);
  read.valid = read_split("valid", files.valid);
  read.test = read_split("test", files.test);
  if (format.hides_test && read.test.empty() && !read.valid.empty()) {
    read.test = read.valid;
    read.notes.emplace_back("There is no test file, so the test is the validation split again.");
  }

  if (options.vectors.empty()) {
    read.vocabulary = commonest_words(read.train, lexicon, options.vocabulary);
  } else {
    auto [words, values] = read_glove(options.vectors, options.width, lexicon);
    read.vocabulary = std::move(words);
    read.vectors = std::move(values);
  }
  for (const std::string& word : lexicon.words()) read.embedding_rows.push_back(read.vocabulary.find(word));
  read.notes.push_back(fmt::format("{} of the data's {} words have an embedding.",
                                   read.vocabulary.size() - Vocabulary::kFirstWord,
                                   lexicon.size() - Vocabulary::kFirstWord));
  return read;
}

}  // namespace tally
