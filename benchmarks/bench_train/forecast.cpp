#include "benchmarks/bench_train/commands.h"
#include "benchmarks/bench_train/reporting.h"
#include "benchmarks/harness/ranks/ranks_json.h"
#include "benchmarks/harness/saved_results.h"

namespace tally {
namespace {

double parse_quantity(const std::string& text, const std::map<std::string, double>& units,
                      const char* example) {
  const size_t end = text.find_last_of("0123456789.") + 1;
  const auto unit =
      units.find(text.substr(end, text.ends_with("/s") ? text.size() - end - 2 : std::string::npos));
  require<UsageError>(unit != units.end() && end > 0 && !text.starts_with('-'),
                      "expected something like {}, not '{}'", example, text);
  return parse_number(text.substr(0, end)) * unit->second;
}

Link parse_link(const std::string& text) {
  const std::vector<std::string> parts = split_at_commas(text);
  require<UsageError>(parts.size() == 2, "expected a latency and a bandwidth, such as 30us,25Gbit, not '{}'",
                      text);
  const Link link{
      "given link", parse_quantity(parts[0], {{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}}, "30us"),
      parse_quantity(
          parts[1],
          {{"Mbit", 1e6 / 8}, {"Gbit", 1e9 / 8}, {"Tbit", 1e12 / 8}, {"MB", 1e6}, {"GB", 1e9}, {"TB", 1e12}},
          "25Gbit or 450GB")};
  require<UsageError>(link.bytes_per_second > 0, "a link needs some bandwidth");
  return link;
}

class Forecast final : public CommandState {
 public:
  Command command() override {
    using Text = const std::string&;
    const std::vector<Option> options{
        {"--link", "LATENCY,BANDWIDTH",
         "Such as 30us,25Gbit; may be repeated (the run's own, Ethernet, InfiniBand and NVLink)",
         [this](Text text) { links_.push_back(parse_link(text)); }},
        {"--ranks", "N,...", "(2, 4 and so on to 1024)", [this](Text text) {
           for (Text count : split_at_commas(text))
             ranks_.push_back(static_cast<int>(parse_integer(count, 1, 1 << 20)));
         }}};
    return {"forecast",
            "Predicts the throughput of more ranks and other links from one measured run",
            options + json_.option(),
            [this] { return run(); },
            {"bench_train --model resnet50 --ranks 1 --json run.json",
             "bench_train forecast run.json --link 50us,10Gbit --ranks 8,64"},
            Option{"RESULT", "", "Of a benchmark with --ranks",
                   [this](Text text) { files_.emplace_back(text); }}};
  }

 private:
  int run() const {
    require<UsageError>(files_.size() == 1, "name one result, as in: forecast run.json");
    json_.require_usable();
    Json result = read_result(files_[0]);
    const std::optional<StepSchedule> schedule = read_schedule(result);
    require(schedule.has_value(),
            "{} does not say when gradients were ready; benchmark with --ranks 1 or more",
            files_[0].string());
    const std::vector<ScalingForecast> forecasts =
        forecast_scaling(*schedule, links_.empty() ? usual_links(read_link(result)) : links_, ranks_);
    result["forecast"] = forecast_json(forecasts);
    json_.show(format_forecast(forecasts, result.at("throughput").at("unit")), to_text(result));
    return 0;
  }

  std::vector<std::filesystem::path> files_;
  std::vector<Link> links_;
  std::vector<int> ranks_;
  JsonTarget json_;
};

const RegisterCommand<Forecast> kForecast;

}  // namespace
}  // namespace tally
