#include "engine/ops/ops.h"
#include "engine/ops/pointwise_batch.h"
#include "kernels/reference/cases.h"

namespace tally::reference {
namespace {

struct SimpleCases : CaseFamily {
  void record() {
    add_pointwise();
    add_layout();
    add_reductions();
    add_indexing();
    add_updates();
  }

  void add_pointwise() {
    add(full(graph, {dtype, {3, 5}}, 0.25));
    add(zeros(graph, {DType::f32, {64, 40}}));
    add(cast(f32({33, 70}), DType::bf16));
    add(cast(input({DType::bf16, {64, 40}}), DType::f32));
    add(broadcast_to(real({5, 1}), {2, 5, 19}));
    add(real({300, 257}) + real({300, 257}));
    add(real({7, 1, 5, 16}) - real({3, 5, 16}));
    add(f32({}) * f32({}));
    add(real({6, 33}) * f32({6, 1}));
    add(real({6, 33}) / 3.0);
    add(less(real({50}), real({50})));
    add(maximum(real({50}), real({50})));
    add(minimum(real({5, 9}), 0.25));
    add(input({DType::u8, {3, 50}}) * f32({50}));
    add(cast(input({DType::u8, {4, 64}}), dtype));
    add(select(i32({9, 1}), real({9, 24}), -2.0));
    for (const auto function : {relu, exp, tanh, sigmoid}) add(function(real({5, 67})));
    // log(x0 * x0 + 1) / sqrt(exp(x1)): a fused chain, and arguments that log and sqrt accept.
    const Expression chain{{Scalar::input, {0}},  {Scalar::multiply, {0, 0}}, {Scalar::constant, {}, 1},
                           {Scalar::add, {1, 2}}, {Scalar::log, {3}},         {Scalar::input, {1}},
                           {Scalar::exp, {5}},    {Scalar::sqrt, {6}},        {Scalar::divide, {4, 7}}};
    add(kPointwise, {real({40, 136}), f32({136})}, PointwiseAttributes{chain, {dtype, {40, 136}}});
    add(kPointwiseBatch, {real({40, 136}), f32({136}), real({2, 8}), f32({8}), real({90, 72}), f32({72})},
        PointwiseBatchAttributes{chain, {{dtype, {40, 136}}, {dtype, {2, 8}}, {dtype, {90, 72}}}});
  }

  void add_layout() {
    add(split(real({7, 3}), {2, 5})[0]);
    add(split(real({5, 12, 4}), {4, 2, 6}, 1)[0]);
    add(split_evenly(i32({210}), 70)[0]);
    add(concat({real({2, 3}), real({5, 3})}));
    add(concat({real({40, 64}), real({40, 8}), real({40, 56})}, 1));
  }

  void add_reductions() {
    const std::vector<std::pair<Shape, int>> shapes{{{1}, 0},       {{5003}, 0},    {{700, 136}, 0},
                                                    {{9, 1031}, 1}, {{3, 7, 5}, 1}, {{4, 9, 64}, 1},
                                                    {{3, 1200}, 0}};
    for (const auto& [shape, axis] : shapes) {
      add(sum(real(shape), axis));
      add(log_sum_exp(real(shape), axis));
    }
    add(kSum, {real({130, 520})}, ReduceAttributes{0, DType::f32});
    add(top_k(f32({7, 1500}), 10).values);
    add(top_k(f32({2, 3}), 3).values);
  }

  void add_indexing() {
    for (const auto& [rows, count, width] :
         {std::array<int64_t, 3>{1, 1, 1}, {37, 11, 13}, {300, 1000, 64}, {1100, 5, 520}}) {
      add(gather_rows(f32({count, width}), i32({rows}), dtype));
      add(gather_rows(real({count, width}), i32({rows}), dtype));
      add(scatter_rows(real({rows, width}), i32({rows}), count));
      add(kScatterRows, {real({rows, width}), i32({rows}), f32({count, width})},
          IndexAttributes{count, DType::f32});
      add(pick_columns(real({rows, count}), i32({rows})));
      add(place_columns(f32({rows}), i32({rows}), count, dtype));
    }
  }

  void add_updates() {
    add(kAssign, {real({9, 5}), real({9, 5})});
    std::vector<Shape> many(70, Shape{3});
    for (const std::vector<Shape>& shapes : {std::vector<Shape>{{1}}, {{7, 3}, {300, 257}, {4096}}, many}) {
      Tensors gradients;
      for (const Shape& shape : shapes) gradients.push_back(f32(shape));
      add(squared_norm(gradients));
      for (const UpdateRule rule : {UpdateRule::sgd, UpdateRule::rms_prop, UpdateRule::adam}) {
        Tensors inputs{f32({}), f32({}), f32({})};
        for (const Shape& shape : shapes) {
          for (int role = 0; role < inputs_a_tensor(rule); ++role) inputs.push_back(f32(shape));
        }
        add(op_of(rule), inputs,
            shapes.size() == 1 ? UpdateAttributes{.beta1 = 0, .clip_norm = kNoClipping}
                               : UpdateAttributes{.clip_norm = 0.5, .weight_decay = 0.1});
        if (rule == UpdateRule::sgd)
          add(kSgd, inputs, UpdateAttributes{.weight_decay = 0.1, .nesterov = true});
      }
    }
  }
};

const RegisterCases<SimpleCases> kCases("simple");

}  // namespace
}  // namespace tally::reference
