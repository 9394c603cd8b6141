#include "benchmarks/bench_train/data/fetch.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "benchmarks/bench_train/data/download.h"
#include "benchmarks/harness/folder_lock.h"
#include "benchmarks/harness/output_file.h"
#include "benchmarks/harness/text.h"
#include "datasets/image/listing.h"
#include "models/workload.h"

namespace tally {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

// In the data set's folder. Readers pass over hidden names.
constexpr const char* kWorkFolder = ".fetching";
/// Lists what was fetched, which tells it from the user's own files.
constexpr const char* kReceipt = ".fetched";

const PublicDataSet& find_data_set(const std::string& name) {
  Names names;
  for (const PublicDataSet& set : public_data_sets()) {
    if (set.name == name) return set;
    names.push_back(set.name);
  }
  fail_unknown("data set", name, names);
}

Names parts_of(const PublicDataSet& set) {
  Names parts;
  for (const RemoteFile& file : set.files) parts.push_back(file.gives.front());
  return parts;
}

std::vector<RemoteFile> choose_files(const PublicDataSet& set, const Names& given) {
  require<UsageError>(given.empty() || !set.default_parts.empty(), "{} has no parts to choose from",
                      set.name);
  const Names& parts = given.empty() ? set.default_parts : given;
  for (const std::string& part : parts) {
    if (!std::ranges::contains(parts_of(set), part)) fail_unknown("part", part, parts_of(set));
  }
  std::vector<RemoteFile> files = set.files;
  std::erase_if(files, [&](const RemoteFile& file) {
    return !parts.empty() && !std::ranges::contains(parts, file.gives.front());
  });
  return files;
}

std::string source_url(const PublicDataSet& set, const FetchOptions& options) {
  std::string url = options.mirror.value_or(set.url);
  require<UsageError>(url.starts_with("http://") || url.starts_with("https://") || url.starts_with("file://"),
                      "--mirror: expected a URL that starts with http://, https:// or file://, not '{}'",
                      url);
  return url.ends_with('/') ? url : url + '/';
}

/// Nothing appears in `out` until all has arrived and is unpacked: a reader would take a part for the whole.
/// Gives whether anything was missing.
bool fetch_missing(const std::string& set, std::vector<RemoteFile> files, const std::string& url,
                   const fs::path& out, bool verify) {
  std::set<std::string> receipt;
  if (fs::exists(out / kReceipt))
    std::ranges::move(read_names(out / kReceipt), std::inserter(receipt, receipt.end()));
  const auto is_there = [&](const std::string& name) {
    const bool exists = fs::exists(fs::symlink_status(out / name));
    require(!exists || receipt.contains(set + '/' + name),
            "{} is in the way, and was not fetched as part of {}. Choose another --out",
            (out / name).string(), set);
    return exists;
  };
  std::erase_if(files, [&](const RemoteFile& file) {
    return std::ranges::count_if(file.gives, is_there) == std::ssize(file.gives);
  });
  if (files.empty()) return false;

  // Absolute, so that no program takes a path for an option or a host.
  const fs::path work = fs::absolute(out / kWorkFolder), downloads = work / set, unpacked = work / "unpacked";
  fs::remove_all(unpacked);
  fs::create_directories(downloads);
  for (const RemoteFile& file : files)
    download(url + file.name, downloads / file.name, verify ? file.md5 : "");
  fs::create_directory(unpacked);
  Names missing;
  for (const RemoteFile& file : files) {
    unpack(file, downloads / file.name, unpacked);
    std::ranges::copy_if(file.gives, std::back_inserter(missing), std::not_fn(is_there));
  }

  for (const std::string& name : missing) receipt.insert(fmt::format("{}/{}", set, name));
  write_text(out / kReceipt, fmt::format("{}\n", fmt::join(receipt, "\n")));
  for (const std::string& name : missing) {
    if (!is_there(name)) fs::rename(unpacked / name, out / name);
  }
  fs::remove_all(unpacked);
  for (const RemoteFile& file : files) fs::remove(downloads / file.name);
  std::error_code holds_other_downloads;
  for (const fs::path& folder : {downloads, work}) fs::remove(folder, holds_other_downloads);
  return true;
}

void print_train_line(const PublicDataSet& set, const fs::path& out) {
  const auto model = std::ranges::find_first_of(set.models, all_models(), {}, {}, &Model::name);
  if (model == set.models.end()) return fmt::print("No model of this version reads it.\n");
  std::string settings = set.settings;
  if (!set.default_parts.empty()) {
    const Names there = subfolders(out);
    // The reader asks which part to train on when none is named so.
    if (std::ranges::none_of(there, [](const std::string& part) { return part.starts_with("train"); })) {
      settings = "train=" + *std::ranges::find_first_of(there, parts_of(set));
    }
  }
  fmt::print("To train on it:\n  bench_train train --model {} --data {}{}{}\n", *model, quoted_for_shell(out),
             settings.empty() ? "" : " --set ", settings);
}

}  // namespace

void print_data_sets() {
  Table rows{{"Name", "Download", "Terms"}};
  for (const PublicDataSet& set : public_data_sets()) rows.push_back({set.name, set.size, set.terms});
  fmt::print("{}", format_table(rows, "<<<"));
  for (const PublicDataSet& set : public_data_sets()) {
    if (set.default_parts.empty()) continue;
    fmt::print("{} takes --parts {}\n  (by default {}).\n", set.name, fmt::join(parts_of(set), ","),
               fmt::join(set.default_parts, ","));
  }
}

int fetch_data(const std::string& name, const FetchOptions& options) {
  const PublicDataSet& set = find_data_set(name);
  if (set.files.empty()) {
    fmt::print("{}", set.instructions);
    return 0;
  }
  const std::vector<RemoteFile> files = choose_files(set, options.parts);
  const std::string url = source_url(set, options);
  const fs::path out = options.out.value_or(fs::path("data") / set.name);
  std::error_code failure;
  fs::create_directories(out, failure);
  require(!failure, "cannot create the folder {}: {}", out.string(), failure.message());

  const FolderLock lock(out, "fetch");
  const bool fetched = fetch_missing(set.name, files, url, out, options.verify);
  fmt::print("{} is {} in {}. Terms: {}.\n", set.name, fetched ? "now" : "already", out.string(), set.terms);
  print_train_line(set, out);
  return 0;
}

}  // namespace tally
