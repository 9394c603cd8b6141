#include "datasets/text/pair_reader.h"

#include <algorithm>

#include "datasets/text/line_reader.h"
#include "datasets/text/words.h"
#include "engine/core/error.h"

namespace tally {
namespace {

using Visitor = std::function<void(std::string_view, std::string_view)>;

void read_two_files(const PairFiles& files, const Visitor& visit) {
  LineReader sources(files.source);
  LineReader targets(files.target);
  auto source = sources.next();
  auto target = targets.next();
  for (; source && target; source = sources.next(), target = targets.next()) visit(*source, *target);
  if (!source && !target) return;
  Words extra;
  split_words(source ? *source : *target, extra);
  const char* hint = extra.empty() ? "the first extra line is blank" : "only LF ends a line";
  fail("the sides do not line up: {} has {} lines, but {} has {} ({})", files.source.string(),
       sources.count_lines(), files.target.string(), targets.count_lines(), hint);
}

/// Undoes a spreadsheet's quoting: quotes around the field, and each one inside doubled. Other quotes are
/// text.
std::string unquote(std::string_view field) {
  if (field.size() < 2 || field.front() != '"' || field.back() != '"') return std::string(field);
  std::string text;
  for (size_t at = 1; at + 1 < field.size(); ++at) {
    if (field[at] == '"') {
      ++at;
      if (field[at] != '"' || at + 1 == field.size()) return std::string(field);
    }
    text += field[at];
  }
  return text;
}

/// Blank fields at the end are left out.
void split_fields(std::string_view line, Words& fields) {
  fields.clear();
  line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
  for (size_t start = 0; start < line.size(); start += fields.back().size() + 1) {
    fields.push_back(line.substr(start, line.find('\t', start) - start));
  }
}

void read_columns(const std::filesystem::path& path, const PairFiles::Columns& columns,
                  const Visitor& visit) {
  const size_t needed = std::max(columns.source, columns.target) + 1;
  LineReader reader(path);
  Words fields;
  size_t first_count = 0;
  while (const auto line = reader.next()) {
    split_fields(*line, fields);
    if (fields.empty()) continue;
    const size_t count = std::ranges::count(*line, '\t') + 1;
    if (count < needed) {
      fail(
          "{}: {} tab-separated columns are needed, but it has {}. If the sides are in two files, pass their "
          "folder",
          reader.place(), needed, count);
    }
    if (!columns.chosen && fields.size() > 3) {
      fail(
          "{}: {} tab-separated columns (only LF ends a line). Say which two hold the pair, as in --set "
          "source=2,target=4",
          reader.place(), fields.size());
    }
    if (first_count == 0) first_count = count;
    if (fields.size() > first_count) {
      fail("{}: {} tab-separated columns, but the first line has {}. Is there a tab inside a sentence?",
           reader.place(), fields.size(), first_count);
    }
    fields.resize(count);
    visit(unquote(fields[columns.source]), unquote(fields[columns.target]));
  }
}

}  // namespace

std::string PairFiles::name() const {
  return source.filename().string() + (columns ? "" : " and " + target.filename().string());
}

void for_each_pair(const PairFiles& files, const Visitor& visit) {
  if (files.columns) {
    read_columns(files.source, *files.columns, visit);
  } else {
    read_two_files(files, visit);
  }
}

}  // namespace tally
