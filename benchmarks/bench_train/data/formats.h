#pragma once

#include "benchmarks/bench_train/data/file_checks.h"

// What `data check` asks of the formats for which it takes more than one call of a reader.

namespace tally {

/// Files by their names without folder and extension.
using FilesByStem = std::multimap<std::string, std::filesystem::path>;

/// One document, or one on each line.
void check_json(const std::filesystem::path& file);
void check_gzip(const std::filesystem::path& file);
void check_cifar_batch(const std::filesystem::path& file);

/// The files of one split of a corpus, one for each language.
void check_sides(const std::vector<std::filesystem::path>& sides, Faults& faults);

void check_annotation(const std::filesystem::path& file, const FilesByStem& images);
/// A list in ImageSets/Main.
void check_image_list(const std::filesystem::path& file, const FilesByStem& annotations, Faults& faults);

}  // namespace tally
