#include "benchmarks/bench_train/data/download.h"

#include <unistd.h>

#include "benchmarks/harness/text.h"
#include "engine/core/child.h"
#include "engine/core/error.h"
#include "engine/core/process.h"

namespace tally {
namespace {

namespace fs = std::filesystem;

int64_t bytes_of(const fs::path& file) {
  return fs::exists(file) ? static_cast<int64_t>(fs::file_size(file)) : 0;
}

struct Transfer {
  Ending ending;
  /// The HTTP status and the content type.
  std::string answer;

  bool cannot_resume() const {
    constexpr int kRangeError = 33, kBadResume = 36;
    return ending.status == kRangeError || ending.status == kBadResume || answer.starts_with("416");
  }
};

/// Ctrl-C ends curl along with this program, and leaves what has arrived.
Transfer run_curl(const std::string& url, const fs::path& partial) {
  constexpr double kSecondsALine = 10;
  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  // A transfer that stalls for a minute is given up.
  Child curl({"curl",
              on_terminal ? "--progress-bar" : "--no-progress-meter",
              "--fail",
              "--location",
              "--globoff",
              "--proto-redir",
              "=http,https",
              "--connect-timeout",
              "30",
              "--speed-limit",
              "1",
              "--speed-time",
              "60",
              "--continue-at",
              "-",
              "--write-out",
              "%{http_code} %{content_type}",
              "--output",
              partial,
              "--url",
              url},
             {.output = ChildOptions::Output::to_parent});
  while (!on_terminal && !curl.wait_for(kSecondsALine))
    fmt::print(stderr, "  {} so far\n", format_bytes(bytes_of(partial)));
  return {curl.wait(), curl.read_rest()};
}

void transfer(const std::string& url, const fs::path& file) {
  const fs::path partial = file.string() + ".partial";
  const int64_t earlier = bytes_of(partial);
  fmt::print(stderr, "Downloading {}{}\n", url, earlier > 0 ? ", on from " + format_bytes(earlier) : "");
  Transfer done = run_curl(url, partial);
  if (earlier > 0 && done.cannot_resume()) {
    fmt::print(stderr, "The server cannot resume, so the file starts again.\n");
    fs::remove(partial);
    done = run_curl(url, partial);
  }
  require(done.ending.status == 0,
          "cannot download {}: curl {}. Run this again to go on, or name another source with --mirror", url,
          done.ending.failure);
  if (done.answer.contains("text/html")) {
    fs::remove(partial);
    fail("{} is a web page, not the data. Name another source with --mirror", url);
  }
  require(bytes_of(partial) > 0, "{} is empty", url);
  fs::rename(partial, file);
}

std::string md5_of(const fs::path& file) {
  constexpr size_t kDigits = 32;
  // With --zero, no name changes how the line starts.
  return output_of({"md5sum", "--zero", file}).substr(0, kDigits);
}

bool is_sound_archive(const fs::path& file) {
  Child tar({"tar", "--list", "--file", file},
            {.output = ChildOptions::Output::to_parent, .log = "/dev/null"});
  tar.read_rest();
  // One that was ended by a signal has found no fault.
  return tar.wait().status <= 0;
}

[[noreturn]] void discard(const fs::path& file, const std::string& fault) {
  fs::remove(file);
  fail("{} {}, and was removed. Run this again, or name another source with --mirror",
       file.filename().string(), fault);
}

}  // namespace

void download(const std::string& url, const fs::path& file, const std::string& md5) {
  if (!fs::exists(file)) transfer(url, file);
  if (md5.empty()) return;
  const std::string found = md5_of(file);
  if (found != md5)
    discard(file,
            fmt::format("has the MD5 {}, not its publisher's {} (--no-checksum accepts it)", found, md5));
}

void unpack(const RemoteFile& remote, const fs::path& file, const fs::path& folder) {
  if (remote.strip < 0) {
    fs::copy_file(file, folder / remote.gives.front());
    return;
  }
  fmt::print(stderr, "Unpacking {}\n", remote.name);
  // In our process group, so that Ctrl-C is never taken for a fault of the archive.
  const Ending ending =
      Child({"tar", "--extract", "--file", file, "--no-same-owner", "--no-same-permissions", "--no-unquote",
             fmt::format("--strip-components={}", remote.strip), "--directory", folder})
          .wait();
  if (ending.status > 0 && !is_sound_archive(file)) discard(file, "is damaged");
  require(ending.status == 0, "cannot unpack {}: tar {}. The download is kept for the next try", remote.name,
          ending.failure);
  for (const std::string& name : remote.gives) {
    if (!fs::exists(folder / name)) discard(file, "does not hold " + name);
  }
}

}  // namespace tally
