#include "engine/ops/window.h"

#include <algorithm>

#include "engine/core/error.h"

namespace tally {

Extent Window::positions_on(Extent image) const {
  require(std::min({size.height, size.width, stride.height, stride.width}) > 0 &&
              std::min(padding.height, padding.width) >= 0,
          "a window of {} is impossible", text());
  const Extent slack{image.height + 2 * padding.height - size.height,
                     image.width + 2 * padding.width - size.width};
  require(slack.height >= 0 && slack.width >= 0, "a window of {} does not fit an image of {}x{}", text(),
          image.height, image.width);
  return {slack.height / stride.height + 1, slack.width / stride.width + 1};
}

std::string Window::text() const {
  return fmt::format("{}x{} stride {}x{} padding {}x{}", size.height, size.width, stride.height, stride.width,
                     padding.height, padding.width);
}

}  // namespace tally
