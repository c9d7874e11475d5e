#include "cli/jobfile/job.h"

#include "absl/strings/str_replace.h"
#include "common/os/file.h"
#include "tests/support/testing.h"

namespace farshore {

namespace {

class JobFile : public testing::Test {
 protected:
  JobFile() {
    std::filesystem::copy(ExamplesFolder() / "scale", folder_.path());
  }

  static v1::Task FirstTask(const cli::Job& job) {
    v1::TaskList list;
    EXPECT_TRUE(list.ParseFromString(job.tasks));
    return list.tasks().at(0);
  }

  absl::StatusOr<cli::Job> Load(std::string_view text) const {
    EXPECT_OK(WriteFile(folder_.path() / "job.yaml", text));
    return cli::LoadJob(folder_.path() / "job.yaml");
  }

  const TemporaryDirectory folder_ = TemporaryDirectory::Create().value();
  const std::string example_ =
      ReadFile(ExamplesFolder() / "scale/job.yaml").value();
};

TEST_F(JobFile, MayBeJsonOrSavedOnWindows) {
  const std::string windows =
      "\xEF\xBB\xBF" + absl::StrReplaceAll(example_, {{"\n", "\r\n"}});
  const std::string json =
      "{\n\t\"programs\": {\"scale\": {\"cuda\": \"scale.cu\", \"glsl\": "
      "\"scale.comp\"}},\n"
      "\t\"buffers\": {\"x\": {\"file\": \"x.npy\"}, \"y\": {\"dtype\": "
      "\"uint32\", \"shape\": [4]}},\n"
      "\t\"steps\": [{\"run\": \"scale\", \"groups\": [4], \"args\": [\"x\", "
      "\"y\", {\"u32\": 3}]}],\n"
      "\t\"outputs\": {\"y\": \"y.npy\"}\n}";
  for (const std::string& text :
       {example_, windows, json, "---\n" + example_ + "...\n"}) {
    const v1::Task task = FirstTask(Load(text).value());
    EXPECT_EQ(task.programs(0).sources(0).entry(), "scale");
    EXPECT_EQ(task.buffers(0).data().content().data(),
              std::string("\1\0\0\0\2\0\0\0\3\0\0\0\4\0\0\0", 16));
    EXPECT_THAT(task.steps(0).run().groups(), ElementsAre(4));
    EXPECT_EQ(task.steps(0).run().args(2).raw(), std::string("\3\0\0\0", 4));
    EXPECT_EQ(task.outputs(0).name(), "y.npy");
  }
}

TEST_F(JobFile, TakesMergeKeysAnchorsAtTheTopAndOctal) {
  const v1::Task task = FirstTask(Load(R"(
x-bytes: &bytes {dtype: uint8, shape: [3]}
x-words: &words {<<: *bytes, dtype: uint32}
buffers:
  a: *words
  b: {shape: [0o10], <<: *words}
  c: {<<: [*bytes, *words]}
outputs: {a: a.npy})")
                                      .value());
  EXPECT_EQ(task.buffers(0).size(), 12);
  EXPECT_EQ(task.buffers(1).size(), 32);
  EXPECT_EQ(task.buffers(2).size(), 3);
  for (const auto& [buffer, message] :
       {std::pair("{<<: 3}", R"("<<" needs keys and values)"),
        {"{'<<': {dtype: bool}}", R"(unknown key "<<")"},
        {"{<<: {x-a: 1}}", R"(unknown key "x-a")"}}) {
    EXPECT_TRUE(Fails(Load(absl::StrCat("buffers: {a: ", buffer, "}")),
                      kInvalidArgument, message));
  }
}

TEST_F(JobFile, MergedKeysStandWhereTheMergeKeyIs) {
  const v1::Task task = FirstTask(Load(R"($schema: job.schema.json
x-a: &a {v: {like: u, shape: [2]}, w: {like: v}}
buffers: {u: {dtype: uint8, shape: [1]}, <<: *a, x: {like: w}, v: {like: u, shape: [3]}}
outputs: {x: x.npy})")
                                      .value());
  ASSERT_EQ(task.buffers_size(), 4);
  EXPECT_EQ(task.buffers(3).size(), 3);
}

TEST_F(JobFile, AnOutputThatCannotBeWrittenAsMeantIsRefused) {
  const auto with = [&](std::string_view output) {
    return Load(absl::StrReplaceAll(example_, {{"y.npy", output}}));
  };
  for (const auto& [output, why] :
       {std::pair<std::string, std::string>(
            "y.npy\u00A0", "has a no-break space after its ending"),
        {"“y.npy”", "has a curly quote after"},
        {"y.csv,", R"(has "," after)"},
        {"a/.npy", "no name before its ending"},
        {std::string(252, 'y') + ".npy", "255 between slashes"},
        {"{file: y.safetensors, key: __metadata__}", "no tensor may have"}}) {
    EXPECT_TRUE(Fails(with(output), kInvalidArgument, why)) << output;
  }
  for (const char* output : {".y.npy", "y.f32", "{file: .npy, format: npy}"}) {
    EXPECT_OK(with(output));
  }
}

TEST_F(JobFile, TakesJsonThatIsNotYamlAndSaysJson) {
  const std::string json =
      "{\"name\"\r\n\t:\t\"\\ud83d\\udc31 \\\\ud83d \\\" : \\/\\u00e9\",\n"
      R"("buffers":{"a":{"dtype":"bool","shape":[1]}},"outputs":{"a":"a.npy"}})";
  EXPECT_EQ(Load(json).value().request.name(), "🐱 \\ud83d \" : /é");
  EXPECT_TRUE(Fails(Load(absl::StrReplaceAll(json, {{"[1]", "[1"}})),
                    kInvalidArgument, "job.yaml:3: not valid JSON"));
}

TEST_F(JobFile, NamesATabOrANoBreakSpace) {
  for (const auto& [from, to, message] :
       {std::tuple("  x:", "\tx:", "with a tab"),
        {"  x:", "\u00A0\u00A0x:", "no-break space"},
        {"dtype: ", "dtype:\u00A0", "no-break space"}}) {
    EXPECT_TRUE(Fails(Load(absl::StrReplaceAll(example_, {{from, to}})),
                      kInvalidArgument, message));
  }
}

TEST_F(JobFile, AMistakeIsNamedWithItsFileAndLine) {
  ASSERT_OK(
      WriteFile(folder_.path() / "cut.npy",
                ReadFile(folder_.path() / "x.npy").value().substr(0, 130)));
  const struct {
    std::string_view from;
    std::string_view to;
    std::string_view message;
  } cases[] = {
      {"groups:", "grups:", "job.yaml:9: unknown key \"grups\""},
      {"outputs:", "output:", "job.yaml:12: unknown key \"output\""},
      {"glsl:", "gsls:", "job.yaml:3: unknown key \"gsls\""},
      {"cuda: scale.cu", "ptx: {file: scale.cu, defines: {N: 1}}",
       "job.yaml:3: ptx takes no \"defines\""},
      {"cuda: scale.cu, glsl: scale.comp", "wgsl: scale.comp, options: [-O]",
       "job.yaml:3: wgsl takes no \"options\""},
      {"shape:", "shap:", "job.yaml:6: unknown key \"shap\""},
      {"u32:", "u31:", "job.yaml:11: unknown key \"u31\""},
      {"threads:", "groups:", "job.yaml:10: the key \"groups\" comes twice"},
      {"run: scale", "run: scales",
       "job.yaml:8: there is no program \"scales\""},
      {"[x, y,", "[x, z,", "job.yaml:11: there is no buffer \"z\""},
      {"u32: 3", "u32: -3", "job.yaml:11: \"u32\" needs a whole number"},
      {"u32: 3", "u32: 3.5", "job.yaml:11: \"u32\" needs a whole number"},
      {"u32: 3", "f32: many", R"("f32" needs a number, not "many")"},
      {"u32: 3", "f32: 1e39", "needs a number of at most 3.4"},
      {"shape: [4]", "shape: [x.shape[0], 3]", "x.shape[0] in quotes"},
      {"groups: [4]\n    threads: [1]", "total_threads: 4",
       "for a shader, give the size that it declares"},
      {"threads:", "total_threads:", R"(and "groups" exclude each other)"},
      {"uint32", "uint33", "job.yaml:6: unknown dtype \"uint33\""},
      {"shape: [4]", "shape: [4294967296, 4294967296]",
       "job.yaml:6: buffer \"y\" has too large a shape"},
      {"groups: [4]", "groups: [1, 1, 1, 1]",
       "job.yaml:9: \"groups\" needs one to three"},
      {"x.npy}", "x.npy, dtype: float32}",
       "job.yaml:5: buffer \"x\" is float32 [4], and its file has uint32 [4]"},
      {"x.npy", "cut.npy", "job.yaml:5: cut.npy: the file is cut off"},
      {"scale.cu", "absent.cu", "job.yaml:3: "},
      {"y.npy", "../y.npy",
       "job.yaml:13: the output \"../y.npy\" is not a file under"},
      {"y.npy", R"("..\0")",
       R"(job.yaml:13: the file name "..\000" has a null)"},
      {"x.npy", R"("x.npy\0.bin")", "job.yaml:5: the file name"},
      {"y.npy", "y.png", "job.yaml:13: a PNG takes uint8"},
      {"groups: [4]", "groups: [4", "job.yaml:1"},
      {"  - run", "\t- run", R"(at "\t- run: scale")"},
      {"programs:", "version: 2\nprograms:",
       "job.yaml:2: the job file has version 2"}};
  for (const auto& c : cases) {
    EXPECT_THAT(
        std::string(Load(absl::StrReplaceAll(example_, {{c.from, c.to}}))
                        .status()
                        .message()),
        HasSubstr(c.message));
  }
  EXPECT_TRUE(Fails(Load(""), kInvalidArgument, "is empty"));
  EXPECT_TRUE(
      Fails(Load(std::string(100'000, '[')), kInvalidArgument, "job.yaml:1"));
  EXPECT_TRUE(Fails(Load(std::string(kMaxJobFileBytes + 1, '#')),
                    kInvalidArgument, "larger than 4 MiB"));
}

TEST_F(JobFile, ASweepsMistakesAreNamedWithTheirFileAndLine) {
  const std::string sweep = R"(programs: {scale: {glsl: scale.comp}}
stages:
  second:
    buffers: {y: {from: first, output: x1.npy}}
    outputs: {y: last.npy}
  first:
    for_each:
      n: {range: [1, 4]}
      f: {glob: "*.npy"}
    buffers: {x: {file: "${f}"}}
    steps:
      - {run: scale, args: [x, x, {u32: "${n}"}]}
      - {compare: x, with: {file: x.npy}}
    outputs: {x: "${f.stem}${n}.npy"})";
  ASSERT_OK(Load(sweep));
  const struct {
    std::string_view from;
    std::string_view to;
    std::string_view message;
  } cases[] = {
      {"range:", "rang:", "job.yaml:8: unknown key \"rang\""},
      {"u32: \"${n}", "u32: \"${m}",
       "job.yaml:12: unknown variable \"m\"; there are [f, f.folder, f.name, "
       "f.relative, f.stem, f.suffix, n]"},
      {"u32: \"${n}\"", "u32: ${n}", "put a value with ${...} in quotes"},
      {"u32: \"${n}", "u32: \"${n", "job.yaml:12: a \"${\" has no"},
      {"file: \"${f}", "file: \"${n}${f}", "job.yaml:10: "},
      {"*.npy", "*.npz", "job.yaml:9: no file matches \"*.npz\""},
      {"*.npy", "**.npy", "job.yaml:9: \"**\" stands alone"},
      {"[1, 4]", "[4, 1]", "job.yaml:8: \"n\" has no values"},
      {"[1, 4]", "[1, 4, 0]", "job.yaml:8: a range is"},
      {"[1, 4]", "[-9223372036854775808, 9223372036854775807]",
       "job.yaml:8: with \"n\", the job has more than 1000000 tasks"},
      {"[1, 4]", "1000000", "job.yaml:3: the job has more than 1000000 tasks"},
      {"{file: x.npy}", "{from: second, output: last.npy}",
       "job.yaml:13: the stages form a cycle"},
      {"from: first", "from: third", "job.yaml:4: there is no stage \"third\""},
      {"x1.npy", "x9.npy", "job.yaml:4: stage \"first\" has no output"},
      {"{file: x.npy}", "{file: scale.cu}",
       "job.yaml:13: buffer \"x\" is uint32 [4], and its file has"},
      {"${f.stem}${n}", "${f.stem}",
       "job.yaml:14: two outputs go to \"x.npy\""},
      {"last.npy", "./x2.npy", "job.yaml:5: two outputs go to \"x2.npy\""},
      {"last.npy", "x2.npy/last",
       "job.yaml:5: \"x2.npy\" is both an output and"},
      {"${f.stem}${n}", "${n}/../../y",
       "job.yaml:14: the output \"1/../../y.npy\" is not a file under"},
      {"comp}}", "comp}, unused: {glsl: absent.comp}}", "job.yaml:1: "},
      {"stages:", "steps: []\nstages:", "job.yaml:2: in a job with stages"}};
  for (const auto& c : cases) {
    EXPECT_THAT(std::string(Load(absl::StrReplaceAll(sweep, {{c.from, c.to}}))
                                .status()
                                .message()),
                HasSubstr(c.message));
  }
}

TEST_F(JobFile, EachCombinationIsATaskAndOnlyASweepHasVariables) {
  v1::TaskList list;
  ASSERT_TRUE(list.ParseFromString(
      Load(
          R"(for_each: {n: {range: [5, 0, -3]}, c: [{a: 1, b: x}, {a: 2, b: y}]}
buffers: {y: {dtype: bool, shape: ["${n}", "${c.a}"]}}
outputs: {y: "$${n}/${n}${c.b}"})")
          .value()
          .tasks));
  std::vector<std::string> tasks;
  for (const v1::Task& task : list.tasks()) {
    tasks.push_back(absl::StrCat(task.name(), " ", task.buffers(0).size(), " ",
                                 task.outputs(0).name()));
  }
  EXPECT_THAT(
      tasks, ElementsAre("n=5 c=a:1,b:x 5 ${n}/5x", "n=5 c=a:2,b:y 10 ${n}/5y",
                         "n=2 c=a:1,b:x 2 ${n}/2x", "n=2 c=a:2,b:y 4 ${n}/2y"));
  EXPECT_EQ(
      FirstTask(
          Load(absl::StrReplaceAll(example_, {{"y.npy", "${n}.npy"}})).value())
          .outputs(0)
          .name(),
      "${n}.npy");
}

TEST_F(JobFile, AStrayCommaIsAnErrorAndNoEndlessRowOfDocuments) {
  for (const char* text :
       {",", "{steps: []},", "a: 1\n---\n,", "&a ,", "!t ,"}) {
    EXPECT_TRUE(Fails(Load(text), kInvalidArgument, "not valid YAML")) << text;
  }
}

std::string Nested(size_t depth, std::string_view inside) {
  return absl::StrCat(std::string(depth, '['), inside, std::string(depth, ']'));
}

std::string Repeated(size_t count, std::string_view text) {
  std::string all;
  for (size_t i = 0; i < count; ++i) all += text;
  return all;
}

// What a file within the limits gets, if its first key is `a`.
constexpr std::string_view kWithinLimits = "unknown key \"a\"";

TEST_F(JobFile, NestingHasALimitThatCountsAliases) {
  constexpr std::string_view kTooDeep =
      "job.yaml:2: lists and mappings are nested more than 32 deep";
  const std::string anchor =
      absl::StrCat("a: &a [", Nested(9, "x"), ", y]\nb: ");
  const struct {
    std::string text;
    std::string_view message;
  } cases[] = {{anchor + Nested(kMaxJobDepth - 1, "x"), kWithinLimits},
               {anchor + Nested(kMaxJobDepth, "x"), kTooDeep},
               {anchor + Nested(kMaxJobDepth - 11, "*a"), kWithinLimits},
               {anchor + Nested(kMaxJobDepth - 10, "*a"), kTooDeep},
               {"a:\n" + Repeated(100'000, "- "), kTooDeep},
               {anchor + Repeated(10'000, "{k: "), kTooDeep},
               {"steps: &s\n  - {args: *s}",
                "job.yaml:2: an alias is inside the value"}};
  for (const auto& c : cases) {
    EXPECT_TRUE(Fails(Load(c.text), kInvalidArgument, c.message))
        << c.text.substr(0, 200);
  }
}

TEST_F(JobFile, AliasesMayNotMakeItHuge) {
  std::string laughs = "a: &0 ha\n";
  for (int level = 1; level <= 30; ++level) {
    absl::StrAppend(&laughs, level, ": &", level, " [",
                    Repeated(10, absl::StrCat("*", level - 1, ",")), "]\n");
  }
  EXPECT_TRUE(Fails(Load(laughs), kInvalidArgument,
                    "job.yaml:8: with its aliases written out, the file has "
                    "more than 8388608 values"));

  const auto mebibytes = [&](size_t count) {
    return Load(absl::StrCat("a: [&m ", std::string(kMiB, 'x'),
                             Repeated(count - 1, ", *m"), "]"));
  };
  EXPECT_TRUE(Fails(mebibytes(63), kInvalidArgument, kWithinLimits));
  EXPECT_TRUE(
      Fails(mebibytes(64), kInvalidArgument, "more than 64 MiB of text"));
}

TEST_F(JobFile, ATensorStepIsCheckedBeforeAnythingRuns) {
  const auto with = [&](std::string_view step) {
    return Load(absl::StrCat(
        "buffers: {a: {dtype: float32, shape: [2, 3]}, n: {dtype: "
        "int32, shape: [1]}, u: {dtype: uint32, shape: [1]}}\nsteps:\n  - ",
        step));
  };
  EXPECT_OK(with("{op: Unpack, inputs: a, outputs: [b, c]}"));
  EXPECT_OK(with(
      "{op: Pad, inputs: a, outputs: b, attrs: {paddings: [[1, 1], [0, 0]]}}"));
  for (const auto& [step, why] :
       {std::pair("{op: MatMul, inputs: [a, a], outputs: b}", "MatMul(float32"),
        {"{op: Sum, inputs: a, outputs: a}", "buffer \"a\" is float32 [2, 3]"},
        {"{op: Where, inputs: a, outputs: b}", "Where(float32 [2, 3]): its"},
        {"{op: Neg, inputs: a}", "Neg has 1 outputs"},
        {"{op: Unpack, inputs: a, outputs: [b, b]}", "two outputs have one"},
        {"{reduce: min, elements: u, into: n}", "the result is uint32"},
        {"{reduce: min, elements: n, into: u}", "the result is int32"},
        {"{reduce: mean, elements: n, into: n}", "the operator is sum, min"},
        {"{reduce: min, elements: n, into: n, component: q}", "component is"},
        {"{reduce: histogram, elements: n, into: n, bins: 1, range: [3, 1]}",
         "a histogram has"},
        {"{reduce: sum, texture: a, into: n, partial: true, block: 1, "
         "threads: [2, 1]}",
         "the result is 4 numbers"},
        {"{reduce: sum, texture: a, into: n}", "the result is float32"},
        {"{reduce: sum, texture: a, into: a}", "the result is 1 numbers"},
        {"{reduce: sum, texture: a, normalized: true, into: a}",
         "float32 [2, 3] is no normalized texture"}}) {
    EXPECT_TRUE(
        Fails(with(step), kInvalidArgument, absl::StrCat("job.yaml:3: ", why)));
  }
}

TEST_F(JobFile, AnAliasRepeatsAStep) {
  const cli::Job job =
      Load(absl::StrReplaceAll(
               example_,
               {{"- run", "- &step\n    run"},
                {"outputs:", Repeated(999, "  - *step\n") + "outputs:"}}))
          .value();
  ASSERT_EQ(FirstTask(job).steps_size(), 1000);
  EXPECT_EQ(FirstTask(job).steps(999).run().args_size(), 3);
}

}  // namespace

}  // namespace farshore
