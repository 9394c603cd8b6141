// The forward convolution and the input's gradient, as their correlations one after the other.
#include <variant>

#include "kernels/cpu/convolution/direct.h"
#include "kernels/cpu/convolution/winograd.h"
#include "kernels/cpu/matmul/onednn.h"

namespace tally::cpu {
namespace {

class Correlations {
 public:
  /// Even with `winograd`, a phase that would gain nothing from it runs directly.
  Correlations(const Node& node, const KernelContext& context, bool winograd) : team_(node, context) {
    const Epilogue& epilogue = node.as<ConvolutionAttributes>().epilogue;
    for (const Correlation& shape : correlations_of(node)) {
      if (std::optional cut = winograd ? WinogradTiles::choose(shape) : std::nullopt) {
        phases_.emplace_back(WinogradCorrelation(std::move(*cut), epilogue, team_.size()));
      } else {
        phases_.emplace_back(DirectCorrelation(shape, epilogue, team_.size()));
      }
      std::visit(
          [&](const auto& phase) {
            workspace_bytes = std::max(workspace_bytes, phase.workspace_words() * int64_t{sizeof(Word)});
            flops += phase.flops();
          },
          phases_.back());
    }
  }

  void operator()(const Operands& operands) const {
    for (const auto& phase : phases_)
      std::visit([&](const auto& chosen) { chosen.run(operands, team_); }, phase);
  }

  int64_t workspace_bytes = 0;
  double flops = 0;

 private:
  Team team_;
  std::vector<std::variant<DirectCorrelation, WinogradCorrelation>> phases_;
};

/// With AMX an epilogue is left to a pass of its own, so that oneDNN can have the convolution.
bool suits_vectors(const Node& node, const KernelContext&) {
  return node.as<ConvolutionAttributes>().epilogue == Epilogue{} || node.inputs[0].dtype() != DType::bf16 ||
         !has_amx();
}

bool gains_from_winograd(const Node& node, const KernelContext& context) {
  return suits_vectors(node, context) &&
         std::ranges::any_of(correlations_of(node), [](const Correlation& shape) {
           return WinogradTiles::choose(shape).has_value();
         });
}

template <bool kWinograd>
RegisterVariant register_for(const Op& op) {
  return RegisterVariant({
      .op = &op,
      .backend = "cpu",
      .name = kWinograd ? "winograd" : "direct",
      .rank = kWinograd ? 2 : 1,
      .supports = kWinograd ? gains_from_winograd : suits_vectors,
      .workspace =
          [](const Node& node, const KernelContext& context) {
            return Correlations(node, context, kWinograd).workspace_bytes;
          },
      .flops = [](const Node& node,
                  const KernelContext& context) { return Correlations(node, context, kWinograd).flops; },
      .prepare = [](const Node& node, const KernelContext& context) -> Launch {
        return Correlations(node, context, kWinograd);
      },
  });
}

[[maybe_unused]] const std::array kVariants{
    register_for<false>(kConvolution), register_for<false>(kConvolutionInputGrad),
    register_for<true>(kConvolution), register_for<true>(kConvolutionInputGrad)};

}  // namespace
}  // namespace tally::cpu
