#include "kernels/cuda/runtime/graph_replay.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <map>
#include <span>

#include "kernels/cuda/runtime/tracer.h"

namespace tally::cuda {
namespace {

using Executable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

Executable capture(Queue& queue, const std::function<void()>& enqueue) {
  check(cudaStreamBeginCapture(queue.for_other_work(), cudaStreamCaptureModeRelaxed));
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();  // The stream must leave capture mode whatever happens.
  }
  queue.switch_to(0);
  cudaGraph_t graph = nullptr;
  const cudaError_t ended = cudaStreamEndCapture(queue.for_other_work(), &graph);
  const Owned<cudaGraph_t, cudaGraphDestroy> owned(graph);
  if (failure) std::rethrow_exception(failure);
  check(ended);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph, cudaGraphInstantiateFlagUseNodePriority));
  return Executable(executable);
}

size_t nodes_captured(const Queue& queue) {
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  size_t count = 0;
  check(cudaStreamGetCaptureInfo(queue.stream(), &status, nullptr, &graph));
  check(cudaGraphGetNodes(graph, nullptr, &count));
  return count;
}

void enqueue_labelled(const BoundLaunch& bound) {
  nvtxRangePushA(bound.label.c_str());
  bound.launch(bound.operands);
  nvtxRangePop();
}

/// The other lanes branch off the first at its start, and join it at its end.
void enqueue_in_lanes(Queue& queue, const std::vector<BoundLaunch>& launches) {
  const auto mark = [&] {
    OwnedEvent event = create_event();
    check(cudaEventRecord(event.get(), queue.stream()));
    return event;
  };
  // What lies before the first launch has ended before the graph starts.
  std::map<int, OwnedEvent> awaited;
  for (int index = 0; index < std::ssize(launches); ++index) {
    for (const int back : launches[index].waits) awaited.try_emplace(index - back);
  }
  const OwnedEvent start = mark();
  std::array<bool, kLaneCount> joined_in{true};
  for (int index = 0; index < std::ssize(launches); ++index) {
    const BoundLaunch& bound = launches[index];
    queue.switch_to(bound.lane);
    if (!std::exchange(joined_in.at(bound.lane), true))
      check(cudaStreamWaitEvent(queue.for_other_work(), start.get()));
    for (const int back : bound.waits) {
      if (back <= index) check(cudaStreamWaitEvent(queue.for_other_work(), awaited.at(index - back).get()));
    }
    enqueue_labelled(bound);
    if (awaited.contains(index)) awaited[index] = mark();
  }
  for (int lane = 1; lane < kLaneCount; ++lane) {
    if (!joined_in.at(lane)) continue;
    queue.switch_to(lane);
    const OwnedEvent end = mark();
    queue.switch_to(0);
    check(cudaStreamWaitEvent(queue.for_other_work(), end.get()));
  }
}

class GraphReplay final : public Replay {
 public:
  GraphReplay(Queue& queue, std::vector<BoundLaunch> launches)
      : queue_(queue),
        launches_(std::move(launches)),
        executable_(capture(queue_, [&] { enqueue_in_lanes(queue_, launches_); })) {}

  void enqueue() override { check(cudaGraphLaunch(executable_.get(), queue_.for_other_work())); }

  std::vector<TimeSpan> profile() override {
    if (launches_.empty()) return {};
    return can_trace() ? profile_by_trace() : profile_by_events();
  }

 private:
  void run_and_wait(const Executable& executable) {
    check(cudaGraphLaunch(executable.get(), queue_.for_other_work()));
    check(cudaStreamSynchronize(queue_.stream()));
  }

  // A library may spread one launch over several streams, but all its nodes end before the next launch's.
  std::vector<TimeSpan> profile_by_trace() {
    if (in_one_lane_ == nullptr) {
      in_one_lane_ = capture(queue_, [&] {
        for (const BoundLaunch& bound : launches_) {
          enqueue_labelled(bound);
          node_ends_.push_back(nodes_captured(queue_));
        }
      });
      check(cudaGraphUpload(in_one_lane_.get(), queue_.for_other_work()));
    }
    const std::vector<TimeSpan> nodes = trace_graph_nodes([&] { run_and_wait(in_one_lane_); });
    if (nodes.size() != node_ends_.back()) {
      fmt::print(stderr, "Timing kernels with events, since CUPTI saw {} of {} graph nodes\n", nodes.size(),
                 node_ends_.back());
      return profile_by_events();
    }
    std::vector<TimeSpan> spans;
    size_t first = 0;
    for (const size_t end : node_ends_) {
      const double before = spans.empty() ? 0 : spans.back().end;
      const std::span own = std::span(nodes).subspan(first, end - first);
      spans.push_back(own.empty()
                          ? TimeSpan{before, before}
                          : TimeSpan{std::ranges::min(own, {}, &TimeSpan::start).start, own.back().end});
      first = end;
    }
    return spans;
  }

  std::vector<TimeSpan> profile_by_events() {
    std::vector<OwnedEvent> marks;
    const auto mark = [&] {
      marks.push_back(create_event(cudaEventDefault));
      check(cudaEventRecordWithFlags(marks.back().get(), queue_.for_other_work(), cudaEventRecordExternal));
    };
    run_and_wait(capture(queue_, [&] {
      mark();
      for (const BoundLaunch& bound : launches_) {
        bound.launch(bound.operands);
        mark();
      }
    }));
    std::vector<TimeSpan> spans;
    for (size_t end = 1; end < marks.size(); ++end) {
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, marks[0].get(), marks[end].get()));
      spans.push_back({spans.empty() ? 0 : spans.back().end, milliseconds * 1e-3});
    }
    return spans;
  }

  Queue& queue_;
  std::vector<BoundLaunch> launches_;
  Executable executable_, in_one_lane_;
  /// How many nodes the graph in one lane had after each launch.
  std::vector<size_t> node_ends_;
};

}  // namespace

std::unique_ptr<Replay> capture_graph(Queue& queue, std::vector<BoundLaunch> launches) {
  return std::make_unique<GraphReplay>(queue, std::move(launches));
}

}  // namespace tally::cuda
