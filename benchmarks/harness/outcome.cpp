#include "benchmarks/harness/outcome.h"

#include <algorithm>

#include "benchmarks/harness/session.h"
#include "benchmarks/harness/text.h"

namespace tally {

void record_failures(Result& result, const std::function<void()>& work) {
  const auto record = [&](Status status, const char* message) {
    result.status = status;
    result.message = message;
    result.timing.reset();
  };
  try {
    work();
  } catch (const UsageError&) {
    throw;
  } catch (const Diverged& error) {
    record(Status::diverged, error.what());
  } catch (const OutOfMemory& error) {
    record(Status::out_of_memory, error.what());
  } catch (const std::bad_alloc&) {
    record(Status::out_of_memory, "the host is out of memory");
  } catch (const std::exception& error) {
    record(Status::error, error.what());
  }
}

Result forecast(const Session& session) {
  Result result = describe(session);
  result.memory = planned_memory(session);
  if (session.options().trains) {
    const Flops flops =
        session.workload().most_flops_a_step() * static_cast<double>(session.options().shard.accumulation);
    result.model_flops = flops.model;
    result.executed_flops = flops.executed;
  }
  if (session.fits()) return result;

  const int64_t batch_size = session.options().batch_size;
  const int64_t largest = batch_size > 1 ? session.largest_batch_size() : 0;
  result.status = Status::out_of_memory;
  const auto& tried = session.recomputing();
  const std::string leaner =
      tried && tried->bytes < tried->plain_bytes
          ? fmt::format(" ({} if it recomputes all it can)", format_bytes(tried->bytes))
          : "";
  result.message = fmt::format(
      "a batch of {} needs {}{}, but the limit is {}; {}", batch_size,
      format_bytes(session.bytes_to_reserve()), leaner, format_bytes(session.memory_limit()),
      largest > 0 ? fmt::format("without recomputing, the largest that fits is --batch-size {}", largest)
                  : "no batch size fits without recomputing");
  return result;
}

Result run_session(Session& session, const std::function<void(Stepper&, Result&)>& work) {
  Result result = forecast(session);
  if (result.status != Status::ok) return result;
  Stepper stepper(session.workload(), session.runtime(), session.ranks());
  record_failures(result, [&] { work(stepper, result); });
  result.first_loss = stepper.first_loss();
  result.first_step_seconds = stepper.first_step_seconds();
  if (session.tuned()) {
    result.notes.emplace_back(
        "Kernels were tuned in this run, which delays its start and raises the process peak.");
  }
  return result;
}

}  // namespace tally
