#include <algorithm>
#include <utility>

#include "absl/log/absl_check.h"
#include "cli/jobfile/formats/npy.h"
#include "cli/jobfile/formats/png.h"
#include "cli/jobfile/job.h"
#include "cli/jobfile/outputs/output_namer.h"
#include "tests/fuzz/fuzz.h"

namespace farshore::fuzz {
namespace {

constexpr std::string_view kEveryKey = R"(version: 1
timeout: 1m30s
device: {api: vulkan, name: pipe, architecture: x, labels: {rack: "7"}}
programs:
  p:
    cuda: {file: a.cu, entry: k, options: [-G], defines: &macros {N: 1}}
    glsl: {file: a.comp, headers: [a.h], defines: *macros}
  q: {ptx: a.ptx, cubin: a.cubin, spirv: a.spv, entry: k}
buffers:
  raw: {file: a.bin, dtype: int16, shape: [2, 0x4]}
  picture: {file: a.png}
  x: {file: x.npy, shape: [2, 2]}
  twin: {like: picture, dtype: uint16}
  small: {values: [[1, 2.5], [.inf, x.size]], dtype: float16}
  table: {file: a.txt, format: csv, columns: [b], decimal: ",", dtype: int8}
steps:
  - &step
    run: p
    groups: [1, 2, 3]
    threads: 4
    shared_memory: 16
    args: [x, {buffer: raw, offset: 4, size: 8}, {i32: -1}, {u64: [1, 2]},
           {i64: 3}, {f32: .inf}, {f64: 1e-3}]
  - *step
  - {run: p, threads: 8, total_threads: [x.shape, "ceil(x.size / 3) % 2"]}
  - {op: Cast, inputs: twin, attrs: {dtype: "${x.dtype}"}, outputs: cast}
outputs:
  x: {file: a/x.npy, byte_order: big, npy_version: 2}
  picture: b.png
  cast: {file: "${x.width * 2}.jpg", quality: 80}
  small: {file: all.npz, key: s}
  table: all.npz
)";

constexpr std::string_view kStages = R"(name: sweep
priority: -1
retries: 2
deadline: 1h
programs: {p: {glsl: "${f.stem}.comp", defines: {N: "${c.n}"}}}
stages:
  sum:
    buffers: {all: {from: make, all: y}, one: {from: make, output: a/3.npy}}
    steps:
      - {compare: one, with: {file: x.npy}, atol: 1e-3, rtol: 0}
    outputs: {all: "$${all}.bin"}
  make:
    for_each: {i: {range: [1, 5, 2]}, f: {glob: "*.npy"}, c: [{n: 1}],
               row: {csv: a.txt}, t: {range: [0.5, 0.6, 1e-1]}}
    isolated: true
    buffers: {y: {file: "${f}"}}
    steps: [{time: p, args: [y, {u32: "${i}"}], repeats: 3, flush_cache: true}]
    outputs: {y: "${f.stem}/${i}.npy"}
)";

constexpr std::string_view kJson =
    R"({"buffers": {"y": {"dtype": "bool", "shape": []}},
        "outputs": {"y": "\u00e9.bin"}})";

// Stands in for the file system, so that no input can make the target open a
// file.
absl::StatusOr<UniqueFd> MadeUpFile(const std::filesystem::path& path) {
  const cli::Array picture{{cli::kUint8, {2, 2, 1}}, "abcd"};
  if (path.extension() == ".npy") return MemoryFile(cli::EncodeNpy(picture));
  if (path.extension() == ".png") return MemoryFile(*cli::EncodePng(picture));
  if (path.extension() == ".txt") return MemoryFile("a;b\n0,5;2\n");
  if (path.has_extension()) return MemoryFile("sixteen bytes...");
  return absl::InvalidArgumentError("there is no such file");
}

}  // namespace

absl::StatusOr<cli::Job> Parse(const std::string& text) {
  const auto glob = [](const std::filesystem::path&, const cli::Glob&) {
    return std::vector<cli::GlobMatch>{{"a.npy"}, {"in/b.npy", 3}};
  };
  return cli::ParseJob(text, "job.yaml",
                       {.files = {MadeUpFile, glob}, .most_tasks = 100});
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds = {
      Example("blur/job.yaml"),   Example("mandelbrot/job.yaml"),
      Example("matmul/job.yaml"), Example("scale/job.yaml"),
      std::string(kEveryKey),     std::string(kJson),
      std::string(kStages)};
  for (const std::string& seed : seeds) {
    ABSL_CHECK_OK(Parse(seed).status());
  }
  return seeds;
}

void Run(std::string_view input) {
  const absl::StatusOr<cli::Job> job = Parse(std::string(input));
  if (!job.ok()) {
    ABSL_CHECK(job.status().message().starts_with("job.yaml")) << job.status();
    return CheckRefusal(job.status());
  }
  v1::TaskList list;
  // Text that is not UTF-8 is left for the server to refuse.
  if (!list.ParseFromString(job->tasks)) return;
  cli::OutputNamer namer;
  for (const v1::Task& task : list.tasks()) {
    for (const v1::TaskBuffer& buffer : task.buffers()) {
      if (!buffer.data().content().has_data()) continue;
      ABSL_CHECK(buffer.data().content().data().size() == buffer.size());
    }
    for (const v1::TaskStep& step : task.steps()) {
      if (!step.has_run() && !step.has_time()) continue;
      const v1::ProgramExec& launch =
          step.has_run() ? step.run() : step.time().launch();
      ABSL_CHECK(!task.programs().at(launch.program() - 1).sources().empty());
      for (const v1::Arg& arg : launch.args()) {
        ABSL_CHECK(std::cmp_less_equal(arg.buffer(), task.buffers_size()));
      }
    }
    v1::TaskResult result;
    for (const v1::TaskOutput& output : task.outputs()) {
      ABSL_CHECK(std::cmp_less(output.buffer() - 1, task.buffers_size()));
      // A task that cannot run has an output that nobody fetches.
      if (!output.name().empty()) *result.add_outputs() = output;
    }
    const auto files = namer.FilesOf(result);
    ABSL_CHECK_OK(files.status());
    for (const cli::OutputFile& output : *files) {
      // As the system will read it.
      const std::filesystem::path file = output.path.c_str();
      ABSL_CHECK(file == output.path && file.is_relative() &&
                 std::count(file.begin(), file.end(), "..") == 0)
          << file;
    }
  }
}

}  // namespace farshore::fuzz
