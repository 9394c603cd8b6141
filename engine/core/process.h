#pragma once

#include <filesystem>
#include <string>
#include <vector>

// Other programs, which are always started without a shell.

namespace tally {

/// Runs a program to its end, and throws if it fails. An interrupt ends the program and throws, so that the
/// caller can clean up.
void run_program(const std::vector<std::string>& command);

/// The same, and gives what it printed.
std::string output_of(const std::vector<std::string>& command);

/// The file that this process runs.
std::filesystem::path own_program();

/// A folder of scripts under share/tally/. In a build folder that is a link into the source tree.
std::filesystem::path shared_directory(const std::string& name);

/// The Python that the environment variable names, if it is set; in a source tree that of the environment of
/// scripts/setup, which this installs; else python3 on PATH.
std::string find_python(const char* variable, const std::string& environment);

}  // namespace tally
