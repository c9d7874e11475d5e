// A job file's globs, ranges, arithmetic and inline values.

#include "absl/strings/str_join.h"
#include "cli/jobfile/job.h"
#include "cli/jobfile/values/arithmetic.h"
#include "common/os/file.h"
#include "tests/support/testing.h"

namespace farshore {

namespace {

class JobValues : public testing::Test {
 protected:
  absl::StatusOr<cli::Job> Parse(const std::string& text,
                                 bool dry_run = false) const {
    return cli::ParseJob(text, folder_.path() / "job.yaml",
                         {.files = cli::JobFiles::Real(folder_.path() / "out"),
                          .dry_run = dry_run});
  }

  v1::Task OnlyTask(const std::string& text) const {
    v1::TaskList list;
    EXPECT_TRUE(list.ParseFromString(Parse(text).value().tasks));
    return list.tasks().at(0);
  }

  // What `text` comes to for each value of the variable v, or else the error.
  std::string Each(const std::string& variable,
                   const std::string& text = "${v}") const {
    const absl::StatusOr<cli::Job> job = Parse(absl::StrCat(
        "for_each: {v: ", variable, "}\ndevice: {name: '", text,
        "'}\nsteps: [{op: Fill, attrs: {shape: [1], value: 1}, outputs: y}]"));
    if (!job.ok()) return std::string(job.status().message());
    v1::TaskList list;
    EXPECT_TRUE(list.ParseFromString(job->tasks));
    return absl::StrJoin(list.tasks(), " ",
                         [](std::string* out, const v1::Task& task) {
                           *out += task.device().name();
                         });
  }

  const TemporaryDirectory folder_ = TemporaryDirectory::Create().value();
};

TEST_F(JobValues, GlobsFindEachFileOnce) {
  for (const char* name :
       {"a.png", "in/b.png", "in/C.PNG", "in/x/é.jpg", "in/x/y/d.png",
        "in/.git/e.png", "in/.f.png", "out/a.png", "{g}.png"}) {
    ASSERT_OK(WriteFile(folder_.path() / name, ""));
  }
  std::filesystem::create_directory_symlink("..", folder_.path() / "in/x/up");
  for (const auto& [glob, found] :
       {std::pair("'**/*.png'", "a.png in/b.png in/x/y/d.png {g}.png"),
        {"'in/**/*.{jpg,p{n,m}g}'", "b.png x/y/d.png x/é.jpg"},
        {"in/*.png, ignore_case: true", "C.PNG b.png"},
        {"in/x/**", "up/C.PNG up/b.png y/d.png é.jpg"},
        {"'in/x/?.jpg'", "é.jpg"},
        {"'{in,out}/[ab].png'", "in/b.png out/a.png"},
        {"'{g}.png'", "{g}.png"},
        {"[in/x/y/*, in/*.gif, ./in/*/y/*, a.png]", "d.png a.png"}}) {
    EXPECT_EQ(Each(absl::StrCat("{glob: ", glob, "}"), "${v.relative}"), found);
  }
  EXPECT_EQ(Each("{glob: [in/*/*.jpg, a.png]}",
                 "${v}|${v.folder}|${v.name}|${v.stem}|${v.suffix}"),
            "in/x/é.jpg|x|é.jpg|é|.jpg a.png|.|a.png|a|.png");
  EXPECT_THAT(Each("{glob: [a.png, ni/*.png]}"),
              HasSubstr("there is no folder"));
  EXPECT_THAT(
      Each("{glob: '{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b}'}"),
      HasSubstr("more than 1024 alternatives"));
}

TEST_F(JobValues, RangesCountInDecimal) {
  EXPECT_EQ(Each("{range: [0, 0.4, 0.1]}"), "0.0 0.1 0.2 0.3");
  EXPECT_EQ(Each("{range: [1, 1.3, 0.1]}"), "1.0 1.1 1.2");
  EXPECT_EQ(Each("{range: [0.5, -0.5, -0.25]}"), "0.5 0.25 0.0 -0.25");
  EXPECT_EQ(Each("{range: [1e-5, 3e-5, 1e-5]}"), "0.00001 0.00002");
  EXPECT_EQ(Each("{range: 2.5}"), "0.0 1.0 2.0");
  EXPECT_EQ(Each("{range: [-1, 2]}", "${v * 10 - 1}"), "-11 -1 9");
  EXPECT_THAT(Each("{range: [0, .inf]}"), HasSubstr("at most 18 digits"));
  EXPECT_THAT(Each("{range: [0, 1e17, 1e-17]}"),
              HasSubstr("more than 1000000 tasks"));
}

TEST_F(JobValues, ACsvNeedsAHeaderOfDistinctNames) {
  for (const auto& [text, why] :
       {std::pair("1,2\n3,4", "line 1 has numbers in place of"),
        {"a,a\n3,4", R"(names two columns "a")"},
        {"a,,b\n3,4,5", "column 2 has no name"},
        {"a,b\n3,4\na,b", "line 3 repeats"},
        {"a,b\n", "has no values"}}) {
    ASSERT_OK(WriteFile(folder_.path() / "v.csv", text));
    EXPECT_THAT(Each("{csv: v.csv}", "${v.a}"), HasSubstr(why));
  }
}

TEST_F(JobValues, ASweepTakesACsvFromPandasOrSavetxt) {
  for (const char* text : {",a\n0,3\n,\n1,4\n", "# a,b\n3,0\n4,0\n"}) {
    ASSERT_OK(WriteFile(folder_.path() / "v.csv", text));
    EXPECT_EQ(Each("{csv: v.csv}", "${v.a}"), "3 4");
  }
}

TEST_F(JobValues, WholeNumbersAreRoundedOnlyOnRequest) {
  const auto with = [&](std::string_view cell, std::string_view dtype) {
    EXPECT_OK(WriteFile(folder_.path() / "v.csv", cell));
    return Parse(absl::StrCat("buffers: {x: {file: v.csv", dtype,
                              "}}\noutputs: {x: x.npy}"));
  };
  for (const char* cell :
       {"9007199254740993", "-9007199254740993", "123456789012345678901234"}) {
    EXPECT_TRUE(Fails(with(cell, ""), kInvalidArgument, "give a dtype"));
    EXPECT_OK(with(cell, ", dtype: float64"));
  }
  EXPECT_OK(with("9007199254740994,1e300", ""));
  EXPECT_EQ(
      OnlyTask("buffers: {x: {dtype: uint64, values: [0xFFFFFFFFFFFFFFFF]}}\n"
               "outputs: {x: x.npy}")
          .buffers(0)
          .data()
          .content()
          .data(),
      std::string(8, '\xFF'));
}

TEST(Arithmetic, IsExactOrAnError) {
  const auto lookup = [](std::string_view name) -> absl::StatusOr<std::string> {
    if (name == "n" || name == "row.a b") return "10";
    if (name == "day") return "2026-01-05";
    return absl::InvalidArgumentError("unknown");
  };
  for (const auto& [text, value] :
       {std::pair<std::string_view, int64_t>("1 + 2 * 3 - 4", 3),
        {"(n + 2) * -3", -36},
        {"n / 4 * 2", 5},
        {"ceil(n / 4) + floor(n / 4)", 5},
        {"ceil(n / -4)", -2},
        {"-n // 4", -3},
        {"-n % 4", 2},
        {"8 - 2 - 1", 5},
        {"0 / 7", 0},
        {"min(n, 3) * max(1 / 2, 2)", 6},
        {"${row.a b} * ${n + 1}", 110},
        {"9223372036854775807 / 7 * 7", INT64_MAX}}) {
    EXPECT_EQ(cli::EvaluateWhole(text, lookup).value_or(-99), value) << text;
  }
  for (const auto& [text, why] :
       {std::pair<std::string, std::string_view>("n / 4", "it comes to 5/2"),
        {"n % 0", "divides by 0"},
        {"9223372036854775807 + 1", "overflows"},
        {"9223372036854775808", "overflows"},
        {"${day}", "which is not a whole number"},
        {"1.5 * n", "expected a whole number"},
        {"n n", "expected the end"},
        {"(n", R"x(expected ")")x"},
        {"sqrt(n)", "unknown function"},
        {std::string(100'000, '('), "nested too deeply"}}) {
    EXPECT_TRUE(Fails(cli::EvaluateWhole(text, lookup), kInvalidArgument, why))
        << why;
  }
}

TEST_F(JobValues, BuffersAndLaunchesTakeTheirSizesFromOtherBuffers) {
  ASSERT_OK(WriteFile(folder_.path() / "k.comp", ""));
  const v1::Task task = OnlyTask(R"(
programs: {k: {glsl: k.comp, defines: {ROW: "${a.width * a.channels}"}}}
buffers:
  a: {dtype: uint16, shape: [20, 33, 3]}
  b: {like: a, dtype: float32}
  c: {like: a, shape: [2, a.shape, "a.shape[-1] + 1"]}
  d: {dtype: int8, values: [[1, -2], [0x10, a.height]]}
steps:
  - {run: k, total_threads: [a.width, a.height], threads: [16, 4], args: [a.bytes, 1 / 4]}
  - {run: k, groups: ceil(a.size / 256), args: [{u32: d.shape}]}
outputs: {d: "${d.dtype}.bin"})");
  EXPECT_EQ(task.programs(0).sources(0).defines().at("ROW"), "99");
  EXPECT_EQ(task.buffers(1).size(), 1980 * 4);
  EXPECT_EQ(task.buffers(2).size(), 2 * 1980 * 4 * 2);
  EXPECT_EQ(task.buffers(3).data().content().data(), "\x01\xFE\x10\x14");
  EXPECT_THAT(task.steps(0).run().groups(), ElementsAre(3, 5));
  EXPECT_EQ(task.steps(0).run().args(0).integer(), 3960);
  EXPECT_EQ(task.steps(0).run().args(1).number(), 0.25);
  EXPECT_THAT(task.steps(1).run().groups(), ElementsAre(8));
  EXPECT_EQ(task.steps(1).run().args(0).raw(),
            std::string("\2\0\0\0\2\0\0\0", 8));
  EXPECT_EQ(task.outputs(0).name(), "int8.bin");
}

TEST_F(JobValues, AVariableWithAPointIsAFloatUnlessASizeIsNeeded) {
  ASSERT_OK(WriteFile(folder_.path() / "k.comp", ""));
  const v1::Task task = OnlyTask(R"(for_each: {n: [2.0]}
programs: {k: {glsl: k.comp}}
steps:
  - {op: Fill, attrs: {shape: ["${n}"], value: "${n}"}, outputs: y}
  - {run: k, groups: n, args: [n]})");
  EXPECT_EQ(task.buffers(0).size(), 8);
  EXPECT_EQ(task.steps(0).op().op().attrs().at("value").f(), 2);
  EXPECT_THAT(task.steps(1).run().groups(), ElementsAre(2));
  EXPECT_EQ(task.steps(1).run().args(0).number(), 2);
}

TEST_F(JobValues, ADryRunHasEveryMistakeOnceAndNoneThatFollowsFromAnother) {
  ASSERT_OK(WriteFile(folder_.path() / "k.comp", ""));
  const std::string text = R"(for_each: {n: [4, 6, 2026-01-05]}
priority: high
programs: {k: {glsl: k.comp}}
buffers:
  a: {dtype: float33, shape: [4]}
  b: {like: a}
  c: {dtype: int8, shape: [n / 4]}
  d: {dtype: int8, values: [[1, 2], [3]]}
  e: {dtype: int8, values: [300]}
steps:
  - {op: Neg, inputs: b, outputs: f}
  - {run: k, grups: 1, total_threads: 9, args: [f, z, f.size]}
outputs: {f: "${n}.npy", e: "${n}.gif"})";
  const cli::Job job = Parse(text, /*dry_run=*/true).value();
  EXPECT_EQ(job.plan.tasks_size(), 3);
  EXPECT_THAT(
      job.plan.mistakes(),
      ElementsAre(
          HasSubstr(R"(:2: "priority" needs a whole number)"),
          testing::EndsWith("complex128 (in task n=4 and 2 more)"),
          testing::EndsWith(
              "3/2; round it with ceil(...) or floor(...) (in task n=6)"),
          HasSubstr(R"("n" is "2026-01-05", which is not a whole)"),
          HasSubstr(":8: the lists of \"values\" differ"),
          HasSubstr(":9: int8 cannot hold 300"),
          HasSubstr(R"(:12: unknown key "grups")"),
          HasSubstr(R"(:12: "total_threads" goes with "threads")"),
          HasSubstr(R"(:12: there is no buffer "z")"), HasSubstr("4.gif: GIF"),
          HasSubstr("6.gif: GIF"), HasSubstr("05.gif: GIF")));
  EXPECT_TRUE(Fails(Parse(text), kInvalidArgument, "there is no buffer"));
}

TEST_F(JobValues, AMistakeInEveryTaskIsNotBlamedOnTheirFiles) {
  for (const char* name : {"a.bin", "bb.bin"}) {
    ASSERT_OK(WriteFile(folder_.path() / name, name));
  }
  const auto with = [&](std::string_view file, std::string_view dtypes) {
    return Parse(absl::StrCat(
        "for_each: {f: [a, bb, c], t: ", dtypes, "}\nbuffers: {x: {file: '",
        file, "'}, y: {like: x, dtype: '${t}'}}\noutputs: {y: '${f}${t}'}"));
  };
  EXPECT_OK(with("${f}.bin", "[int8]"));
  EXPECT_TRUE(
      Fails(with("${f}.bin", "[int8, int9]"), kInvalidArgument, "int9"));
  EXPECT_TRUE(Fails(with("${f}.bin", "[int9]"), kInvalidArgument, "int9"));
  EXPECT_TRUE(Fails(with("${f}.raw", "[int8]"), kInvalidArgument, "bb.raw"));
  EXPECT_TRUE(Fails(with("c.bin", "[int8]"), kInvalidArgument, "c.bin"));
}

}  // namespace

}  // namespace farshore
