// Every call is non-blocking, since MPI's own waits spin on a core that another rank may need.
#include <mpi.h>

#include <array>
#include <cstdlib>
#include <numeric>
#include <thread>

#include "engine/core/bfloat16.h"
#include "engine/core/error.h"
#include "engine/core/stopwatch.h"
#include "engine/runtime/ranks.h"

namespace tally {
namespace {

/// MPI counts in ints, and takes scratch memory of each call's size.
constexpr int64_t kMostBytesACall = 4 << 20;
/// As many keep a link busy while MPI adds up another's parts.
constexpr size_t kCallsUnderWay = 4;

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> words{};
  int length = 0;
  MPI_Error_string(status, words.data(), &length);
  fail("MPI: {}", words.data());
}

bool is_done(MPI_Request& request) {
  int done = 0;
  check(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
  return done != 0;
}

/// Quick at first, and asleep when the others are far behind.
bool wait(MPI_Request& request, double most_seconds = 1e30) {
  constexpr double kEagerSeconds = 2e-3;
  for (const Stopwatch waiting; !is_done(request);) {
    if (waiting.seconds() > most_seconds) return false;
    if (waiting.seconds() < kEagerSeconds) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::duration<double>(std::min(waiting.seconds() / 50, 0.01)));
    }
  }
  return true;
}

void add_bf16(void* terms, void* sums, int* count, MPI_Datatype*) {
  const auto* from = static_cast<const Bfloat16*>(terms);
  auto* to = static_cast<Bfloat16*>(sums);
  for (int at = 0; at < *count; ++at)
    to[at] = Bfloat16(static_cast<float>(from[at]) + static_cast<float>(to[at]));
}

class MpiRanks final : public Ranks {
 public:
  MpiRanks() {
    // Rabenseifner's algorithm. Left to itself, Open MPI sums in place up a tree, which takes twice as long.
    setenv("OMPI_MCA_coll_libnbc_iallreduce_algorithm", "3", 0);
    // On one machine, probing for networks would take a second and warn where there are none.
    const char* local = std::getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
    const char* all = std::getenv("OMPI_COMM_WORLD_SIZE");
    if (local != nullptr && all != nullptr && std::string_view(local) == all) {
      setenv("OMPI_MCA_pml", "ob1", 0);
      setenv("OMPI_MCA_btl", "self,vader", 0);
    }
    int provided = 0;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
    require(provided >= MPI_THREAD_SERIALIZED, "this MPI was built without support for threads");
    check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    check(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    check(MPI_Comm_size(MPI_COMM_WORLD, &size));
    check(MPI_Comm_dup(MPI_COMM_WORLD, &failures_));
    check(MPI_Op_create(add_bf16, 1, &add_bf16_));
  }

  ~MpiRanks() override { MPI_Finalize(); }

  std::string library() const override {
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> words{};
    int length = 0;
    check(MPI_Get_library_version(words.data(), &length));
    const std::string version = words.data();
    return version.substr(0, version.find(','));
  }

  void sum(std::span<double> values) override {
    check(MPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE, MPI_SUM,
                         MPI_COMM_WORLD, &request_));
    wait(request_);
  }

  std::vector<std::string> gather(const std::string& own) override {
    std::vector<double> lengths(size);
    lengths[rank] = static_cast<double>(own.size());
    sum(lengths);
    require(std::reduce(lengths.begin(), lengths.end()) < 0x1p31, "the ranks cannot gather 2 GiB or more");
    const std::vector<int> counts(lengths.begin(), lengths.end());
    std::vector<int> starts(size);
    std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), 0);
    std::string joined(starts.back() + counts.back(), ' ');
    check(MPI_Iallgatherv(own.data(), counts[rank], MPI_BYTE, joined.data(), counts.data(), starts.data(),
                          MPI_BYTE, MPI_COMM_WORLD, &request_));
    wait(request_);
    std::vector<std::string> all(size);
    for (int other = 0; other < size; ++other) all[other] = joined.substr(starts[other], counts[other]);
    return all;
  }

  void broadcast(std::string& bytes, int root) override {
    double length = rank == root ? static_cast<double>(bytes.size()) : 0;
    sum({&length, 1});
    bytes.resize(static_cast<size_t>(length));
    run({DType::u8, {{bytes.data(), std::ssize(bytes), root}}}, std::this_thread::yield);
  }

  void run(const Collective& collective, const std::function<void()>& pause) override {
    const int64_t width = size_of(collective.dtype);
    std::array<MPI_Request, kCallsUnderWay> requests{};
    requests.fill(MPI_REQUEST_NULL);
    size_t calls = 0;
    const auto complete = [&](MPI_Request& request) {
      while (!is_done(request)) pause();
    };
    for (const auto& [data, count, root] : collective.pieces) {
      for (int64_t done = 0; done < count * width; done += kMostBytesACall) {
        MPI_Request& request = requests[calls++ % kCallsUnderWay];
        complete(request);
        std::byte* part = static_cast<std::byte*>(data) + done;
        const auto bytes = static_cast<int>(std::min(kMostBytesACall, count * width - done));
        const bool narrow = collective.dtype == DType::bf16;
        check(root != Collective::kSummed
                  ? MPI_Ibcast(part, bytes, MPI_BYTE, root, MPI_COMM_WORLD, &request)
                  : MPI_Iallreduce(MPI_IN_PLACE, part, static_cast<int>(bytes / width),
                                   narrow ? MPI_UINT16_T : MPI_FLOAT, narrow ? add_bf16_ : MPI_SUM,
                                   MPI_COMM_WORLD, &request));
      }
    }
    for (MPI_Request& request : requests) complete(request);
  }

  bool all_have_failed() override {
    constexpr double kPatienceSeconds = 3;
    MPI_Request request = MPI_REQUEST_NULL;
    check(MPI_Ibarrier(failures_, &request));
    return wait(request, kPatienceSeconds);
  }

  void abort(int status) override {
    // The launcher drops what it has not yet forwarded of this rank's output, and tells nobody when it has.
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    MPI_Abort(MPI_COMM_WORLD, status);
    std::_Exit(status);
  }

 private:
  MPI_Comm failures_ = MPI_COMM_NULL;
  MPI_Op add_bf16_ = MPI_OP_NULL;
  MPI_Request request_ = MPI_REQUEST_NULL;
};

const RegisterRanks kMpi([]() -> std::unique_ptr<Ranks> { return std::make_unique<MpiRanks>(); });

}  // namespace
}  // namespace tally
