#include "engine/runtime/tuner.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "tests/support/graphs.h"

namespace tally::test {
namespace {

using testing::HasSubstr;

/// The names of the variants that support a node.
struct Offer {
  std::string names;
  std::string text() const { return names; }
};

const Op kCopy{.name = "test_copy",
               .infer = [](const Node& node) { return Types{node.inputs[0].type()}; },
               .decompose = [](const Node&, const Tensors& inputs) { return inputs; }};

/// In the order of their ranks.
enum Kind : uint8_t { plain, quick, unordered, wrong, stray, kKindCount };
constexpr std::array<const char*, kKindCount> kNames{"plain", "quick", "unordered", "wrong", "stray"};

int preparations = 0;

template <Kind kind>
bool register_copy() {
  for (const char* backend : {"cpu", "cuda", "simulated"}) {
    const RegisterVariant registered(
        {
            .op = &kCopy,
            .backend = backend,
            .name = kNames[kind],
            .rank = kind,
            .deterministic = kind != unordered,
            .supports = [](const Node& node,
                           const KernelContext&) { return node.as<Offer>().names.contains(kNames[kind]); },
            .prepare = [](const Node& node, const KernelContext& context) -> Launch {
              ++preparations;
              return [&device = context.device, bytes = node.types[0].bytes()](const Operands& operands) {
                device.copy(operands.outputs[0], operands.inputs[0], bytes);
                if (kind == wrong) device.fill(operands.outputs[0], 0, 4);
                if (kind == stray) device.fill(operands.output<std::byte>() + bytes, 0, 1);
              };
            },
        },
        /*source_hash=*/"of a test");
  }
  return true;
}

const bool kRegistered = register_copy<plain>() && register_copy<quick>() && register_copy<unordered>() &&
                         register_copy<wrong>() && register_copy<stray>();

class Tuning : public DeviceTest {
 protected:
  Tuning() { setenv("TALLY_CACHE", cache.path().c_str(), 1); }
  ~Tuning() override {
    if (outer_cache.empty()) {
      unsetenv("TALLY_CACHE");
    } else {
      setenv("TALLY_CACHE", outer_cache.c_str(), 1);
    }
  }

  const Node& copy_offered_by(const std::string& names) { return record(kCopy, {x}, Offer{names}); }

  /// The choice of a new tuner, as in a new process.
  std::string choice(const std::string& names, const TuningOptions& options = {}) {
    preparations = 0;
    return Tuner(*device, Precision::fp32, options).kernel_for(copy_offered_by(names)).variant->name;
  }

  std::filesystem::path timings_file() const {
    for (const auto& entry : std::filesystem::directory_iterator(cache.path())) {
      if (entry.path().filename().string().starts_with("timings")) return entry.path();
    }
    fail("no timings were cached");
  }

  const std::string outer_cache = std::getenv("TALLY_CACHE") != nullptr ? std::getenv("TALLY_CACHE") : "";
  ScratchFolder cache;
  Graph graph;
  Tensor x = graph.input("x", {DType::f32, {25}});
};

TEST_P(Tuning, DropsAndReportsBadVariantsInEveryRun) {
  for (int run = 0; run < 2; ++run) {
    testing::internal::CaptureStderr();
    EXPECT_EQ(choice("plain wrong stray"), "plain");
    EXPECT_THAT(testing::internal::GetCapturedStderr(),
                testing::AllOf(HasSubstr("'wrong'"), HasSubstr("is off by"), HasSubstr("'stray'"),
                               HasSubstr("outside its tensors")));
  }
}

TEST_P(Tuning, HonoursAPinWhereItsVariantCanRun) {
  for (const char* name : {"plain", "quick", "unordered"}) {
    EXPECT_EQ(choice("plain quick unordered", {.pinned = {{"test_copy", name}}}), name);
  }
  EXPECT_EQ(choice("plain", {.pinned = {{"test_copy", "quick"}}}), "plain");
}

TEST_P(Tuning, RefusesAnUnknownPinWithTheNearestName) {
  EXPECT_TRUE(refuses_with([&] { choice("plain", {.pinned = {{"test_copy", "quack"}}}); }, {"mean 'quick'"}));
  EXPECT_TRUE(
      refuses_with([&] { choice("plain", {.pinned = {{"test_cop", "plain"}}}); }, {"mean 'test_copy'"}));
}

TEST_P(Tuning, DeterministicTakesTheHighestOrderedRankWithoutTiming) {
  EXPECT_EQ(choice("plain quick unordered", {.deterministic = true}), "quick");
  EXPECT_EQ(preparations, 1);
}

TEST_P(Tuning, DeterministicRefusesAPinOnAnUnorderedVariant) {
  EXPECT_TRUE(refuses_with([&] { choice("plain unordered", {true, {{"test_copy", "unordered"}}}); },
                           {"unordered", "deterministic"}));
}

TEST_P(Tuning, TimesNothingTwice) {
  choice("plain quick");
  EXPECT_GT(preparations, 2);
  choice("plain quick");
  EXPECT_EQ(preparations, 1);
}

TEST_P(Tuning, SurvivesAndMendsACorruptCache) {
  choice("plain quick");
  const std::filesystem::path file = timings_file();
  const std::string intact = read_file(file);
  for (const std::string& damaged : {intact.substr(0, intact.size() - 4), std::string("\0\xff junk", 7),
                                     std::string("1 nan ;\n2 -1 ;\n99999999999999999999999 1 ;\n")}) {
    cache.write(file, damaged);
    EXPECT_THAT(choice("plain quick"), testing::AnyOf("plain", "quick"));
    EXPECT_GT(preparations, 1);
    choice("plain quick");  // The first new line may have been joined to a torn one.
    choice("plain quick");
    EXPECT_EQ(preparations, 1) << damaged;
  }
}

TEST_P(Tuning, NeedsNoWritableCache) {
  setenv("TALLY_CACHE", (cache.write("file", "") / "below").c_str(), 1);
  EXPECT_THAT(choice("plain quick"), testing::AnyOf("plain", "quick"));
}

using DebugPlan = Tuning;

TEST_P(DebugPlan, NamesAKernelThatStrays) {
  const HostTensors inputs{{"x", random_tensor(x.type(), Random(1))}};
  Runtime runtime(*device, {.debug_plan = true});
  graph.output("right", copy_offered_by("plain").output());
  EXPECT_EQ(run_once(runtime, graph, inputs).at("right"), inputs.at("x").values());

  const Scope scope(graph, "culprit");
  graph.output("strayed", copy_offered_by("stray").output());
  EXPECT_TRUE(fails_with([&] { run_once(runtime, graph, inputs); }, {"wrote outside", "stray", "culprit"}));
}

TALLY_ON_EACH_DEVICE(Tuning);
TALLY_ON_EACH_DEVICE(DebugPlan);

}  // namespace
}  // namespace tally::test
