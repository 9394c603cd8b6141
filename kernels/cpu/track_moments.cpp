#include "engine/runtime/variant.h"
#include "kernels/common/tracked_norm.h"

namespace tally::cpu {
namespace {

Launch prepare(const Node& node, const KernelContext&) {
  return [channels = tracked_channels(node),
          momentum = static_cast<float>(node.as<TrackingAttributes>().momentum)](const Operands& operands) {
    for (size_t norm = 0; norm < channels.size(); ++norm) {
      TrackedNorm::bind(operands, norm, channels[norm]).update(0, 1, momentum);
    }
  };
}

const RegisterVariant kPlain{{.op = &kTrackMoments, .backend = "cpu", .name = "plain", .prepare = prepare}};

}  // namespace
}  // namespace tally::cpu
