#include "benchmarks/bench_kernels/shape_list.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "benchmarks/harness/options.h"
#include "datasets/image/listing.h"
#include "datasets/text/line_reader.h"
#include "datasets/text/table.h"

namespace tally {
namespace {

constexpr int64_t kLargestSize = 1'000'000'000;
constexpr size_t kMostShapes = 10'000;
constexpr int kMostTitleLines = 100;

struct Layout {
  ShapeKind kind;
  Cells columns;
};

const std::array<Layout, 4> kLayouts{{
    {ShapeKind::convolution,
     {"w", "h", "c", "n", "k", "filter_w", "filter_h", "pad_w", "pad_h", "wstride", "hstride"}},
    {ShapeKind::recurrent, {"hidden", "batch", "timesteps", "cell"}},
    {ShapeKind::gemm, {"m", "n", "k", "a_t", "b_t"}},
    {ShapeKind::gemm, {"m", "n", "k"}},
}};
/// In the order of Cell.
const Cells kCells{"vanilla", "gru", "lstm"};

/// So that "Filter W" is "filter_w".
std::string plain(std::string_view label) {
  std::string letters = lower_case(label);
  std::erase_if(letters, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return letters;
}

int64_t parse_value(const std::string& column, std::string text) {
  text = lower_case(text);
  // A spreadsheet may show decimals. Three zeros could as well be thousands, and so are refused.
  for (const std::string_view decimals : {".0", ".00", ",0", ",00"}) {
    if (text.ends_with(decimals)) text.resize(text.size() - decimals.size());
  }
  if (column == "cell") {
    const auto cell = std::ranges::find(kCells, text == "relu" || text == "rnn" ? kCells[0] : text);
    require(cell != kCells.end(), "expected one of {}, not '{}'", fmt::join(kCells, ", "), text);
    return cell - kCells.begin();
  }
  if (column.ends_with("_t")) {
    if (text == "1" || text == "true" || text == "t" || text == "yes") return 1;
    require(text == "0" || text == "false" || text == "n" || text == "no", "expected 0 or 1, not '{}'", text);
    return 0;
  }
  if (text.contains("e+")) text = fmt::format("{}", parse_number(text));
  return parse_integer(text, column.starts_with("pad") ? 0 : 1, kLargestSize);
}

class ShapeTable {
 public:
  explicit ShapeTable(const std::filesystem::path& file) : lines_(file) {}

  std::vector<ListedShape> read() && {
    int titles = 0;
    while (const auto line = lines_.next()) {
      // No cell holds a CR, so it ends a row too.
      for (const auto part : std::views::split(*line, '\r')) {
        const std::string_view row = trimmed(std::string_view(part.begin(), part.end()));
        if (row.empty() || find_header({part.begin(), part.end()}) || row.starts_with("# ")) continue;
        if (layout_ != nullptr) add_row(split_line({part.begin(), part.end()}, delimiter_));
      }
      if (layout_ == nullptr && ++titles == kMostTitleLines) break;
    }
    require(layout_ != nullptr,
            "{} has no header with the columns of a GEMM ({}), a convolution ({}) or a recurrent layer ({})",
            lines_.path().string(), fmt::join(kLayouts[2].columns, ","), fmt::join(kLayouts[0].columns, ","),
            fmt::join(kLayouts[1].columns, ","));
    require(!shapes_.empty(), "{} has a header but no shapes", lines_.path().string());
    return std::move(shapes_);
  }

 private:
  /// On any row, so that lists can be joined.
  bool find_header(std::string_view row) {
    for (const char delimiter : kDelimiters) {
      const Cells labels = split_line(row, delimiter);
      for (const Layout& layout : kLayouts) {
        const auto is_there = [&](const std::string& name) {
          return std::ranges::contains(labels, plain(name), plain);
        };
        if (!std::ranges::all_of(layout.columns, is_there)) continue;
        layout_ = &layout;
        delimiter_ = delimiter;
        take_labels(labels);
        return true;
      }
    }
    return false;
  }

  void take_labels(const Cells& labels) {
    places_.clear();
    width_ = labels.size();
    for (size_t place = 0; place < labels.size(); ++place) {
      const auto column = std::ranges::find(layout_->columns, plain(labels[place]), plain);
      if (column != layout_->columns.end()) {
        require(places_.emplace(*column, place).second, "{}: there are two columns '{}'", lines_.place(),
                *column);
      } else if (!labels[place].empty()) {
        require(!std::ranges::contains(kLayouts[2].columns, plain(labels[place]), plain) ||
                    layout_->kind != ShapeKind::gemm,
                "{}: give both of the columns a_t and b_t, or neither", lines_.place());
        fmt::print(stderr, "{}: the column '{}' is not used.\n", lines_.place(), labels[place]);
      }
    }
  }

  void add_row(Cells cells) {
    if (is_blank(cells)) return;
    while (cells.size() > width_ && cells.back().empty()) cells.pop_back();
    require(cells.size() <= width_, "{}: {} cells, but the header has {}", lines_.place(), cells.size(),
            width_);
    cells.resize(width_);
    ListedShape shape{.kind = layout_->kind};
    for (const std::string& column : layout_->columns) {
      try {
        const int64_t value = shape.values[column] = parse_value(column, cells[places_.at(column)]);
        shape.text += fmt::format("{}{}={}", shape.text.empty() ? "" : ",", column,
                                  column == "cell" ? kCells[value] : std::to_string(value));
      } catch (const Error& error) {
        fail("{}, column {}: {}", lines_.place(), column, error.what());
      }
    }
    if (shape.kind == ShapeKind::convolution) require_filter_within_image(shape.values);
    if (seen_.insert(shape.text).second) shapes_.push_back(std::move(shape));
    require(shapes_.size() <= kMostShapes, "{} has more than {} shapes", lines_.path().string(), kMostShapes);
  }

  void require_filter_within_image(const std::map<std::string, int64_t>& values) const {
    for (const std::string side : {"w", "h"}) {
      require(values.at("filter_" + side) <= values.at(side) + 2 * values.at("pad_" + side),
              "{0}: filter_{1} is larger than {1} with its padding", lines_.place(), side);
    }
  }

  LineReader lines_;
  const Layout* layout_ = nullptr;
  char delimiter_ = ',';
  size_t width_ = 0;
  std::map<std::string, size_t> places_;
  std::set<std::string> seen_;
  std::vector<ListedShape> shapes_;
};

}  // namespace

std::vector<ListedShape> read_shape_list(const std::filesystem::path& file) {
  return ShapeTable(file).read();
}

}  // namespace tally
