// `bench_train report`, and its page as headless Chromium draws it.

#include <gmock/gmock.h>

#include "benchmarks/harness/saved_results.h"
#include "tests/support/programs.h"

namespace tally {
namespace {

using nlohmann::json;
using test::fails_with;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;
using Texts = std::vector<std::string>;

/// Goes first in the page. Once all is drawn it hovers, exports, sorts, and replaces the page with what it
/// saw.
constexpr std::string_view kProbe = R"js(<script>
const seen = {problems: [], hovers: [], exports: [], charts: {}};
addEventListener("error", (event) => seen.problems.push(event.message));
addEventListener("securitypolicyviolation", (event) => seen.problems.push(`asked for ${event.blockedURI}`));
addEventListener("load", async () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((node) => node.textContent);
  while (document.body.ariaBusy !== "false") await new Promise((resolve) => setTimeout(resolve, 20));
  HTMLAnchorElement.prototype.click = function () {
    const svg = new DOMParser().parseFromString(decodeURIComponent(this.href.replace(/^.*?,/, "")), "image/svg+xml");
    if (svg.querySelector("parsererror, a, script") || !svg.querySelector("path")) seen.problems.push(`bad ${this.download}`);
    seen.exports.push(svg.documentElement.textContent);
  };
  for (const figure of all("figure")) {
    const plot = figure.querySelector(".plot");
    seen.charts[figure.querySelector("h3").textContent] = plot.data;
    Plotly.Fx.hover(plot, [{curveNumber: 0, pointNumber: 0}]);
    seen.hovers.push(plot.querySelector(".hoverlayer").textContent);
    await figure.querySelector("button").onclick();
  }
  seen.problems.push(...performance.getEntriesByType("resource").map((entry) => entry.name));
  seen.problems.push(...all("main :is(a, img, script, i)").map((node) => node.outerHTML));
  seen.problems.push(...texts("main :is(.card, svg text)").filter((text) => /could not be drawn|NaN|undefined/.test(text)));
  Object.assign(seen, {sections: texts("h2"), findings: texts(".finding h3"), labels: texts("svg text"), cells: texts("td")});
  seen.kernels = texts(".kernels td:first-child");
  all(".kernels th button").find((button) => button.textContent === "Time")?.click();
  seen.kernels_by_time = texts(".kernels td:first-child");
  document.documentElement.textContent = `SEEN${JSON.stringify(seen).replace(/[&<>]/g, (c) => `\\u00${c.charCodeAt(0).toString(16)}`)}`;
});
</script>)js";

/// A made-up benchmark with an interval of 2% either way.
json timed(double rate, const json& config = json::object(), const json& more = json::object()) {
  json result =
      R"({"format_version": 1, "status": "ok", "step_seconds": {"mean": 0.1}, "config": {"model": "net",
    "device": "cpu", "framework": "tally", "batch_size": 8, "ranks": 1, "threads": 1, "data": "synthetic"}})"_json;
  result["throughput"] = {{"value", rate}, {"unit", "images/s"}, {"low", rate * 0.98}, {"high", rate * 1.02}};
  result["config"].update(config);
  result.update(more, true);
  return result;
}

json kernel(const std::string& op, double seconds, double roofline) {
  return {{"op", op},           {"variant", op}, {"layer", op},  {"calls", 1},
          {"seconds", seconds}, {"flops", 1e6},  {"bytes", 1e5}, {"roofline", roofline}};
}

class Report : public testing::Test {
 protected:
  void add(const json& result) { folder.write("in/" + std::to_string(count++) + ".json", result.dump()); }
  test::Outcome report() const { return test::run("bench_train", {"report", folder / "in", "--out", page}); }

  json embedded() const {
    const std::string text = test::read_file(page), start = "type=\"application/json\">";
    const size_t from = text.find(start) + start.size();
    return json::parse(text.substr(from, text.find("</script>", from) - from));
  }

  test::ScratchFolder folder;
  std::filesystem::path page = folder / "report.html";
  int count = 0;
};

class ReportPage : public Report {
 protected:
  void SetUp() override {
    if (test::run("/usr/bin/env", {"chromium", "--version"}).status != 0)
      GTEST_SKIP() << "chromium is not on PATH";
  }

  json open(const std::string& fragment = "") const {
    const test::Outcome made = report();
    EXPECT_EQ(made.status, 0) << made.err;
    std::string text = test::read_file(page);
    text.insert(text.find("<title>"), kProbe);
    const test::Outcome browser = test::run(
        "/usr/bin/env", {"chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
                         "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
                         "--user-data-dir=" + (folder / "profile").string(), "--window-size=1400,900",
                         "--virtual-time-budget=60000", "--dump-dom",
                         "file://" + folder.write("probed.html", text).string() + fragment});
    const size_t from = browser.out.find(">SEEN{");
    if (from == std::string::npos) throw std::runtime_error("the page did not finish: " + browser.err);
    json seen = json::parse(browser.out.substr(from + 5, browser.out.rfind("</html>") - from - 5));
    EXPECT_EQ(seen["problems"], json::array());
    EXPECT_EQ(seen["exports"].size(), seen["charts"].size());
    return seen;
  }
};

TEST_F(Report, AWrongFileIsRefusedByNameAndCause) {
  const std::string whole = timed(1).dump();
  EXPECT_EQ(read_result(folder.write("mark.json", "\xEF\xBB\xBF" + whole))["throughput"]["value"], 1);
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "empty"},
           {whole.substr(0, 50), "cut short"},
           {"model,rate\n", "not JSON"},
           {"[1]", "no format_version"},
           {std::string(100000, '['), "nested"},
           {R"({"format_version": 2})", "newer"},
           {R"({"format_version": 1, "status": "ok", "config": 3})", "no model"},
           {R"({"format_version": 1, "verdict": "faster"})", "comparison"}}) {
    const std::filesystem::path file = folder.write("wrong.json", text);
    EXPECT_TRUE(fails_with([&] { read_result(file); }, {"wrong.json", cause}));
  }
}

TEST_F(Report, AFolderGivesItsResultsOnceAndReportsOneCutShort) {
  const auto copy = folder.write("in/a/result.json", timed(1).dump(1));
  const auto first = folder.write("in/a.json", timed(1).dump()),
             second = folder.write("in/b.json", timed(2).dump());
  folder.write("in/trace.json", R"({"traceEvents": [{"name": "step"}]})");
  folder.write("in/comparison.json", timed(3, json::object(), {{"verdict", "faster"}}).dump());
  folder.write("in/._a.json", "\5\26\7");
  EXPECT_THAT(find_results(folder / "in"), ElementsAre(copy, first, second));
  ASSERT_EQ(report().status, 0);
  EXPECT_EQ(embedded().size(), 2);

  folder.write("in/cut.json", timed(4).dump().substr(0, 50));
  const test::Outcome outcome = report();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("cut.json is cut short"));
  EXPECT_EQ(embedded().size(), 2);
}

TEST_F(Report, ReplacesOnlyAReport) {
  add(timed(1));
  EXPECT_EQ(report().status, 0);
  EXPECT_EQ(report().status, 0);
  folder.write("report.html", "<!doctype html>\nMy notes");
  EXPECT_EQ(report().status, 2);
  EXPECT_EQ(test::read_file(page), "<!doctype html>\nMy notes");
  EXPECT_EQ(test::run("bench_train", {"report"}).status, 2);
}

TEST_F(Report, TrimmingKeepsThePeakAndTheTotals) {
  json result = timed(1);
  for (int launch = 0; launch < 5000; ++launch)
    result["memory"]["timeline"]["weights"].push_back(launch == 1234 ? 9 : 1);
  for (int index = 0; index < 400; ++index)
    result["kernels"].push_back(kernel("add", 1 + index % 2, index % 2));
  add(result);
  ASSERT_EQ(report().status, 0);
  const json kept = embedded()[0];
  EXPECT_THAT(kept["memory"]["timeline"]["weights"].get<std::vector<int>>(),
              testing::AllOf(Contains(9), testing::SizeIs(testing::Le(300))));
  double seconds = 0, at_roofline = 0;
  for (const json& row : kept["kernels"]) {
    seconds += row["seconds"].get<double>();
    at_roofline += row["seconds"].get<double>() * row["roofline"].get<double>();
  }
  EXPECT_EQ(kept["kernels"].size(), 101);
  EXPECT_EQ(seconds, 600);
  EXPECT_NEAR(at_roofline, 400, 1e-9);
}

TEST_F(ReportPage, DrawsARealRun) {
  const test::Outcome run =
      test::run("bench_train",
                {"--model", "seq2seq", "--device", "cpu", "--steps", "3", "--batch-size", "4", "--json", "-",
                 "--set", "hidden=32,length=5,pairs=64,source_vocabulary=50,target_vocabulary=40,beam=2"});
  add(run.result());
  const json seen = open();
  EXPECT_THAT(Texts(seen["sections"]), ElementsAre("Findings", "The run", "Memory", "Where the time goes"));
  for (const char* title : {"Memory over a step", "Roofline", "Phases of a step", "Time by op type"}) {
    EXPECT_TRUE(seen["charts"].contains(title)) << title;
  }
  EXPECT_THAT(Texts(seen["exports"]), testing::Each(HasSubstr("synthetic data")));
}

TEST_F(ReportPage, NamesStayText) {
  const std::string name = "</script><!--<a href='x'>%{x}</a>&lt;";
  for (const int batch : {8, 16}) {
    add(timed(batch, {{"model", name}, {"batch_size", batch}},
              {{"kernels", {kernel(name, 3, 0.9), kernel("<i>b</i>\1", 2, 0.1), kernel("__proto__", 1, 0.5)}},
               {"throughput", {{"unit", name}}},
               {"warnings", {"<img src=x>"}}}));
  }
  add(timed(0, {{"model", name}},
            {{"status", "error"}, {"message", "<img src=y>"}, {"throughput", nullptr}}));
  const json seen = open();
  EXPECT_THAT(Texts(seen["labels"]), Contains(name));
  EXPECT_THAT(Texts(seen["hovers"]), Contains(HasSubstr(name)));
  EXPECT_THAT(Texts(seen["exports"]), testing::Each(HasSubstr(name)));
  EXPECT_THAT(Texts(seen["cells"]), Contains("<img src=y>"));
  EXPECT_THAT(Texts(seen["kernels"]), ElementsAre("<i>b</i>\1", "__proto__", name));
  EXPECT_THAT(Texts(seen["kernels_by_time"]), ElementsAre(name, "<i>b</i>\1", "__proto__"));
}

TEST_F(ReportPage, FindingsRespectIntervalsAndCompareLikeWithLike) {
  for (const auto& [batch, rate] : {std::pair{4, 60}, {8, 100}, {16, 103}, {32, 104}}) {
    add(timed(rate, {{"batch_size", batch}, {"memory_limit", 1000 + batch}}));
  }
  add(timed(50, {{"framework", "pytorch"}}));
  add(timed(500, {{"framework", "pytorch"}, {"threads", 2}, {"batch_size", 4}}));
  add(timed(97, {{"framework", "jax"}}));
  add(timed(102, {{"precision", "bf16"}}));
  add(timed(9, {{"model", "other"}}, {{"phases", {{"data", 0.06}, {"forward", 0.04}}}}));
  const json seen = open();
  EXPECT_THAT(Texts(seen["findings"]),
              testing::UnorderedElementsAre("A run is starved by its loader", "Tally is faster than PyTorch",
                                            "Tally and JAX cannot be told apart",
                                            "Throughput stops paying past batch 8"));
  const json& bars = seen["charts"]["Throughput by framework"];
  EXPECT_EQ(json({bars[0]["x"], bars[1]["x"], bars[2]["x"]}), json({{1}, {0.5}, {0.97}}));
  EXPECT_THAT(Texts(seen["labels"]), Not(Contains("images/s")));
}

TEST_F(ReportPage, DrawsScalingTrainingAndInference) {
  add(timed(100));
  add(timed(120, {{"ranks", 2}, {"batch_size", 4}, {"wire", "fp32"}}));
  add(timed(180, {{"ranks", 2}, {"wire", "fp32"}},
            R"({"communication": {"seconds": 0.05, "exposed_seconds": 0.02},
    "forecast": {"links": [{"name": "Ethernet", "points": [{"ranks": 64, "throughput": 640, "efficiency": 0.1}]}]}})"_json));
  for (const int side : {32, 64}) {
    const json size = {{"set", {{"image_size", std::to_string(side)}}}};
    add(timed(0, size,
              {{"throughput", nullptr},
               {"memory", {{"peak_bytes", 8 * side}}},
               {"inference_memory", {{"peak_bytes", side}}}}));
    json trained = timed(1, size, R"({"training": {"metric": "top1", "target": 0.9, "reached_target": true,
      "epochs": [{"seconds": 2, "valid": {"top1": 0.5}}, {"seconds": 3, "valid": {"top1": 0.95}}]}})"_json);
    trained["training"]["spread"] = {{"reached", 3}, {"median", side}, {"min", side - 1}, {"max", side + 2}};
    add(trained);
  }
  add(timed(1, json::object(),
            R"({"task": "infer", "inference": {"item": "images", "items_per_second": 700}})"_json));
  add(timed(5, {{"model", "other"}}));

  json seen = open("#model=net");
  json& charts = seen["charts"];
  EXPECT_THAT(Texts(seen["labels"]),
              IsSupersetOf({"weak, batch 8 a rank, 1 thread a rank",
                            "strong, batch 8 in all, 1 thread a rank", "Ethernet (predicted)"}));
  EXPECT_EQ(charts["Scaling efficiency"][0]["y"], json({1, 0.9}));
  EXPECT_EQ(charts["Scaling efficiency"][1]["y"], json({1, 0.6}));
  EXPECT_NEAR(charts["Exposed and hidden communication"][1]["x"][0], 30, 1e-9);
  EXPECT_EQ(charts["Forecast of throughput"][0]["line"]["dash"], "dash");
  EXPECT_EQ(charts["Peak memory against image_size"][1]["y"], json({32, 64}));
  EXPECT_EQ(charts["Validation top1 against training time"][0]["x"], json({2, 5}));
  EXPECT_EQ(charts["Time to top1 0.9"][0]["error_x"]["array"], json({2, 2}));
  EXPECT_THAT(Texts(seen["findings"]),
              IsSupersetOf({"image_size=32 reaches top1 0.9 soonest", "Communication holds up 2 ranks"}));
  EXPECT_THAT(Texts(seen["cells"]), Contains("700 images/s"));

  const json ratios = open()["charts"]["Memory of training over that of inference"][0];
  EXPECT_EQ(json({ratios["x"], ratios["y"]}), json({{1, 4}, {8, 8}}));
}

}  // namespace
}  // namespace tally
