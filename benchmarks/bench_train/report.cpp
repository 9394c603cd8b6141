#include <algorithm>
#include <fstream>
#include <map>
#include <set>
#include <span>
#include <sstream>

#include "benchmarks/bench_train/commands.h"
#include "benchmarks/harness/output_file.h"
#include "benchmarks/harness/saved_results.h"
#include "benchmarks/harness/training/run_folder.h"
#include "engine/core/error.h"
#include "engine/core/process.h"

// Reads, trims and embeds. All that the page shows is computed by the scripts in benchmarks/report/.

namespace tally {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

/// How page.html begins, and so every report.
constexpr std::string_view kSignature = "<!doctype html>\n<!-- Tally report -->";
constexpr size_t kMostLaunches = 300;
constexpr size_t kMostKernels = 100;

/// Keeps the fullest launch of each stretch, so that the peak stays, and lists them as `timeline_launches`.
void thin_timeline(Json& memory) {
  if (!memory.contains("timeline") || memory["timeline"].empty()) return;
  const auto timeline = memory["timeline"].get<std::map<std::string, std::vector<int64_t>>>();
  std::vector<double> totals(timeline.begin()->second.size());
  for (const auto& [category, bytes] : timeline) {
    require(bytes.size() == totals.size(), "the timeline's categories differ in length");
    for (size_t launch = 0; launch < bytes.size(); ++launch)
      totals[launch] += static_cast<double>(bytes[launch]);
  }
  const size_t stretch = (totals.size() + kMostLaunches - 1) / kMostLaunches;
  std::vector<size_t> launches;
  for (size_t launch = 0; launch < totals.size(); ++launch) {
    if (launch % stretch == 0) launches.push_back(launch);
    if (totals[launch] > totals[launches.back()]) launches.back() = launch;
  }
  for (const auto& [category, bytes] : timeline) {
    Json& kept = memory["timeline"][category] = Json::array();
    for (const size_t launch : launches) kept.push_back(bytes[launch]);
  }
  memory["timeline_launches"] = launches;
}

/// Keeps the longest, and sums the others by op and variant, so that every total stays.
void merge_short_kernels(Json& kernels) {
  if (kernels.size() <= kMostKernels) return;
  auto& rows = kernels.get_ref<Json::array_t&>();
  std::ranges::stable_sort(rows, std::greater(),
                           [](const Json& row) { return row.at("seconds").get<double>(); });
  std::map<std::pair<std::string, std::string>, Json> sums;
  for (const Json& row : std::span(rows).subspan(kMostKernels)) {
    Json& sum = sums[{row.at("op"), row.at("variant")}];
    if (sum.is_null()) sum = {{"op", row["op"]}, {"variant", row["variant"]}};
    sum["merged"] = sum.value("merged", 0) + 1;
    if (const double seconds = row["seconds"]; seconds > 0 && !row.value("roofline", Json()).is_null()) {
      const double before = sum.value("seconds", 0.0);
      sum["roofline"] = (sum.value("roofline", 0.0) * before + row["roofline"].get<double>() * seconds) /
                        (before + seconds);
    }
    for (const char* key : {"calls", "seconds", "flops", "bytes"}) {
      if (!row.at(key).is_null()) sum[key] = sum.value(key, 0.0) + row[key].get<double>();
    }
  }
  rows.resize(kMostKernels);
  for (const auto& [name, sum] : sums) rows.push_back(sum);
}

Json trimmed(Json result, const fs::path& file) {
  try {
    if (result.contains("memory")) thin_timeline(result["memory"]);
    if (result.contains("kernels")) merge_short_kernels(result["kernels"]);
    if (result.contains("/inference_memory/timeline"_json_pointer))
      result["inference_memory"].erase("timeline");
  } catch (const std::exception& error) {
    fail("{} has a damaged timeline or list of kernels: {}", file.string(), error.what());
  }
  result["file"] = file.string();
  return result;
}

Json read_distinct_results(const std::vector<fs::path>& sources) {
  Json results = Json::array();
  std::set<std::string> seen;
  for (const fs::path& source : sources) {
    const std::vector<fs::path> files = find_results(source);
    require(!files.empty(), "{} holds no results", source.string());
    for (const fs::path& file : files) {
      // The summary of several seeds stands for them.
      const fs::path folder = file.parent_path();
      if (folder.filename().string().starts_with(kSeedPrefix) &&
          std::ranges::contains(files, folder.parent_path() / kRunsFile))
        continue;
      Json result = read_result(file);
      if (seen.insert(result.dump()).second) results.push_back(trimmed(std::move(result), file));
    }
  }
  return results;
}

/// With no '<' left, no text can end the script element or open a comment in it.
std::string for_script_element(const Json& json) {
  std::string text;
  for (const char letter : json.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    text += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  return text;
}

std::ifstream open_part(const fs::path& path) {
  std::ifstream stream(path);
  require(stream.is_open(), "this installation lacks {}", path.string());
  return stream;
}

/// A line `{{NAME}}` of the template stands for the file of that name, or for the results.
std::string make_page(const Json& results) {
  const fs::path folder = shared_directory("report");
  std::ifstream lines = open_part(folder / "page.html");
  std::ostringstream page;
  for (std::string line; std::getline(lines, line); page << '\n') {
    if (line == "{{results}}") {
      page << for_script_element(results);
    } else if (line.starts_with("{{")) {
      page << open_part(folder / line.substr(2, line.size() - 4)).rdbuf();
    } else {
      page << line;
    }
  }
  return std::move(page).str();
}

void require_nothing_lost(const fs::path& out) {
  if (!fs::is_regular_file(out) || fs::is_empty(out)) return;
  std::string start(kSignature.size(), '\0');
  std::ifstream(out).read(start.data(), std::ssize(start));
  require<UsageError>(start == kSignature, "{} exists and is not a report; name another file with --out",
                      out.string());
}

class Report final : public CommandState {
 public:
  Command command() override {
    return {"report",
            "Turns saved results into one HTML page that works offline",
            {{"--out", "FILE", "The page; only an earlier report is replaced (report.html)",
              [this](const std::string& value) { out_ = value; }}},
            [this] { return run(); },
            {"bench_train report results/ --out report.html", "bench_train report before.json after.json"},
            Option{"FILE_OR_FOLDER...", "", "Results that --json wrote, or folders that hold them",
                   [this](const std::string& value) { sources_.emplace_back(value); }}};
  }

 private:
  int run() const {
    require<UsageError>(!sources_.empty(),
                        "report needs result files or folders: bench_train report results/");
    require_nothing_lost(out_);
    require_writable(out_);
    const Json results = read_distinct_results(sources_);
    write_text(out_, make_page(results));
    fmt::print(stderr, "Wrote {} from {} result{}\n", out_.string(), results.size(),
               results.size() == 1 ? "" : "s");
    return 0;
  }

  std::vector<fs::path> sources_;
  fs::path out_ = "report.html";
};

const RegisterCommand<Report> kReport;

}  // namespace
}  // namespace tally
