#include "benchmarks/harness/ranks/forecast.h"

#include <algorithm>
#include <cmath>

#include "benchmarks/harness/text.h"

namespace tally {

double traffic_factor(int ranks, bool sums) { return (sums ? 2.0 : 1.0) * (ranks - 1) / ranks; }

double message_rounds(int ranks) { return 2 * std::ceil(std::log2(ranks)); }

double Link::seconds_for(double bytes, int ranks, bool sums) const {
  return message_rounds(ranks) * latency_seconds + traffic_factor(ranks, sums) * bytes / bytes_per_second;
}

double predict_step_seconds(const StepSchedule& schedule, const Link& link, int ranks) {
  // The link takes exchanges in order, and each wait delays all the work after it.
  const std::vector<Profile::Exchange>& exchanges = schedule.exchanges;
  std::vector<double> ends;
  double delay = 0;
  size_t awaited = 0;
  const auto wait_for_those_needed_by = [&](double working_seconds) {
    for (; awaited < ends.size() && exchanges[awaited].needed_seconds <= working_seconds; ++awaited) {
      delay = std::max(delay, ends[awaited] - exchanges[awaited].needed_seconds);
    }
  };
  for (const Profile::Exchange& exchange : exchanges) {
    wait_for_those_needed_by(exchange.ready_seconds);
    const double start = std::max(exchange.ready_seconds + delay, ends.empty() ? 0 : ends.back());
    ends.push_back(start + link.seconds_for(exchange.bytes, ranks, exchange.sums));
  }
  wait_for_those_needed_by(HUGE_VAL);
  return schedule.working_seconds + delay;
}

std::vector<Link> usual_links(const std::optional<Link>& measured) {
  std::vector<Link> links{
      {"Ethernet", 30e-6, 25e9 / 8}, {"InfiniBand", 3e-6, 400e9 / 8}, {"NVLink", 2e-6, 450e9}};
  if (measured) links.insert(links.begin(), *measured);
  return links;
}

std::vector<ScalingForecast> forecast_scaling(const StepSchedule& schedule, const std::vector<Link>& links,
                                              std::vector<int> ranks) {
  if (ranks.empty()) ranks = {2, 4, 8, 16, 32, 64, 128, 256, 512, 1024};
  std::vector<ScalingForecast> forecasts;
  for (const Link& link : links) {
    std::vector<ScalingForecast::Point>& points = forecasts.emplace_back(link).points;
    for (const int count : ranks) {
      const double seconds = predict_step_seconds(schedule, link, count);
      points.push_back({count, count * schedule.units / seconds, schedule.working_seconds / seconds});
    }
  }
  return forecasts;
}

std::string format_link(const Link& link) {
  return fmt::format("{}, {}", format_seconds(link.latency_seconds),
                     format_si(8 * link.bytes_per_second, "bit/s"));
}

std::string format_forecast(const std::vector<ScalingForecast>& forecasts, const std::string& unit) {
  Table rows{{"ranks"}, {""}};
  for (const ScalingForecast::Point& point : forecasts.at(0).points)
    rows.push_back({std::to_string(point.ranks)});
  for (const auto& [link, points] : forecasts) {
    rows[0].push_back(link.name);
    rows[1].push_back(format_link(link));
    for (size_t index = 0; index < points.size(); ++index) {
      rows[index + 2].push_back(fmt::format("{} ({})", format_number(points[index].throughput),
                                            format_percent(points[index].efficiency)));
    }
  }
  return fmt::format(
      "Predicted    {} and scaling efficiency at this batch a rank; none of it is measured\n{}", unit,
      format_table(rows, std::string(forecasts.size() + 1, '>')));
}

}  // namespace tally
