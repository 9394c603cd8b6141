#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct gzFile_s;

namespace tally {

/// Streams the lines of a UTF-8 file, plain or gzip. Only LF ends a line. Every Error names the file.
class LineReader {
 public:
  explicit LineReader(std::filesystem::path path);

  /// The next line, without its LF or a byte-order mark; valid until the next call.
  std::optional<std::string_view> next();
  /// Reads on to the end, and gives the number of lines in the whole file.
  int64_t count_lines();

  const std::filesystem::path& path() const { return path_; }
  /// The file and the line last read, to start a message with.
  std::string place() const;

 private:
  bool read_more();

  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::string buffer_;
  size_t start_ = 0;
  int64_t lines_ = 0;
};

}  // namespace tally
