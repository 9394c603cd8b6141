#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tally {

struct RemoteFile {
  /// The last part of its URL.
  std::string name;
  /// What it becomes in the data set's folder: its own name there, or what an archive holds.
  std::vector<std::string> gives;
  /// The publisher's. Empty where none is known.
  std::string md5;
  /// For an archive, how many leading folders to drop from its paths. -1 for any other file.
  int strip = -1;
};

struct PublicDataSet {
  std::string name, size, terms;
  /// Of the folder that holds the files.
  std::string url;
  std::vector<RemoteFile> files;
  /// The models that read it, the fittest first, and the `--set` that they need.
  std::vector<std::string> models;
  std::string settings;
  /// Where `--parts` chooses among the files by what they give.
  std::vector<std::string> default_parts;
  /// For one that cannot be downloaded without an account.
  std::string instructions;
};

const std::vector<PublicDataSet>& public_data_sets();

}  // namespace tally
