// libFuzzer's target for the readers that we wrote. A reader may refuse a file with an Error; any other
// exception, a sanitizer's report, a hang or a large allocation is a finding. scripts/fuzz builds and runs
// it.
#include <fstream>

#include "benchmarks/bench_kernels/shape_list.h"
#include "datasets/audio/manifest.h"
#include "datasets/image/sources.h"
#include "datasets/image/voc_annotation.h"
#include "datasets/questions/cbt.h"
#include "datasets/questions/glove.h"
#include "datasets/questions/squad.h"
#include "datasets/text/pair_reader.h"
#include "datasets/text/running_text.h"
#include "datasets/text/vocabulary.h"
#include "datasets/text/words.h"
#include "engine/core/error.h"
#include "engine/nn/safetensors.h"

namespace tally {
namespace {

using namespace std::string_literals;
using Path = std::filesystem::path;

struct Parser {
  std::string file;
  void (*read)(const Path& file);
  /// Files that it accepts, to start from.
  std::vector<std::string> seeds;
};

std::string safetensors_of(const std::string& header, size_t data_bytes) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header +
         std::string(data_bytes, '\0');
}

void read_pairs(const Path& file) {
  for_each_pair({file, file, PairFiles::Columns{}}, [](std::string_view source, std::string_view target) {
    Words words;
    split_words(source, words);
    std::ignore = separate_punctuation(target);
  });
}

template <Questions (*Read)(const Path&, Vocabulary&)>
void read_with_lexicon(const Path& file) {
  Vocabulary lexicon;
  Read(file, lexicon);
}

std::string cbt_question() {
  std::string text;
  for (int line = 1; line <= 20; ++line) text += fmt::format("{} a B\n", line);
  return text + "21 XXXXX ran\tB\t\ta|B\n";
}

const std::vector<Parser> kParsers{
    {"weights.safetensors",
     [](const Path& file) {
       Metadata metadata;
       read_safetensors(file, &metadata);
     },
     {safetensors_of(R"({"__metadata__":{"k":"v"},"a":{"dtype":"F32","shape":[2,1],"data_offsets":[0,8]},)"
                     R"("b":{"dtype":"I64","shape":[1],"data_offsets":[8,16]}})",
                     16)}},
    {"pairs.tsv", read_pairs, {"Go.\tGeh!\tcredit\n\"A \"\"b\"\" 1,5-2\"\t&quot;c\xC2\xA0x\r\n"}},
    {"vocabulary.txt", [](const Path& file) { Vocabulary::read(file); }, {"<unk>\n<s>\n</s>\nthe 12\nof\n"}},
    {"manifest.csv",
     [](const Path& file) {
       if (is_manifest(file)) read_manifest(file);
     },
     {"Title\npath;text\na.wav;\"One; two\nthree\"\n",
      R"({"audio_filepath": "a.wav", "text": "\u00c9t\u00e9 it's", "offset": 0})"}},
    {"annotation.xml",
     [](const Path& file) { read_voc_annotation(file); },
     {"<annotation><filename>a.jpg</filename><size><width>9</width><height>9</height></size><object>"
      "<name>cat</name><difficult>0</difficult><bndbox><xmin>1</xmin><ymin>2.5</ymin><xmax>3</xmax>"
      "<ymax>4</ymax></bndbox></object></annotation>"}},
    {"train-images-idx3-ubyte",
     [](const Path& file) { read_packed_images(file.parent_path(), /*labelled=*/false); },
     {"\0\0\x08\x03\0\0\0\x01\0\0\0\x02\0\0\0\x02wxyz"s}},
    {"shapes.csv",
     [](const Path& file) { read_shape_list(file); },
     {"m,n,k,a_t,b_t\n1e+2,2.0,3,0,true\n", "hidden;batch;timesteps;cell\n4;2;3;lstm\n",
      "w,h,c,n,k,filter_w,filter_h,pad_w,pad_h,wstride,hstride\n8,8,1,1,1,3,3,1,1,2,2\n"}},
    {"cbt.txt", read_with_lexicon<read_cbt>, {cbt_question()}},
    {"squad.json",
     read_with_lexicon<read_squad>,
     {R"({"data":[{"paragraphs":[{"context":"\u00c9t\u00e9 is hot.","qas":[{"id":"1","question":"What?",)"
      R"("answers":[{"text":"hot","answer_start":7}]}]}]}]})"}},
    {"glove.txt",
     [](const Path& file) {
       Vocabulary wanted;
       wanted.add("the");
       read_glove(file, 2, wanted);
     },
     {"2 2\nThe 0.5 -1e-2\n. . 1 2\n"}},
    {"wiki.tokens", [](const Path& file) { read_running_text(file, {}); }, {" = A = \n\n b <unk> c\nd e\n"}},
};

}  // namespace
}  // namespace tally

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
/// An input's first byte chooses the parser. Both folders are in the working directory.
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  std::filesystem::create_directories("corpus");
  std::filesystem::create_directories("files");
  for (char number = 0; const tally::Parser& parser : tally::kParsers) {
    for (int seed = 0; const std::string& text : parser.seeds)
      std::ofstream(fmt::format("corpus/{}.{}", parser.file, seed++)) << number << text;
    ++number;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0 || data[0] >= tally::kParsers.size()) return -1;
  const tally::Parser& parser = tally::kParsers[data[0]];
  const tally::Path file = "files/" + parser.file;
  std::filesystem::remove(file);  // Truncating it would wait for the disk.
  std::ofstream(file) << std::string_view(reinterpret_cast<const char*>(data) + 1, size - 1);
  try {
    parser.read(file);
  } catch (const tally::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming)
