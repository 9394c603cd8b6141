#include "benchmarks/harness/trace.h"

#include "benchmarks/harness/json.h"
#include "benchmarks/harness/output_file.h"

namespace tally {
namespace {

constexpr size_t kMostActivities = 10'000, kMostRunBytes = 6 << 20;
constexpr int kMostRanks = 8;
enum Track : uint8_t { kPhases = 1, kLayers, kKernels, kFirstThread };

std::string as_json(std::string_view text) { return to_text(Json(text), -1); }

}  // namespace

Trace::Trace(const Session& session) : session_(session) {
  if (!session.configuration().trace) return;
  session.ranks().wait_for_all();
  origin_ = program_seconds();
  timeline_.emplace(kMostActivities);
}

void Trace::follow(Profile& profile) {
  if (is_wanted())
    profile.on_run = [this](const Program& program, Profile::Spans spans) { add_run(program, spans); };
}

void Trace::add_span(int track, std::string_view name, TimeSpan span, const std::string& details) {
  // Whole nanoseconds, so that rounding makes no span overlap the next.
  const auto nanoseconds = [&](double seconds) { return std::round(std::max(seconds - origin_, 0.0) * 1e9); };
  events_ += fmt::format(
      ",\n{{\"ph\":\"X\",\"pid\":{},\"tid\":{},\"name\":{},\"ts\":{:.3f},\"dur\":{:.3f},\"args\":{}}}",
      session_.ranks().rank + 1, 1000 * (session_.ranks().rank + 1) + track, as_json(name),
      nanoseconds(span.start) / 1e3, (nanoseconds(span.end) - nanoseconds(span.start)) / 1e3, details);
}

void Trace::name_track(int track, std::string_view name) {
  events_ += fmt::format(
      ",\n{{\"ph\":\"M\",\"pid\":{},\"tid\":{},\"name\":\"thread_name\",\"args\":{{\"name\":{}}}}}",
      session_.ranks().rank + 1, 1000 * (session_.ranks().rank + 1) + track, as_json(name));
}

void Trace::add_run(const Program& program, Profile::Spans spans) {
  struct Stretch {
    std::string name;
    std::optional<TimeSpan> span;
  };
  const auto extend = [&](Track track, Stretch& open, std::string_view name,
                          const std::optional<TimeSpan>& span) {
    if (open.span && span && open.name == name) {
      open.span->end = span->end;
      return;
    }
    if (open.span) add_span(track, open.name, *open.span);
    open = {std::string(name), span};
  };
  Stretch phase;
  Stretch layer;
  size_t launch = 0;
  for (; launch < spans.size() && events_.size() < kMostRunBytes; ++launch) {
    if (!spans[launch]) continue;
    const Node& node = *program.plan().launches[launch].node;
    const Kernel& kernel = program.kernel(launch);
    extend(kPhases, phase, format_as(node.origin.phase), spans[launch]);
    extend(kLayers, layer, node.origin.layer.empty() ? "(no layer)" : node.origin.layer, spans[launch]);
    add_span(kKernels, node.op->name, *spans[launch],
             fmt::format(R"({{"variant":{},"layer":{},"result":"{}","flops":{:.0f},"bytes":{:.0f}}})",
                         as_json(kernel.variant->name), as_json(node.origin.layer),
                         node.types.empty() ? "" : format_as(node.types[0]), kernel.flops, node.bytes()));
  }
  extend(kPhases, phase, "", std::nullopt);
  extend(kLayers, layer, "", std::nullopt);
  if (launch > 0) add_memory(program, spans.first(launch));
  is_cut_ = is_cut_ || launch < spans.size();
}

void Trace::add_memory(const Program& program, Profile::Spans spans) {
  std::vector<Allocation> resident = session_.device().allocator().live_allocations();
  std::erase_if(resident, [&](const Allocation& one) {
    return one.layer == "arena" || (one.space == Space::staging && !session_.device().info().is_host);
  });
  const std::vector<BytesByCategory> timeline = make_ledger(program.plan().blocks, resident).timeline;
  for (size_t category = 0; category < kCategoryCount; ++category) {
    std::optional<int64_t> shown;
    for (size_t launch = 0; launch < std::min(spans.size(), timeline.size()); ++launch) {
      const int64_t bytes = timeline[launch][category];
      if (!spans[launch] || std::exchange(shown, bytes) == bytes) continue;
      events_ += fmt::format(
          ",\n{{\"ph\":\"C\",\"pid\":{},\"name\":\"{}\",\"ts\":{:.3f},\"args\":{{\"bytes\":{}}}}}",
          session_.ranks().rank + 1, static_cast<Category>(category), (spans[launch]->start - origin_) * 1e6,
          bytes);
    }
  }
}

void Trace::write() {
  if (!is_wanted()) return;
  const int rank = session_.ranks().rank;
  name_track(kPhases, "phases");
  name_track(kLayers, "layers");
  name_track(kKernels, is_cut_ ? "kernels (the first only)" : "kernels");
  std::map<int, int> tracks;
  for (const Activity::Record& record : timeline_->records()) {
    const auto [track, is_new] = tracks.try_emplace(record.thread, kFirstThread + std::ssize(tracks));
    if (is_new) name_track(track->second, record.role);
    add_span(track->second, record.name, {record.start, record.end});
  }
  events_ += fmt::format(
      ",\n{{\"ph\":\"M\",\"pid\":{},\"name\":\"process_name\",\"args\":{{\"name\":{}}}}}", rank + 1,
      as_json(fmt::format("{} on {}, rank {}", session_.model().name, session_.device().info().name, rank)));

  std::string all;
  for (const std::string& events : session_.ranks().gather(rank < kMostRanks ? events_ : "")) all += events;
  if (rank == 0) write_text(*session_.configuration().trace, "{\"traceEvents\":[" + all.substr(1) + "\n]}\n");
}

}  // namespace tally
