#include "models/dropout_keys.h"

#include "engine/core/random.h"

namespace tally {
namespace {

std::string name_of(int64_t site) { return fmt::format("dropout.{}", site); }

}  // namespace

void add_dropout_keys(Batch& batch, uint64_t seed, int64_t sites, int64_t samples, int64_t positions) {
  for (int64_t site = 0; site < sites; ++site) {
    const Random of_site = Random(seed).fork("dropout").fork(batch.step).fork(site);
    const auto keys =
        (batch.tensors[name_of(site)] = HostTensor({DType::i32, {positions * samples}})).elements<uint32_t>();
    for (int64_t sample = 0; sample < samples; ++sample) {
      const Random random = of_site.fork(batch.samples_before + sample);
      for (int64_t position = 0; position < positions; ++position)
        keys[position * samples + sample] = static_cast<uint32_t>(random.bits(position));
    }
  }
}

Tensor dropout_keys(Graph& graph, int64_t site, int64_t rows) {
  return graph.input(name_of(site), {DType::i32, {rows}});
}

}  // namespace tally
