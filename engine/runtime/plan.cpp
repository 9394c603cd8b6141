#include "engine/runtime/plan.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>
#include <set>

#include "engine/graph/rewrite.h"
#include "engine/ops/collectives.h"
#include "engine/ops/layout.h"
#include "engine/ops/leaves.h"
#include "engine/runtime/lanes.h"
#include "engine/runtime/schedule.h"
#include "engine/runtime/storage.h"

namespace tally {
namespace {

constexpr int64_t kGuardBytes = 1024;
constexpr int64_t kMostSharedWorkspace = 32 << 20;

class PlanMaker {
 public:
  PlanMaker(Plan& plan, const PlanOptions& options)
      : plan_(plan),
        options_(options),
        storage_(plan.graph),
        independent_(find_input_independent(plan.graph)) {}

  void make() {
    for (const Node* node : schedule(plan_.graph)) {
      if (!try_without_kernel(*node)) add_launch(*node);
    }
    extend_lifetimes();
    horizons_.resize(plan_.launches.size());
    std::iota(horizons_.begin(), horizons_.end(), 0);
    if (options_.lanes) spread_over_lanes();
    if (options_.share_memory && !options_.debug) reuse_dying_inputs();
    hold_to_horizons();
    const std::vector<int> workspaces = add_workspaces();
    plan_.arena_bytes =
        options_.debug ? pack_apart(storage_.blocks, kGuardBytes) : pack_by_lifetime(storage_.blocks);
    resolve_locations(workspaces);
    require_safe_updates();
    plan_.blocks = std::move(storage_.blocks);
  }

 private:
  int launch_count() const { return static_cast<int>(plan_.launches.size()); }

  bool try_without_kernel(const Node& node) {
    if (node.is(kInput)) {
      add_input(node);
    } else if (node.is(kVariable)) {
      storage_.hold(node.output(), node.as<VariableAttributes>().variable);
    } else if (node.is(kReshape) || (node.is(kConcat) && try_concat_in_place(node))) {
      storage_.hold_within(node.output(), node.inputs[0], 0);
    } else {
      return node.is(kSplit) && try_split_in_place(node);
    }
    return true;
  }

  void add_input(const Node& node) {
    const auto& [name, type] = node.as<InputAttributes>();
    const int64_t bytes = round_up(type.bytes(), kBlockAlignment);
    const int block = storage_.add_block({.bytes = bytes, .category = Category::input, .layer = "input"});
    if (inputs_.empty()) first_input_block_ = block;
    storage_.join(block, first_input_block_, plan_.input_bytes);
    storage_.hold(node.output(), block);
    require(plan_.inputs.emplace(name, Port{type, {}, plan_.input_bytes}).second, "two inputs are named '{}'",
            name);
    plan_.input_bytes += bytes;
    inputs_.push_back({name, node.output()});
  }

  bool try_concat_in_place(const Node& node) {
    return options_.share_memory &&
           view_around(node.types[0].shape, node.as<ConcatAttributes>().axis).outer == 1 &&
           storage_.try_lay_end_to_end(node.inputs);
  }

  bool try_split_in_place(const Node& node) {
    const auto is_aligned = [](const TensorType& part) { return part.bytes() % kTensorAlignment == 0; };
    if (view_around(node.inputs[0].shape(), node.as<SplitAttributes>().axis).outer > 1 ||
        !std::all_of(node.types.begin(), node.types.end() - 1, is_aligned)) {
      return false;
    }
    int64_t offset = 0;
    for (const Tensor& part : node.outputs()) {
      storage_.hold_within(part, node.inputs[0], offset);
      offset += part.type().bytes();
    }
    return true;
  }

  Category category_of(const Node& node) const {
    if (node.origin.phase == Phase::update) return Category::workspace;
    if (node.origin.phase == Phase::communication) return Category::communication;
    if (independent_[node.id] && !node.inputs.empty()) return Category::weights;
    return node.origin.phase == Phase::backward ? Category::activation_gradients : Category::feature_maps;
  }

  void add_launch(const Node& node) {
    for (const Tensor& output : node.outputs()) {
      if (is_sum_over_ranks(node)) {
        storage_.hold_within(output, node.inputs[0], 0);
        continue;
      }
      storage_.hold(output, storage_.add_block({.bytes = output.type().bytes(),
                                                .first = launch_count(),
                                                .last = launch_count(),
                                                .category = category_of(node),
                                                .layer = node.origin.layer}));
    }
    plan_.launches.push_back({&node});
  }

  void extend_lifetimes() {
    for (int launch = 0; launch < launch_count(); ++launch) {
      const Node& node = *plan_.launches[launch].node;
      for (const Tensor& input : node.inputs) {
        for (const int index : storage_.blocks_under(input)) {
          Block& block = storage_.blocks[index];
          block.last = launch;
          // What the optimizer takes from the backward pass is a weight's gradient.
          if (node.origin.phase >= Phase::communication && block.category == Category::activation_gradients) {
            block.category = Category::weight_gradients;
          }
        }
      }
    }
    // One past the last launch, when the host reads them.
    for (const NamedTensor& output : plan_.graph.outputs()) {
      for (const int block : storage_.blocks_under(output.tensor))
        storage_.blocks[block].last = launch_count();
    }
  }

  void spread_over_lanes() {
    std::vector<std::vector<int>> producers(plan_.launches.size());
    const auto for_each_read = [&](const auto& visit) {
      for (int launch = 0; launch < launch_count(); ++launch) {
        for (const Tensor& input : plan_.launches[launch].node->inputs) {
          for (const int block : storage_.blocks_under(input)) visit(launch, block);
        }
      }
    };
    for_each_read([&](int launch, int block) {
      if (storage_.blocks[block].category != Category::input)
        producers[launch].push_back(storage_.blocks[block].first);
    });
    assign_lanes(plan_, producers);
    horizons_ = overlap_horizons(plan_);
    // The slow lane may still be reading what another would overwrite in place.
    for_each_read([&](int launch, int index) {
      const int last = storage_.blocks[index].last;
      if (plan_.launches[launch].lane == kSlowLane && last < launch_count() && last <= horizons_[launch] &&
          plan_.launches[last].lane != kSlowLane) {
        not_reusable_.insert(index);
      }
    });
  }

  void hold_to_horizons() {
    for (int index = 0; index < std::ssize(storage_.blocks); ++index) {
      int& last = storage_.blocks[index].last;
      if (last < launch_count() && !handed_over_.contains(index)) last = horizons_[last];
    }
  }

  void reuse_dying_inputs() {
    std::vector<int> group_sizes(storage_.blocks.size());
    for (const Block& block : storage_.blocks) ++group_sizes[block.group];

    // Found first and joined afterwards, since a join puts two blocks under one tensor.
    std::vector<std::pair<int, int>> handovers;
    for (int launch = 0; launch < launch_count(); ++launch) {
      const Node& node = *plan_.launches[launch].node;
      const auto reusable = node.op->reusable_input != nullptr ? node.op->reusable_input(node) : std::nullopt;
      if (!reusable) continue;
      const std::vector<int> under = storage_.blocks_under(node.inputs[*reusable]);
      if (under.size() != 1 || not_reusable_.contains(under[0])) continue;
      const Block& dying = storage_.blocks[under[0]];
      const int heir = storage_.blocks_under(node.output())[0];
      const auto readers = std::ranges::count_if(node.inputs, [&](const Tensor& input) {
        return std::ranges::contains(storage_.blocks_under(input), under[0]);
      });
      if (dying.last == launch && dying.category != Category::input &&
          dying.bytes == storage_.blocks[heir].bytes && readers == 1 &&
          group_sizes[storage_.blocks[heir].group] == 1) {
        handovers.emplace_back(under[0], heir);
      }
    }
    for (const auto& [dying, heir] : handovers) {
      storage_.join(heir, dying, storage_.blocks[dying].offset);
      --storage_.blocks[dying].last;
      handed_over_.insert(dying);
    }
    // A gradient that is accumulated in place is one from its first part on.
    for (const auto& [dying, heir] : std::views::reverse(handovers)) {
      if (storage_.blocks[heir].category == Category::weight_gradients) {
        storage_.blocks[dying].category = Category::weight_gradients;
      }
    }
  }

  /// A block index for each launch, or -1. Launches that follow closely in one lane share a block.
  std::vector<int> add_workspaces() {
    std::vector<int> workspaces(plan_.launches.size(), -1);
    std::array<std::optional<int>, kLaneCount> latest;
    for (int index = 0; index < launch_count(); ++index) {
      PlannedLaunch& launch = plan_.launches[index];
      const int64_t bytes = launch.workspace_bytes = options_.workspace_bytes(*launch.node);
      if (bytes == 0) continue;
      std::optional<int>& own = latest.at(launch.lane);
      if (!own || storage_.blocks[*own].last < index ||
          std::max(bytes, storage_.blocks[*own].bytes) > kMostSharedWorkspace)
        own = storage_.add_block({.first = index, .layer = launch.node->origin.layer});
      Block& block = storage_.blocks[workspaces[index] = *own];
      block.bytes = std::max(block.bytes, bytes);
      block.last = horizons_[index];
    }
    return workspaces;
  }

  void resolve_locations(const std::vector<int>& workspaces) {
    for (int index = 0; index < launch_count(); ++index) {
      PlannedLaunch& launch = plan_.launches[index];
      for (const Tensor& input : launch.node->inputs) launch.inputs.push_back(storage_.location(input));
      for (const Tensor& output : launch.node->outputs()) launch.outputs.push_back(storage_.location(output));
      if (workspaces[index] >= 0) launch.workspace.offset = storage_.blocks[workspaces[index]].offset;
    }
    for (const auto& [name, tensor] : inputs_) plan_.inputs.at(name).location = storage_.location(tensor);
    if (!inputs_.empty()) plan_.input_offset = storage_.blocks[first_input_block_].offset;
    for (const auto& [name, tensor] : plan_.graph.outputs()) {
      require(plan_.outputs.emplace(name, Port{tensor.type(), storage_.location(tensor), plan_.output_bytes})
                  .second,
              "two outputs are named '{}'", name);
      plan_.output_bytes += round_up(tensor.type().bytes(), kBlockAlignment);
    }
  }

  /// Reads must see a variable's old value, so nothing may read it straight from memory after its update.
  void require_safe_updates() const {
    std::set<const Variable*> updated;
    const auto require_unchanged = [&](const Location& location) {
      if (updated.contains(location.variable)) {
        fail("'{}' is read after its update; read a computed copy of it instead", location.variable->name);
      }
    };
    for (const PlannedLaunch& launch : plan_.launches) {
      if (launch.node->is(kShareVariables)) continue;
      std::ranges::for_each(launch.inputs, require_unchanged);
      for (const int input : launch.node->updated_inputs()) {
        require(launch.inputs[input].variable != nullptr, "{} can only update variables",
                launch.node->op->name);
        updated.insert(launch.inputs[input].variable);
      }
    }
    for (const auto& [name, port] : plan_.outputs) require_unchanged(port.location);
  }

  Plan& plan_;
  const PlanOptions& options_;
  Storage storage_;
  std::vector<bool> independent_;
  std::vector<NamedTensor> inputs_;
  int first_input_block_ = 0;
  /// See overlap_horizons.
  std::vector<int> horizons_;
  /// Of blocks.
  std::set<int> not_reusable_, handed_over_;
};

}  // namespace

Plan make_plan(Graph graph, const PlanOptions& options) {
  Plan plan{.graph = std::move(graph)};
  PlanMaker(plan, options).make();
  return plan;
}

}  // namespace tally
