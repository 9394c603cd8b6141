#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

// Other programs, which are always started without a shell.

namespace tally {

/// Starts a program that has `input` as its standard input, and its standard output sent to standard error.
pid_t start_program(std::vector<std::string> command, int input);

/// Waits for a started program. Says how it failed, as in "was ended: Killed", or nothing if it exited with
/// 0.
std::string wait_for_program(pid_t program);

/// Runs a program to its end, and throws if it fails. An interrupt ends the program and throws, so that the
/// caller can clean up.
void run_program(const std::vector<std::string>& command);

/// A folder of scripts under share/tally/. In a build folder that is a link into the source tree.
std::filesystem::path shared_directory(const std::string& name);

/// The Python that the environment variable names, if it is set; in a source tree that of the environment of
/// scripts/setup, which this installs; else python3 on PATH.
std::string find_python(const char* variable, const std::string& environment);

}  // namespace tally
