#include "datasets/text/line_reader.h"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <locale>

#include "engine/core/error.h"

namespace tally {
namespace {

constexpr unsigned kChunkBytes = 1U << 18U;
constexpr size_t kMostLineMebibytes = 16;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool is_utf8_text(std::string_view line) {
  static const auto& utf8 =
      std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  std::mbstate_t state{};
  const auto* first = reinterpret_cast<const char8_t*>(line.data());
  return utf8.length(state, first, first + line.size(), line.size()) == std::ssize(line) &&
         !line.contains('\0');
}

}  // namespace

LineReader::LineReader(std::filesystem::path path)
    : path_(std::move(path)), file_(gzopen(path_.c_str(), "rbe"), gzclose) {
  require(file_ != nullptr, "cannot open {}: {}", path_.string(), std::strerror(errno));
  gzbuffer(file_.get(), kChunkBytes / 2);
}

bool LineReader::read_more() {
  buffer_.erase(0, std::exchange(start_, 0));
  const size_t kept = buffer_.size();
  require(kept <= kMostLineMebibytes << 20U, "{}, line {}: over {} MiB long (only LF ends a line)",
          path_.string(), lines_ + 1, kMostLineMebibytes);
  buffer_.resize(kept + kChunkBytes);
  const int count = gzread(file_.get(), buffer_.data() + kept, kChunkBytes);
  int status = Z_OK;
  gzerror(file_.get(), &status);
  require(status != Z_ERRNO, "cannot read {}: {}", path_.string(), std::strerror(errno));
  require(status == Z_OK, "cannot read {}: the gzip data is {}", path_.string(),
          status == Z_BUF_ERROR ? "truncated" : "damaged");
  buffer_.resize(kept + count);
  return count > 0;
}

std::optional<std::string_view> LineReader::next() {
  size_t end = buffer_.find('\n', start_);
  while (end == std::string::npos && read_more()) end = buffer_.find('\n');
  if (start_ == buffer_.size()) return std::nullopt;
  std::string_view line = std::string_view(buffer_).substr(start_, end - start_);
  start_ = std::min(start_ + line.size() + 1, buffer_.size());
  ++lines_;
  if (!is_utf8_text(line)) {
    fail(
        "{}: not UTF-8 text. If the file is UTF-16 or in another encoding, save it as UTF-8 "
        "(iconv -f UTF-16 -t UTF-8); if it is an archive other than gzip, unpack it",
        place());
  }
  // On any line, since files get joined with cat.
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  return line;
}

int64_t LineReader::count_lines() {
  while (next()) {
  }
  return lines_;
}

std::string LineReader::place() const { return fmt::format("{}, line {}", path_.string(), lines_); }

}  // namespace tally
