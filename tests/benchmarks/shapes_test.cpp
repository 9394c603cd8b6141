// `bench_kernels --shapes`, and the counters of its rows.
#include <gmock/gmock.h>

#include "tests/support/programs.h"

namespace tally::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;

constexpr const char* kConvolutionHeader = "w,h,c,n,k,filter_w,filter_h,pad_w,pad_h,wstride,hstride\n";

Outcome run_list(const std::string& list, const Words& more) {
  const test::ScratchFolder folder;
  return test::run("bench_kernels", Words{"--device", "cpu", "--threads", "1", "--shapes",
                                          folder.write("list.csv", list), "--benchmark_min_time=1x"} +
                                        more);
}

json rows_of(const std::string& list, const Words& more = {}) {
  const Outcome outcome = run_list(list, more + Words{"--benchmark_format=json"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return outcome.result().at("benchmarks");
}

/// Each direction has rows, and each of those counts these operations a launch.
void expect_flops(const json& rows, const std::map<std::string, double>& by_direction) {
  for (const auto& [direction, flops] : by_direction) {
    int found = 0;
    for (const json& row : rows) {
      if (!row.at("name").get<std::string>().contains(direction)) continue;
      ++found;
      EXPECT_NEAR(row.at("FLOP/s").get<double>() * row.at("real_time").get<double>() * 1e-6, flops, 0.5)
          << row;
    }
    EXPECT_GT(found, 0) << direction;
  }
}

TEST(Shapes, TimesAProductAndItsGradients) {
  for (const std::string precision : {"fp32", "bf16"}) {
    const json rows = rows_of("m,n,k,a_t,b_t\n5,6,7,1,0\n5,6,7,0,1\n", {"--precision", precision});
    expect_flops(rows, {{"/forward/m=5,n=6,k=7,a_t=1,b_t=0", 420}, {"/a_grad/", 420}, {"/b_grad/", 420}});
  }
}

TEST(Shapes, TimesAConvolutionAndItsGradients) {
  // By DeepBench's rule the result is (20 + 2 - 5) / 2 + 1 = 9 wide and 9 - 3 + 1 = 7 high.
  constexpr double kFlops = 2.0 * (2 * 9 * 7 * 4) * (5 * 3 * 3);
  expect_flops(rows_of(std::string(kConvolutionHeader) + "20,9,3,2,4,5,3,1,0,2,1\n"),
               {{"/forward/", kFlops}, {"/input_grad/", kFlops}, {"/weight_grad/", kFlops}});
}

TEST(Shapes, TimesARecurrentLayerAndItsGradients) {
  // Three of the four steps have a product; each has a sum for every gate.
  constexpr double kProducts = 2.0 * (3 * 2) * 32 * 8, kSums = 4 * 2 * 32;
  expect_flops(
      rows_of("hidden,batch,timesteps,cell\n8,2,4,lstm\n"),
      {{"/forward/", kProducts + kSums}, {"/input_grad/", kProducts + kSums}, {"/weight_grad/", kProducts}});
}

TEST(Shapes, SkipsWhatDoesNotFit) {
  const json rows =
      rows_of("m,n,k\n1000,1000,1000\n1000000000,1000000000,1000000000\n", {"--memory-limit", "1MiB"});
  ASSERT_EQ(rows.size(), 2);
  EXPECT_THAT(rows[0].at("skip_message").get<std::string>(), HasSubstr("the limit is 1.00 MiB"));
  EXPECT_EQ(rows[1].at("skipped"), true);
}

TEST(Shapes, ReadsListsAsSpreadsheetsSaveThem) {
  const Words list{"--benchmark_list_tests"};
  const std::string clean = run_list("m,n,k,a_t,b_t\n5,6,7,1,0\n", list).out;
  ASSERT_THAT(clean, HasSubstr("m=5"));
  for (const char* saved : {"\xEF\xBB\xBFMy shapes;;\r\n\r\n\"K\";\"N\";\"M\";A T;B "
                            "T;note\r\n7;6.0E+00;5,0;TRUE;FALSE;\"a; b\"\r\n;;;;;\r\n",
                            "\tm\tn\tk\ta_t\tb_t\r\t5\t6\t7\t1\t0\r\t5\t6\t7\t1\t0"}) {
    EXPECT_EQ(run_list(saved, list).out, clean);
  }
}

TEST(Shapes, NamesWhatIsWrongWithAList) {
  for (const auto& [list, cause] : std::map<std::string, std::string>{
           {"5,6,7\n", "no header"},
           {"m,n,k\n", "no shapes"},
           {"m,n,k\n#VALUE!,6,7\n5,6,7\n", "line 2, column m"},
           {"m,n,k,a_t\n5,6,7,1\n", "a_t and b_t"},
           {"m,n,k\n5,6,7\n5,0,7\n", "line 3, column n"},
           {"m,n,k\n2.000,6,7\n", "'2.000'"},
           {"m,n,k\n1,760,6,7\n", "4 cells"},
           {"hidden,batch,timesteps,cell\n8,2,4,elman\n", "'elman'"},
           {std::string(kConvolutionHeader) + "2,9,3,2,4,5,3,1,0,2,1\n", "filter_w is larger"}}) {
    const Outcome outcome = run_list(list, {});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

TEST(Shapes, TakesDeepBenchsLists) {
  const std::filesystem::path folder = test::data_or_skip("deepbench");
  if (folder.empty()) return;
  const Outcome outcome = test::run(
      "bench_kernels", {"--device", "cpu", "--shapes", folder / "gemm.csv", "--shapes", folder / "conv.csv",
                        "--shapes", folder / "rnn.csv", "--benchmark_list_tests"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  for (const char* shape : {"m=1760,n=16,k=1760,a_t=0,b_t=0", "w=700,h=161,c=1,n=4,k=32",
                            "hidden=1760,batch=16,timesteps=50,cell=vanilla"}) {
    EXPECT_THAT(outcome.out, HasSubstr(shape));
  }
}

TEST(Counters, AreNumbersOrNullInEveryReport) {
  const test::ScratchFolder folder;
  const Outcome outcome =
      run_list("m,n,k\n64,64,64\n",
               {"--benchmark_repetitions=2", "--benchmark_out=" + (folder / "out.json").string()});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const json row = json::parse(test::read_file(folder / "out.json")).at("benchmarks").at(0);
  EXPECT_THAT(outcome.out, testing::Not(HasSubstr("nan")));
  if (!outcome.err.contains("counters are null")) {
    EXPECT_GT(row.at("instructions"), 100);
  } else {
    EXPECT_TRUE(row.at("instructions").is_null() && row.at("cache_misses").is_null());
    EXPECT_THAT(outcome.out, HasSubstr(" null"));
  }
}

}  // namespace
}  // namespace tally::test
