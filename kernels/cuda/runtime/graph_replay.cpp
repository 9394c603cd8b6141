#include "kernels/cuda/runtime/graph_replay.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <cstdlib>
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
  cudaGraph_t graph = nullptr;
  const cudaError_t ended = cudaStreamEndCapture(queue.for_other_work(), &graph);
  const Owned<cudaGraph_t, cudaGraphDestroy> owned(graph);
  if (failure) std::rethrow_exception(failure);
  check(ended);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph));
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

bool can_trace() {
  static const bool can = [] {
    try {
      require(std::getenv("TALLY_NO_CUPTI") == nullptr, "TALLY_NO_CUPTI is set");
      require_tracing();
      return true;
    } catch (const Error& error) {
      fmt::print(stderr, "Timing kernels with events, which add to each and hide idle time: {}\n",
                 error.what());
      return false;
    }
  }();
  return can;
}

class GraphReplay final : public Replay {
 public:
  GraphReplay(Queue& queue, std::vector<BoundLaunch> launches)
      : queue_(queue), launches_(std::move(launches)) {
    executable_ = capture(queue_, [&] {
      for (const auto& [launch, operands, label] : launches_) {
        nvtxRangePushA(label.c_str());
        launch(operands);
        nvtxRangePop();
        node_ends_.push_back(nodes_captured(queue_));
      }
    });
  }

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
    const std::vector<TimeSpan> nodes = trace_graph_nodes([&] { run_and_wait(executable_); });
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
  /// How many graph nodes there were after each launch.
  std::vector<size_t> node_ends_;
  Executable executable_;
};

}  // namespace

std::unique_ptr<Replay> capture_graph(Queue& queue, std::vector<BoundLaunch> launches) {
  return std::make_unique<GraphReplay>(queue, std::move(launches));
}

}  // namespace tally::cuda
