#include "tests/support/programs.h"

#include "engine/core/child.h"

namespace tally::test {

Words operator+(Words words, const Words& more) {
  words.append_range(more);
  return words;
}

Outcome run(const std::string& program, Words words, const Words& environment) {
  const ScratchFolder folder;
  words.insert(words.begin(), programs_folder() / program);
  Child child(words, {ChildOptions::Output::to_parent, folder / "err", environment});
  std::string out = child.read_rest();
  const int status = child.wait().status;
  return {status, std::move(out), read_file(folder / "err")};
}

}  // namespace tally::test
