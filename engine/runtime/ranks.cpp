#include "engine/runtime/ranks.h"

#include <cstdlib>
#include <sstream>

#include "engine/core/error.h"
#include "engine/core/files.h"
#include "engine/runtime/backends.h"

namespace tally {
namespace {

std::unique_ptr<Ranks> (*join_by_mpi)() = nullptr;

}  // namespace

Ranks& Ranks::alone() {
  static Ranks one;
  return one;
}

void Ranks::abort(int status) { std::_Exit(status); }

void Ranks::wait_for_all() {
  double nothing = 0;
  sum({&nothing, 1});
}

std::vector<std::string> Ranks::join(const std::vector<std::string>& own) {
  std::string packed;
  for (const std::string& item : own) packed += fmt::format("{}:{}", item.size(), item);
  std::vector<std::string> all;
  for (const std::string& theirs : gather(packed)) {
    std::istringstream stream(theirs);
    for (size_t bytes = 0; stream >> bytes && stream.ignore();) {
      stream.read(all.emplace_back(bytes, ' ').data(), static_cast<std::streamsize>(bytes));
    }
  }
  return all;
}

RegisterRanks::RegisterRanks(std::unique_ptr<Ranks> (*join)()) { join_by_mpi = join; }

std::unique_ptr<Ranks> join_ranks() {
  try {
    load_plugin(library_directory() / "libtally_mpi.so");
  } catch (const Error& error) {
    fail("several ranks need Open MPI 4 or later: {}", error.what());
  }
  return join_by_mpi();
}

}  // namespace tally
