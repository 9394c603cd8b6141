#pragma once

// Everything that a model's code calls.
// IWYU pragma: begin_exports
#include "engine/graph/autodiff.h"
#include "engine/ops/attention.h"
#include "engine/ops/indexing.h"
#include "engine/ops/layout.h"
#include "engine/ops/leaves.h"
#include "engine/ops/loss.h"
#include "engine/ops/matmul.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/recurrent.h"
#include "engine/ops/reduce.h"
#include "engine/ops/update.h"
// IWYU pragma: end_exports
