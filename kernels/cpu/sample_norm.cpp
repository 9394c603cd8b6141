// The norm and each of its derivatives in two passes. A thread takes whole samples where there are enough of
// them, so the second pass reads from cache. Sums go by fixed segments, so none depends on the threads.
#include "engine/ops/sample_norm.h"

#include <array>
#include <cmath>

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

#define TALLY_FORMULA HWY_INLINE
#include "kernels/common/sample_norm.inc"
#undef TALLY_FORMULA

/// Each segment leaves its sums in the workspace: first those for its sample, then those for its channels.
struct Segments : SampleNormDimensions {
  static constexpr int64_t kElements = 8192;
  int64_t a_sample, floats_each;

  explicit Segments(const Node& node)
      : SampleNormDimensions(sample_norm_dimensions(node)),
        a_sample(std::min(pixels, ceil_div(pixels * channels, kElements))),
        floats_each(kMostSampleSums + channel_sums * channels) {}

  int64_t count() const { return samples * a_sample; }
};

template <int Order, class Element>
class Passes {
 public:
  Passes(const Segments& size, const Operands& operands, bool relu)
      : size_(size), tensors_(operands, size, relu), workspace_(static_cast<float*>(operands.workspace)) {}

  /// Both take a range of segments.
  void gather(int64_t begin, int64_t end) const {
    for (int64_t segment = begin; segment < end; ++segment) gather(segment, start(segment / size_.a_sample));
  }

  void write(int64_t begin, int64_t end) const {
    NormSample sample{};
    for (int64_t segment = begin; segment < end; ++segment) {
      const bool starts_sample = segment % size_.a_sample == 0;
      if (starts_sample || segment == begin) sample = combine(segment / size_.a_sample);
      if (starts_sample && Order == 0) {
        std::ranges::copy(std::array{sample.mean, sample.inverse_deviation},
                          tensors_.moments + 2 * (segment / size_.a_sample));
      }
      write(segment, sample);
    }
  }

  void add_up_channels() const {
    for (int sum = 0; sum < size_.channel_sums; ++sum) {
      for_each_stretch(size_.channels, [&](int64_t first, int64_t columns) {
        ColumnSums total(columns);
        for (int64_t segment = 0; segment < size_.count(); ++segment) {
          const float* part = sums_of(segment) + kMostSampleSums + sum * size_.channels + first;
          total.add([&](int64_t at, int64_t lanes) TALLY_INLINE { return load(part + at, lanes); });
        }
        std::copy_n(total.data(), columns, tensors_.channel_sums[sum] + first);
      });
    }
  }

 private:
  float* sums_of(int64_t segment) const { return workspace_ + segment * size_.floats_each; }

  NormSample start(int64_t index) const {
    if (Order > 0) return {tensors_.moments[2 * index], tensors_.moments[2 * index + 1], tensors_.floor, {}};
    return {static_cast<float>(tensors_.x[index * size_.pixels * size_.channels]), 1, tensors_.floor, {}};
  }

  NormSample combine(int64_t index) const {
    NormSample sample = start(index);
    for (int sum = 0; sum < kSampleSums<Order>; ++sum) {
      double total = 0;
      for (int64_t part = 0; part < size_.a_sample; ++part)
        total += sums_of(index * size_.a_sample + part)[sum];
      sample.means[sum] = static_cast<float>(total / static_cast<double>(size_.pixels * size_.channels));
    }
    if (Order == 0) find_moments(sample);
    return sample;
  }

  /// Calls `body(element, offset, channel, lanes)` on each vector of the segment.
  template <class Body>
  HWY_INLINE void visit(int64_t segment, const Body& body) const {
    const NormOperands<Element> tensors = tensors_;
    const int64_t channels = size_.channels;
    const int64_t end = part_start(size_.pixels, size_.a_sample, segment + 1);
    for (int64_t pixel = part_start(size_.pixels, size_.a_sample, segment); pixel < end; ++pixel) {
      for_each_vector(channels, [&](int64_t channel, int64_t lanes) TALLY_INLINE {
        const int64_t at = pixel * channels + channel;
        const Floats zero(0.0F);
        body(
            NormElement<Floats>{load(tensors.x + at, lanes), load(tensors.scale + channel, lanes),
                                load(tensors.shift + channel, lanes),
                                Order > 0 ? load(tensors.dy + at, lanes) : zero,
                                Order > 0 && tensors.last != nullptr ? load(tensors.last + at, lanes) : zero},
            at, channel, lanes);
      });
    }
  }

  void gather(int64_t segment, NormSample sample) const {
    NormTerms<Floats> sums{};
    visit(segment, [&](const NormElement<Floats>& element, int64_t, int64_t, int64_t lanes) TALLY_INLINE {
      const NormTerms<Floats> terms = norm_terms<Order>(sample, element);
      HWY_UNROLL(5)
      for (int sum = 0; sum < kSampleSums<Order>; ++sum) {
        sums.at[sum] = sums.at[sum] + first_lanes(terms.at[sum], lanes, 0);
      }
    });
    HWY_UNROLL(5)
    for (int sum = 0; sum < kSampleSums<Order>; ++sum) {
      sums_of(segment)[sum] = hn::ReduceSum(kFloats, sums.at[sum].raw);
    }
  }

  void write(int64_t segment, NormSample sample) const {
    const int64_t channels = size_.channels;
    const bool sums_channels = Order > 0 && size_.channel_sums > 0;
    float* sums = sums_of(segment) + kMostSampleSums;
    std::fill_n(sums, size_.channel_sums * channels, 0.0F);
    Element* first = tensors_.results[0];
    Element* second = tensors_.results[1];
    visit(segment,
          [&](const NormElement<Floats>& element, int64_t at, int64_t channel, int64_t lanes) TALLY_INLINE {
            const NormResults<Floats> results = norm_results<Order>(sample, element);
            store(results.stored[0], first + at, lanes);
            if (Order == 2) store(results.stored[1], second + at, lanes);
            if (!sums_channels) return;
            float* sum = sums + channel;
            store(load(sum, lanes) + results.summed[0], sum, lanes);
            if (Order == 2) return;
            store(load(sum + channels, lanes) + results.summed[1], sum + channels, lanes);
          });
  }

  Segments size_;
  NormOperands<Element> tensors_;
  float* workspace_;
};

template <int Order, class Element>
Launch launch_for(const Segments& size, bool relu, Team team) {
  constexpr int64_t kSamplesThatEvenOut = 8;
  const bool whole_samples =
      size.samples % team.size() == 0 || size.samples >= kSamplesThatEvenOut * team.size();
  return [=](const Operands& operands) {
    const Passes<Order, Element> passes(size, operands, relu);
    if (whole_samples) {
      team.share(size.samples, [&](int64_t begin, int64_t end) {
        for (int64_t first = begin * size.a_sample; first < end * size.a_sample; first += size.a_sample) {
          passes.gather(first, first + size.a_sample);
          passes.write(first, first + size.a_sample);
        }
      });
    } else {
      team.share(size.count(), [&](int64_t begin, int64_t end) { passes.gather(begin, end); });
      team.share(size.count(), [&](int64_t begin, int64_t end) { passes.write(begin, end); });
    }
    passes.add_up_channels();
  };
}

Launch prepare_sample_norm(const Node& node, const KernelContext& context) {
  const Segments size(node);
  return with_element(node.types[0].dtype, [&]<class Element>(Element) {
    const std::array by_order{launch_for<0, Element>, launch_for<1, Element>, launch_for<2, Element>};
    return by_order.at(size.order)(size, node.as<SampleNormAttributes>().relu, Team(node, context));
  });
}

int64_t sample_norm_workspace(const Node& node, const KernelContext&) {
  const Segments size(node);
  return size.count() * size.floats_each * size_of(DType::f32);
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(prepare_sample_norm);
HWY_EXPORT(sample_norm_workspace);

Variant variant_of(const Op& op) {
  return {.op = &op,
          .backend = "cpu",
          .name = "simd",
          .workspace = TALLY_BEST_TARGET(sample_norm_workspace),
          .prepare = TALLY_BEST_TARGET(prepare_sample_norm)};
}

const RegisterVariant kForward(variant_of(kSampleNorm));
const RegisterVariant kFirst(variant_of(kSampleNormGrad));
const RegisterVariant kSecond(variant_of(kSampleNormSecondGrad));

}  // namespace
}  // namespace tally::cpu
#endif
