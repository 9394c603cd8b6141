#include "engine/nn/safetensors.h"

#include "tests/support/graphs.h"

namespace tally::test {
namespace {

template <class Element>
std::string bytes_of(const std::vector<Element>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Element)};
}

std::string file_with(const std::string& header, const std::string& data) {
  return bytes_of<uint64_t>({header.size()}) + header + data;
}

class Safetensors : public testing::Test {
 protected:
  HostTensors read(const std::string& bytes) { return read_safetensors(folder.write("weights.st", bytes)); }

  ScratchFolder folder;
};

TEST_F(Safetensors, KeepsTypesAndBits) {
  const HostTensors written{{"layer.weight", random_tensor({DType::f32, {3, 5}}, Random(1))},
                            {"odd \"é\"", random_tensor({DType::bf16, {3}}, Random(2))},
                            {"step", random_tensor({DType::i32, {}}, Random(3), 0, 1000)}};
  write_safetensors(folder / "new/weights.st", written);
  const HostTensors loaded = read_safetensors(folder / "new/weights.st");
  ASSERT_EQ(loaded.size(), written.size());
  for (const auto& [name, tensor] : written) {
    EXPECT_TRUE(loaded.at(name).type == tensor.type && loaded.at(name).bytes == tensor.bytes) << name;
  }
}

TEST_F(Safetensors, WritesTheFormatsLayout) {
  write_safetensors(folder / "w", {{"w", {{DType::f32, {2}}, std::vector{1.0, -2.0}}}});
  EXPECT_EQ(read_file(folder / "w"), file_with(R"({"w":{"data_offsets":[0,8],"dtype":"F32","shape":[2]}}  )",
                                               bytes_of<float>({1, -2})));
}

TEST_F(Safetensors, ConvertsOtherWidths) {
  const HostTensors tensors = read(file_with(
      R"({"__metadata__":{"format":"pt"}, "half":{"dtype":"F16","shape":[2],"data_offsets":[16,20]},
          "long":{"dtype":"I64","shape":[],"data_offsets":[0,8]},
          "wide":{"dtype":"F64","shape":[1],"data_offsets":[8,16]}})",
      bytes_of<int64_t>({-7}) + bytes_of<double>({0.1}) + bytes_of<uint16_t>({0xc100, 0x0001})));
  EXPECT_EQ(values_of(tensors),
            (reference::NamedValues{{"half", {-2.5, 0x1p-24}}, {"long", {-7}}, {"wide", {0.1F}}}));
}

TEST_F(Safetensors, RefusesEveryTruncation) {
  write_safetensors(folder / "whole", {{"w", HostTensor({DType::f32, {3}})}});
  const std::string whole = read_file(folder / "whole");
  for (size_t length = 0; length < whole.size(); ++length) {
    EXPECT_TRUE(fails_with([&] { read(whole.substr(0, length)); }, {"weights.st"})) << length;
  }
  EXPECT_TRUE(fails_with([&] { read(whole.substr(0, whole.size() - 1)); }, {"'w'", "truncated"}));
}

TEST_F(Safetensors, NamesTheTensorThatTheHeaderLiesAbout) {
  const std::vector<std::pair<std::string, std::string>> lies{
      {R"("dtype":"F32","shape":[3],"data_offsets":[0,8])", "takes 12 bytes"},
      {R"("dtype":"F32","shape":[1000000000000],"data_offsets":[0,4000000000000])", "truncated"},
      {R"("dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0])", "elements"},
      {R"("dtype":"F32","shape":[-2],"data_offsets":[8,0])", "whole numbers"},
      {R"("dtype":"F32","shape":[2.5],"data_offsets":[0,8])", "whole numbers"},
      {R"("dtype":"F32","shape":[1],"data_offsets":[4,8])", "starts at byte 4"},
      {R"("dtype":"F32","shape":[2],"data_offsets":[8])", "a start and an end"},
      {R"("dtype":"F32","shape":[2])", "data_offsets"},
      {R"("dtype":"I8","shape":[8],"data_offsets":[0,8])", "I8"},
      {R"("dtype":"I64","shape":[1],"data_offsets":[0,8])", "32 bits"}};
  for (const auto& [description, cause] : lies) {
    const std::string bytes = file_with(R"({"w":{)" + description + "}}", "12345678");
    EXPECT_TRUE(fails_with([&] { read(bytes); }, {"weights.st", "'w'", cause}));
  }
}

TEST_F(Safetensors, RefusesOtherFiles) {
  EXPECT_TRUE(fails_with([&] { read("PK\3\4 a zip archive, as torch.save writes"); }, {"not a safetensors"}));
  EXPECT_TRUE(fails_with([&] { read(file_with("[1]", "")); }, {"weights.st", "malformed"}));
  EXPECT_TRUE(fails_with([&] { read(file_with("{}", "left over")); }, {"9 bytes"}));
  EXPECT_TRUE(fails_with([&] { read_safetensors(folder / "absent"); }, {"absent", "No such file"}));
  EXPECT_TRUE(fails_with([&] { read_safetensors(folder.path()); }, {"directory"}));
}

TEST(Weights, AreLoadedWhollyOrNotAtAll) {
  const auto device = device_or_skip("Cpu");
  ParameterStore store(1);
  store.add_weight("a", {2}, uniform(1));
  store.add_weight("b", {3}, uniform(1));
  const auto before = values_of(store.read_weights(*device));
  HostTensors given{{"a", HostTensor({DType::bf16, {2}})}};
  EXPECT_TRUE(fails_with([&] { store.write_weights(*device, given); }, {"lack 'b'"}));
  given["b"] = HostTensor({DType::f32, {4}});
  EXPECT_TRUE(fails_with([&] { store.write_weights(*device, given); }, {"'b'", "f32[4]", "f32[3]"}));
  given["b"] = given["c"] = HostTensor({DType::f32, {3}});
  EXPECT_TRUE(fails_with([&] { store.write_weights(*device, given); }, {"no weight 'c'"}));
  EXPECT_EQ(values_of(store.read_weights(*device)), before);
  given.erase("c");
  store.write_weights(*device, given);
  EXPECT_EQ(values_of(store.read_weights(*device)), values_of(given));
}

}  // namespace
}  // namespace tally::test
