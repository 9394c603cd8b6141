// Inception-v3 (Szegedy et al., 2015) in torchvision's layout, without the auxiliary head and the dropout.

#include "models/vision/classifier.h"
#include "models/vision/inception_block.h"

namespace tally::vision {
namespace {

using Branches = std::vector<Branch>;
using enum Branch::Pooling;

constexpr Window padded(int64_t height, int64_t width) {
  return {{height, width}, {1, 1}, {height / 2, width / 2}};
}

constexpr Window k1x1 = padded(1, 1), k3x3 = padded(3, 3), k5x5 = padded(5, 5);
constexpr Window k1x3 = padded(1, 3), k3x1 = padded(3, 1), k1x7 = padded(1, 7), k7x1 = padded(7, 1);
constexpr Window kUnpadded3x3{{3, 3}}, kHalving3x3{{3, 3}, {2, 2}};

Branch pooled(int64_t channels) { return {.chain = {{"branch_pool", channels, k1x1}}, .pooling = average}; }

// clang-format off
Branches block_a(int64_t pooled_channels) {
  return {{{{"branch1x1", 64, k1x1}}},
          {{{"branch5x5_1", 48, k1x1}, {"branch5x5_2", 64, k5x5}}},
          {{{"branch3x3dbl_1", 64, k1x1}, {"branch3x3dbl_2", 96, k3x3}, {"branch3x3dbl_3", 96, k3x3}}},
          pooled(pooled_channels)};
}

Branches block_b() {
  return {{{{"branch3x3", 384, kHalving3x3}}},
          {{{"branch3x3dbl_1", 64, k1x1}, {"branch3x3dbl_2", 96, k3x3}, {"branch3x3dbl_3", 96, kHalving3x3}}},
          {.pooling = max}};
}

Branches block_c(int64_t inner) {
  return {{{{"branch1x1", 192, k1x1}}},
          {{{"branch7x7_1", inner, k1x1}, {"branch7x7_2", inner, k1x7}, {"branch7x7_3", 192, k7x1}}},
          {{{"branch7x7dbl_1", inner, k1x1}, {"branch7x7dbl_2", inner, k7x1}, {"branch7x7dbl_3", inner, k1x7},
            {"branch7x7dbl_4", inner, k7x1}, {"branch7x7dbl_5", 192, k1x7}}},
          pooled(192)};
}

Branches block_d() {
  return {{{{"branch3x3_1", 192, k1x1}, {"branch3x3_2", 320, kHalving3x3}}},
          {{{"branch7x7x3_1", 192, k1x1}, {"branch7x7x3_2", 192, k1x7}, {"branch7x7x3_3", 192, k7x1},
            {"branch7x7x3_4", 192, kHalving3x3}}},
          {.pooling = max}};
}

Branches block_e() {
  return {{{{"branch1x1", 320, k1x1}}},
          {.chain = {{"branch3x3_1", 384, k1x1}},
           .fork = {{"branch3x3_2a", 384, k1x3}, {"branch3x3_2b", 384, k3x1}}},
          {.chain = {{"branch3x3dbl_1", 448, k1x1}, {"branch3x3dbl_2", 384, k3x3}},
           .fork = {{"branch3x3dbl_3a", 384, k1x3}, {"branch3x3dbl_3b", 384, k3x1}}},
          pooled(192)};
}

std::vector<std::pair<std::string, Branches>> layout() {
  return {{"", {{.chain = {{"Conv2d_1a_3x3", 32, kHalving3x3}, {"Conv2d_2a_3x3", 32, kUnpadded3x3},
                           {"Conv2d_2b_3x3", 64, k3x3}}}}},
          {"", {{.chain = {{"Conv2d_3b_1x1", 80, k1x1}, {"Conv2d_4a_3x3", 192, kUnpadded3x3}}, .pooling = max}}},
          {"", {{.pooling = max}}},
          {"Mixed_5b", block_a(32)}, {"Mixed_5c", block_a(64)}, {"Mixed_5d", block_a(64)},
          {"Mixed_6a", block_b()},
          {"Mixed_6b", block_c(128)}, {"Mixed_6c", block_c(160)}, {"Mixed_6d", block_c(160)},
          {"Mixed_6e", block_c(192)},
          {"Mixed_7a", block_d()},
          {"Mixed_7b", block_e()}, {"Mixed_7c", block_e()}};
}
// clang-format on

Network make_network(ParameterStore& store, const Settings& settings, int64_t classes) {
  const int64_t width = settings.integer("width", 1, 1024);
  std::vector<InceptionBlock> blocks;
  int64_t channels = 3;
  for (const auto& [name, branches] : layout())
    channels = blocks.emplace_back(store, name, channels, branches, width).channels();
  const auto features = [blocks](Tensor x, const Pass& pass) {
    for (const InceptionBlock& block : blocks) x = block(x, pass.mode);
    return x;
  };
  return with_average_head(store, features, channels, classes);
}

const ClassifierForm kForm{
    .name = "inception3",
    .summary = "Inception-v3, image classification",
    .image_size = 299,
    .least_image_size = 75,
    .mean = {0.5, 0.5, 0.5},
    .deviation = {0.5, 0.5, 0.5},
    .settings = {{"width", "64", "every layer's channels are scaled by this over 64"}},
    .make_network = make_network,
    .unused_prefix = "AuxLogits.",
};

const RegisterModel kInception3(classifier_model<kForm>());

}  // namespace
}  // namespace tally::vision
