// `farshore run` with many tasks, and `farshore jobs`.

#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "cli/jobfile/formats/npy.h"
#include "client/cpp/bytes.h"
#include "farshore/internal/v1/reports.pb.h"
#include "tests/cluster/cluster.h"

namespace farshore {

namespace {

class JobCommands : public Cluster {
 protected:
  void Write(const std::string& name, std::string_view text) const {
    EXPECT_OK(WriteFile(folder_ / name, text));
  }

  void Change(const std::string& name, const std::string& from,
              const std::string& to) const {
    Write(name,
          absl::StrReplaceAll(ReadFile(folder_ / name).value(), {{from, to}}));
  }

  Finished Run(std::vector<std::string> flags = {}) const {
    flags.insert(flags.begin(), {"run", folder_ / "job.yaml", "--out", out_});
    return Command(flags);
  }

  // Of a run in which every task succeeds.
  uint32_t TasksThatRun(std::vector<std::string> flags = {}) const {
    flags.emplace_back("--json");
    const Finished run = Run(flags);
    EXPECT_EQ(run.code, 0) << run.err;
    const auto report = JsonOf<internal::v1::RunReport>(run);
    EXPECT_EQ(report.succeeded(), report.tasks());
    return report.tasks() - report.cached();
  }

  std::string Elements(const std::string& name) const {
    return cli::DecodeNpy(ReadFile(out_ / name).value()).value().data;
  }

  static std::string Words(const std::vector<uint32_t>& words) {
    return std::string(client::Bytes(words).view());
  }

  const std::filesystem::path folder_ = data_.path() / "a [job]";
  const std::filesystem::path out_ = data_.path() / "out";
};

TEST_F(JobCommands, ARunRepeatsOnlyTheTasksThatAChangeAffects) {
  AddWorker();
  for (const std::string name : {"a", "b"}) {
    Write(name + ".comp",
          "#version 450\n#extension GL_GOOGLE_include_directive : "
          "require\n#include \"" +
              name +
              ".h\"\nlayout(binding = 0) buffer X { uint x; };\n"
              "layout(push_constant) uniform P { uint n; };\nvoid main() { x = "
              "x * n + PLUS + MORE; }\n");
    Write(name + ".h", "#define PLUS 1\n");
    Write("in/" + name + ".bin", Words(std::vector<uint32_t>(100, name[0])));
  }
  Write(
      "job.yaml",
      R"(for_each: {k: [{name: a, more: 0}, {name: b, more: 0}], f: {glob: in/*.bin}, n: {range: 5}}
programs: {p: {glsl: "${k.name}.comp", headers: ["${k.name}.h"], defines: {MORE: "${k.more}"}}}
buffers: {x: {file: "${f}", dtype: uint32}}
steps: [{run: p, args: [x, {u32: "${n}"}]}]
outputs: {x: "${k.name}/${f.stem}${n}.npy"})");
  EXPECT_EQ(TasksThatRun(), 20);
  EXPECT_EQ(TasksThatRun(), 0);
  Change("job.yaml", "range: 5", "range: 15");
  EXPECT_EQ(TasksThatRun(), 40);
  Change("a.comp", "x * n", "n * x");
  EXPECT_EQ(TasksThatRun(), 30);
  Change("b.h", "1", "2");
  EXPECT_EQ(TasksThatRun(), 30);
  Change("in/a.bin", "a", "c");
  EXPECT_EQ(TasksThatRun(), 30);
  Change("job.yaml", "a, more: 0", "a, more: 10");
  EXPECT_EQ(TasksThatRun(), 30);
  Change("job.yaml", "${f.stem}${n}", "${n}${f.stem}");
  EXPECT_EQ(TasksThatRun(), 0);
  EXPECT_EQ(Elements("a/3a.npy").substr(0, 8), Words({('c' * 3) + 11, 'c'}));
  EXPECT_EQ(Elements("b/14b.npy").substr(0, 4), Words({('b' * 14) + 2}));
  EXPECT_EQ(TasksThatRun({"--no-cache"}), 60);
  Change("job.yaml", "steps:", "timeout: 1m\nsteps:");
  EXPECT_EQ(TasksThatRun(), 60);
}

TEST_F(JobCommands, ARefusalComesBeforeTheSubmitAndAlsoAsJson) {
  AddWorker();
  const auto refusal = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"run", "--json"});
    return JsonOf<internal::v1::RunReport>(Command(arguments)).error();
  };
  Write("job.yaml", "oops: 1");
  const std::filesystem::path file = folder_ / "job.yaml";
  const std::string sweep = ExamplesFolder() / "sweep/job.yaml";
  EXPECT_THAT(refusal({file}), HasSubstr("job.yaml:1: unknown key"));
  EXPECT_THAT(refusal({sweep, "--out", file}), HasSubstr("cannot create"));
  EXPECT_THAT(refusal({sweep, "--out", out_, "--csv", file / "r.csv"}),
              HasSubstr("cannot create"));
  EXPECT_THAT(Command({"jobs"}).out, HasSubstr("no jobs"));
}

TEST_F(JobCommands, ADetachedJobWaitsForAWorkerAndIsFetchedLater) {
  const std::string id(absl::StripAsciiWhitespace(
      Command({"run", ExamplesFolder() / "sweep/job.yaml", "--detach"}).out));
  EXPECT_TRUE(Eventually([&] {
    return absl::StrContains(Command({"jobs"}).out, "a worker with a device");
  }));
  EXPECT_THAT(Command({"jobs", "fetch", id, "--out", out_}).err,
              HasSubstr("has not succeeded: running"));
  AddWorker();
  EXPECT_EQ(Command({"jobs", "watch", id}).code, 0);
  StartScheduler(std::string(address()));
  EXPECT_THAT(Command({"jobs", "fetch", id, "--out", out_}).out,
              HasSubstr("wrote 101 files"));
  EXPECT_EQ(Elements("total.npy"), Words({5050, 10100, 15150, 20200}));
  EXPECT_EQ(Command({"jobs", "failures", id}).out, "no failures\n");
  EXPECT_EQ(Command({"jobs", "report", id}).out, "no task compared or timed\n");
  EXPECT_TRUE(
      JsonOf<v1::Job>(Command({"jobs", "release", id, "--json"})).released());
  EXPECT_THAT(Command({"jobs", "cancel", id}).err, HasSubstr("already ended"));
  EXPECT_THAT(Command({"jobs", "cancel", "absent"}).err, HasSubstr("no job"));
}

TEST_F(JobCommands, AnEvaluationIsRankedAndItsNamesStayText) {
  AddWorker();
  const std::string head =
      "#version 450\nlayout(binding = 0) buffer X { uint x; };\n";
  Write("slow.comp",
        head +
            "void main() { for (int i = 0; i < 60000; ++i) atomicMax(x, 1); }");
  Write("fast.comp", head + "void main() { x = 1; }");
  Write("wrong.comp", head + "void main() { x = 2; }");
  Write("broken.comp", head + "void main() { oops; }");
  Write("one.bin", Words({1}));
  Write("job.yaml", R"(stages:
  "=1+1":
    for_each: {c: [slow, broken, wrong, fast]}
    programs: {p: {glsl: "${c}.comp"}}
    buffers: {x: {dtype: uint32, shape: [1]}}
    steps:
      - {run: p, args: [x]}
      - {compare: x, with: {file: one.bin}}
      - {time: p, groups: 64, args: [x], repeats: 3})");
  for (int round = 0; round < 2; ++round) {
    const Finished run = Run({"--csv", out_ / "r.csv"});
    EXPECT_EQ(run.code, 1);
    EXPECT_THAT(
        run.out,
        testing::ContainsRegex(
            "1 +=1.1 c=fast +succeeded.*2 +=1.1 c=slow.*c=broken +compile "
            "failed +"
            "broken.comp:3: error.*c=wrong +wrong +1 +.*job.yaml:8: 1 of 1.*"
            "4 tasks: 2 succeeded .0 cached., 2 failed"));
  }
  EXPECT_THAT(ReadFile(out_ / "r.csv").value(),
              HasSubstr("\r\n1,\"'=1+1 c=fast\",succeeded,"));
  const std::string id = Connect().jobs().List().value().at(0).job_id();
  EXPECT_THAT(
      Command({"jobs", "failures", id}).out,
      HasSubstr("job.yaml:4: the program does not compile:\nbroken.comp:3"));
  EXPECT_EQ(
      JsonOf<internal::v1::RunReport>(Command({"jobs", "report", id, "--json"}))
          .results(0)
          .task(),
      3);
}

TEST_F(JobCommands, TheEvaluationExampleRunsOnAPrivateCluster) {
  const Finished run = RunProgram(
      "farshore",
      {"run", ExamplesFolder() / "evaluate/job.yaml", "--out", out_});
  EXPECT_EQ(run.code, 0) << run.out << run.err;
  EXPECT_THAT(run.out, HasSubstr("\n4     candidate tile=size:"));
}

TEST_F(JobCommands, InterruptingARunCancelsItsJob) {
  const ServerProcess run =
      ServerProcess::Start(
          {"run", ExamplesFolder() / "sweep/job.yaml", "--address", address()})
          .value();
  ASSERT_TRUE(
      Eventually([&] { return !Connect().jobs().List().value().empty(); }));
  run.process().Signal(SIGINT);
  EXPECT_EQ(run.process().Wait().signal, SIGINT);
  EXPECT_EQ(Connect().jobs().List().value().at(0).state(),
            v1::JOB_STATE_CANCELLED);
}

TEST_F(JobCommands, AFetchWritesNeitherOutsideItsFolderNorOneFileTwice) {
  AddWorker();
  const client::Jobs jobs = Connect().jobs();
  for (const auto& [name, why] :
       {std::pair("../x", "not a file under the output folder"),
        {"./y", "two outputs go to"}}) {
    const auto request = Parse<v1::SubmitJobRequest>(
        absl::StrCat("tasks { buffers { size: 1 } outputs { buffer: 1 name: "
                     "'y' } outputs { buffer: 1 name: '",
                     name, "' } }"));
    const std::string id = jobs.Submit(request).value().job_id();
    ASSERT_OK(jobs.Wait(id));
    EXPECT_THAT(Command({"jobs", "fetch", id, "--out", out_}).err,
                HasSubstr(why));
  }
  EXPECT_FALSE(std::filesystem::exists(data_.path() / "x"));
}

}  // namespace

}  // namespace farshore
