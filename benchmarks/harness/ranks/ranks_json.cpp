#include "benchmarks/harness/ranks/ranks_json.h"

namespace tally {
namespace {

Json link_json(const Link& link) {
  return {{"name", link.name},
          {"latency_seconds", link.latency_seconds},
          {"bytes_per_second", link.bytes_per_second}};
}

}  // namespace

Json communication_json(const Communication& communication) {
  Json ranks;
  for (const Communication::Rank& rank : communication.ranks) {
    ranks.push_back({{"host", rank.host},
                     {"throughput", rank.throughput},
                     {"compute_seconds", rank.compute_seconds},
                     {"exposed_seconds", rank.exposed_seconds}});
  }
  Json collectives;
  for (const Profile::Exchange& one : communication.schedule.value_or(StepSchedule{}).exchanges) {
    collectives.push_back({{"kind", one.sums ? "all_reduce" : "broadcast"},
                           {"bytes", one.bytes},
                           {"ready_seconds", one.ready_seconds},
                           {"needed_seconds", one.needed_seconds}});
  }
  return {{"library", communication.library},
          {"topology", communication.topology},
          {"nodes", communication.nodes},
          {"bytes_sent", or_null(communication.bytes_sent)},
          {"seconds", or_null(communication.seconds)},
          {"exposed_seconds", or_null(communication.exposed_seconds)},
          {"slowest_rank", communication.ranks.empty() ? Json() : Json(communication.slowest_rank)},
          {"one_rank_throughput", or_null(communication.one_rank_throughput)},
          {"scaling_efficiency", or_null(communication.scaling_efficiency)},
          {"link", communication.link ? link_json(*communication.link) : Json()},
          {"ranks", ranks},
          {"units_a_rank", or_null(communication.schedule, &StepSchedule::units)},
          {"working_seconds", or_null(communication.schedule, &StepSchedule::working_seconds)},
          {"collectives", collectives}};
}

Json forecast_json(const std::vector<ScalingForecast>& forecasts) {
  Json links;
  for (const auto& [link, points] : forecasts) {
    Json& one = links.emplace_back(link_json(link));
    for (const ScalingForecast::Point& point : points) {
      one["points"].push_back(
          {{"ranks", point.ranks}, {"throughput", point.throughput}, {"efficiency", point.efficiency}});
    }
  }
  return {{"predicted", true}, {"links", links}};
}

std::optional<StepSchedule> read_schedule(const Json& result) {
  const Json communication = field(result, "/communication");
  if (!field(communication, "/collectives").is_array()) return std::nullopt;
  StepSchedule schedule{communication.at("units_a_rank"), communication.at("working_seconds")};
  for (const Json& one : communication["collectives"]) {
    schedule.exchanges.push_back(
        {one.at("kind") == "all_reduce", one.at("bytes"), one.at("ready_seconds"), one.at("needed_seconds")});
  }
  return schedule;
}

std::optional<Link> read_link(const Json& result) {
  const Json link = field(result, "/communication/link");
  if (!link.is_object()) return std::nullopt;
  return Link{link.at("name"), link.at("latency_seconds"), link.at("bytes_per_second")};
}

}  // namespace tally
