#include "datasets/image/voc_annotation.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <pugixml.hpp>

#include "datasets/image/listing.h"
#include "engine/core/error.h"

namespace tally {
namespace {

constexpr uintmax_t kMostMebibytes = 16;

std::string_view text_of(const pugi::xml_node& parent, const char* tag) {
  return trimmed(parent.child(tag).text().get());
}

double number_of(const pugi::xml_node& parent, const char* tag) {
  const std::string_view text = text_of(parent, tag);
  require(!text.empty(), "<{}> is missing or empty", tag);
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  require(error == std::errc() && end == text.end() && std::isfinite(value),
          "<{}> is '{}', not a number such as 45 or 45.7", tag, text);
  return value;
}

bool is_difficult(const pugi::xml_node& object) {
  const std::string text = lower_case(text_of(object, "difficult"));
  if (text.empty() || text == "false" || text == "unspecified") return false;
  return text == "true" || number_of(object, "difficult") != 0;
}

VocAnnotation::Object read_object(const pugi::xml_node& object) {
  const std::string_view name = text_of(object, "name");
  require(!name.empty(), "<name> is missing or empty");
  const pugi::xml_node box = object.child("bndbox");
  require(!box.empty(), "<bndbox> is missing");
  // Some tools keep the corners in the order in which they were dragged.
  const auto [left, right] = std::minmax({number_of(box, "xmin"), number_of(box, "xmax")});
  const auto [top, bottom] = std::minmax({number_of(box, "ymin"), number_of(box, "ymax")});
  return {std::string(name), {left, top, right, bottom}, is_difficult(object)};
}

}  // namespace

VocAnnotation read_voc_annotation(const std::filesystem::path& path) {
  VocAnnotation annotation{.path = path};
  bool in_object = false;
  try {
    std::error_code error;
    const uintmax_t bytes = std::filesystem::file_size(path, error);
    require(!error, "{}", error.message());
    require(bytes <= kMostMebibytes << 20U, "over the limit of {} MiB", kMostMebibytes);
    pugi::xml_document document;
    const pugi::xml_parse_result parsed = document.load_file(path.c_str());
    require(parsed.status == pugi::status_ok, "not well-formed XML: {} at character {}", parsed.description(),
            parsed.offset);
    const pugi::xml_node root = document.child("annotation"), size = root.child("size");
    require(!root.empty(), "not a Pascal VOC file: it has <{}> in place of <annotation>",
            document.document_element().name());
    annotation.image_name = text_of(root, "filename");
    if (!text_of(size, "width").empty()) annotation.width = number_of(size, "width");
    if (!text_of(size, "height").empty()) annotation.height = number_of(size, "height");
    in_object = true;
    for (const pugi::xml_node& object : root.children("object")) {
      annotation.objects.push_back(read_object(object));
    }
  } catch (const Error& error) {
    fail("{}{}: {}", path.string(),
         in_object ? fmt::format(", object {}", annotation.objects.size() + 1) : "", error.what());
  }
  return annotation;
}

}  // namespace tally
