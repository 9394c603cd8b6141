// Occupancy and warp efficiency, from CUPTI's range profiler.
#include "engine/runtime/counters.h"

#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <array>
#include <cmath>

#include "engine/core/error.h"
#include "kernels/cuda/runtime/libraries.h"
#include "kernels/cuda/runtime/status.h"

/// Calls a CUPTI function with a struct of these fields, and gives the struct back with its outputs.
#define TALLY_CUPTI(function, Parameters, ...) \
  call(TALLY_NVIDIA(cupti, function), Parameters{.structSize = Parameters##_STRUCT_SIZE, __VA_ARGS__})

namespace tally::cuda {
namespace {

using Bytes = std::vector<uint8_t>;

/// Not const, since CUPTI's structs do not take it so.
std::array<const char*, 2> metrics{"sm__warps_active.avg.pct_of_peak_sustained_active",
                                   "smsp__thread_inst_executed_per_inst_executed.ratio"};
/// Of each metric: a percentage, and the threads of a warp.
constexpr std::array kFullScale{100.0, 32.0};

template <class Parameters>
Parameters call(CUptiResult (*function)(Parameters*), Parameters parameters) {
  const CUptiResult status = function(&parameters);
  require(status != CUPTI_ERROR_INSUFFICIENT_PRIVILEGES,
          "the driver keeps them for administrators (NVreg_RestrictProfilingToAdminUsers)");
  if (status == CUPTI_SUCCESS) return parameters;
  const char* words = "unknown error";
  TALLY_NVIDIA(cupti, cuptiGetResultString)(status, &words);
  fail("CUPTI's range profiler: {}", words);
}

CUcontext current_context() {
  CUcontext context = nullptr;
  require(TALLY_NVIDIA(driver, cuCtxGetCurrent)(&context) == CUDA_SUCCESS && context != nullptr,
          "there is no CUDA context");
  return context;
}

void destroy_host(CUpti_Profiler_Host_Object* host) {
  CUpti_Profiler_Host_Deinitialize_Params parameters{CUpti_Profiler_Host_Deinitialize_Params_STRUCT_SIZE,
                                                     nullptr, host};
  TALLY_NVIDIA(cupti, cuptiProfilerHostDeinitialize)(&parameters);
}

void disable_profiler(CUpti_RangeProfiler_Object* profiler) {
  CUpti_RangeProfiler_Disable_Params parameters{CUpti_RangeProfiler_Disable_Params_STRUCT_SIZE, nullptr,
                                                profiler};
  TALLY_NVIDIA(cupti, cuptiRangeProfilerDisable)(&parameters);
}

/// Knows which of the chip's raw counters the metrics need, and how to compute them from those.
using Host = Owned<CUpti_Profiler_Host_Object*, destroy_host>;

Host open_host() {
  TALLY_CUPTI(cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params, .pPriv = nullptr);
  int ordinal = 0;
  check(cudaGetDevice(&ordinal));
  const char* chip = TALLY_CUPTI(cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params,
                                 .deviceIndex = static_cast<size_t>(ordinal))
                         .pChipName;
  const auto ask_availability = [](Bytes& image) {
    return TALLY_CUPTI(cuptiProfilerGetCounterAvailability, CUpti_Profiler_GetCounterAvailability_Params,
                       .ctx = current_context(), .counterAvailabilityImageSize = image.size(),
                       .pCounterAvailabilityImage = image.empty() ? nullptr : image.data())
        .counterAvailabilityImageSize;
  };
  Bytes available;
  available.resize(ask_availability(available));
  ask_availability(available);
  return Host(TALLY_CUPTI(cuptiProfilerHostInitialize, CUpti_Profiler_Host_Initialize_Params,
                          .profilerType = CUPTI_PROFILER_TYPE_RANGE_PROFILER, .pChipName = chip,
                          .pCounterAvailabilityImage = available.data())
                  .pHostObject);
}

Bytes schedule_metrics(const Host& host) {
  TALLY_CUPTI(cuptiProfilerHostConfigAddMetrics, CUpti_Profiler_Host_ConfigAddMetrics_Params,
              .pHostObject = host.get(), .ppMetricNames = metrics.data(), .numMetrics = metrics.size());
  Bytes schedule(TALLY_CUPTI(cuptiProfilerHostGetConfigImageSize,
                             CUpti_Profiler_Host_GetConfigImageSize_Params, .pHostObject = host.get())
                     .configImageSize);
  TALLY_CUPTI(cuptiProfilerHostGetConfigImage, CUpti_Profiler_Host_GetConfigImage_Params,
              .pHostObject = host.get(), .configImageSize = schedule.size(), .pConfigImage = schedule.data());
  return schedule;
}

/// The raw counters of one range around all of `work`. The profiler is off again afterwards, so that it slows
/// no timed launch.
Bytes collect(const Bytes& schedule, const std::function<void()>& work) {
  constexpr int kMostPasses = 16;
  Bytes data;
  const Owned<CUpti_RangeProfiler_Object*, disable_profiler> owner(
      TALLY_CUPTI(cuptiRangeProfilerEnable, CUpti_RangeProfiler_Enable_Params, .ctx = current_context())
          .pRangeProfilerObject);
  CUpti_RangeProfiler_Object* profiler = owner.get();
  data.resize(TALLY_CUPTI(cuptiRangeProfilerGetCounterDataSize, CUpti_RangeProfiler_GetCounterDataSize_Params,
                          .pRangeProfilerObject = profiler, .pMetricNames = metrics.data(),
                          .numMetrics = metrics.size(), .maxNumOfRanges = 1, .maxNumRangeTreeNodes = 1)
                  .counterDataSize);
  TALLY_CUPTI(cuptiRangeProfilerCounterDataImageInitialize,
              CUpti_RangeProfiler_CounterDataImage_Initialize_Params, .pRangeProfilerObject = profiler,
              .counterDataSize = data.size(), .pCounterData = data.data());
  TALLY_CUPTI(cuptiRangeProfilerSetConfig, CUpti_RangeProfiler_SetConfig_Params,
              .pRangeProfilerObject = profiler, .configSize = schedule.size(), .pConfig = schedule.data(),
              .counterDataImageSize = data.size(), .pCounterDataImage = data.data(), .range = CUPTI_UserRange,
              .replayMode = CUPTI_UserReplay, .maxRangesPerPass = 1, .numNestingLevels = 1,
              .minNestingLevel = 1, .targetNestingLevel = 1);
  bool complete = false;
  for (int pass = 0; !complete; ++pass) {
    require(pass < kMostPasses, "CUPTI's range profiler wants more than {} passes", kMostPasses);
    TALLY_CUPTI(cuptiRangeProfilerStart, CUpti_RangeProfiler_Start_Params, .pRangeProfilerObject = profiler);
    TALLY_CUPTI(cuptiRangeProfilerPushRange, CUpti_RangeProfiler_PushRange_Params,
                .pRangeProfilerObject = profiler, .pRangeName = "launches");
    work();
    TALLY_CUPTI(cuptiRangeProfilerPopRange, CUpti_RangeProfiler_PopRange_Params,
                .pRangeProfilerObject = profiler);
    complete =
        TALLY_CUPTI(cuptiRangeProfilerStop, CUpti_RangeProfiler_Stop_Params, .pRangeProfilerObject = profiler)
            .isAllPassSubmitted != 0;
  }
  TALLY_CUPTI(cuptiRangeProfilerDecodeData, CUpti_RangeProfiler_DecodeData_Params,
              .pRangeProfilerObject = profiler);
  return data;
}

/// Both are fractions, so the number of launches does not enter.
CounterValues read_counters(const std::function<void()>& work, int /*launches*/) {
  const Host host = open_host();
  const Bytes data = collect(schedule_metrics(host), work);
  std::array<double, kFullScale.size()> measured{};
  TALLY_CUPTI(cuptiProfilerHostEvaluateToGpuValues, CUpti_Profiler_Host_EvaluateToGpuValues_Params,
              .pHostObject = host.get(), .pCounterDataImage = data.data(),
              .counterDataImageSize = data.size(), .rangeIndex = 0, .ppMetricNames = metrics.data(),
              .numMetrics = metrics.size(), .pMetricValues = measured.data());
  CounterValues values(measured.size());
  for (size_t metric = 0; metric < measured.size(); ++metric) {
    if (std::isfinite(measured[metric])) values[metric] = measured[metric] / kFullScale[metric];
  }
  return values;
}

const RegisterCounters kCounters("cuda", {{"occupancy", "warp_efficiency"}, read_counters});

}  // namespace
}  // namespace tally::cuda
