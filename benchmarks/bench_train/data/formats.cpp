#include "benchmarks/bench_train/data/formats.h"

#include <fmt/ranges.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "datasets/image/image_file.h"
#include "datasets/image/listing.h"
#include "datasets/image/voc_annotation.h"
#include "datasets/text/line_reader.h"
#include "engine/core/child.h"
#include "engine/core/error.h"

namespace tally {

namespace fs = std::filesystem;

void check_json(const fs::path& file) {
  if (nlohmann::json::accept(std::ifstream(file))) return;
  LineReader lines(file);
  const auto first = lines.next();
  require(first && nlohmann::json::accept(*first), "{} is not JSON, or is cut short", file.string());
  while (const auto line = lines.next()) {
    require(trimmed(*line).empty() || nlohmann::json::accept(*line), "{}: not JSON", lines.place());
  }
}

void check_gzip(const fs::path& file) {
  require(Child({"gzip", "--test", "--force", fs::absolute(file)}, {.log = "/dev/null"}).wait().status != 1,
          "cannot read {}: the gzip data is truncated or damaged", file.string());
}

void check_cifar_batch(const fs::path& file) {
  constexpr uintmax_t kRecordBytes = 1 + 3 * 32 * 32;
  const uintmax_t bytes = fs::file_size(file);
  require(bytes > 0 && bytes % kRecordBytes == 0, "cannot read {}: the file is truncated", file.string());
}

void check_sides(const std::vector<fs::path>& sides, Faults& faults) {
  std::set<int64_t> counts;
  std::vector<std::string> described;
  for (const fs::path& side : sides) {
    try {
      const int64_t lines = LineReader(side).count_lines();
      require(lines > 0, "{} is empty", side.string());
      counts.insert(lines);
      described.push_back(fmt::format("{} has {} lines", side.string(), lines));
    } catch (const Error& error) {
      faults.emplace_back(error.what());
    }
  }
  if (counts.size() > 1) faults.push_back(fmt::format("{}", fmt::join(described, ", but ")));
}

void check_annotation(const fs::path& file, const FilesByStem& images) {
  const VocAnnotation annotation = read_voc_annotation(file);
  const std::string stem =
      images.contains(file.stem()) ? file.stem() : fs::path(annotation.image_name).stem();
  require(images.contains(stem), "{}: there is no image of its name, nor its <filename> '{}'", file.string(),
          annotation.image_name);
  if (images.count(stem) > 1 || annotation.width * annotation.height == 0) return;
  const fs::path& image = images.find(stem)->second;
  const Rectangle frame = whole(read_image_size(image));
  require(annotation.width == frame.right && annotation.height == frame.bottom,
          "{} was drawn on {}x{} pixels, but {} stores {}x{}", file.string(), annotation.width,
          annotation.height, image.string(), frame.right, frame.bottom);
}

void check_image_list(const fs::path& file, const FilesByStem& annotations, Faults& faults) {
  for (const std::string& line : read_names(file)) {
    const fs::path name = line;
    if (annotations.contains(name.filename()) || annotations.contains(name.stem())) continue;
    faults.push_back(fmt::format("{} lists '{}', which has no XML file", file.string(), line));
  }
}

}  // namespace tally
