// CUDA's special kinds of launch. Other back ends refuse them.

#include <array>
#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "tests/conformance/conformance.h"

namespace farshore {
namespace {

// A launch whose last argument is `out`.
struct SpecialLaunch {
  std::string source;
  client::Shape shape;
  std::vector<client::Arg> args;
  std::vector<uint32_t> expected;
};

class LaunchChecker {
 public:
  LaunchChecker(client::Session& session, SpecialLaunch launch)
      : session_(session),
        launch_(std::move(launch)),
        program_(session.Compile({v1::LANGUAGE_CUDA, launch_.source, "k"})),
        out_(session.Allocate(4 * launch_.expected.size())) {
    launch_.args.emplace_back(out_);
    client::GraphBuilder builder = session.NewGraph();
    builder.Launch(program_, launch_.shape, launch_.args);
    builder.BindArg(builder.NewParameter(), launch_.args.size() - 1);
    graph_ = session.Record(std::move(builder));
  }

  // By itself, in a graph, and in a graph with another output.
  void ExpectRight() {
    session_.Fill(out_);
    session_.Launch(program_, launch_.shape, launch_.args);
    ExpectResultIn(out_);
    session_.Fill(out_);
    session_.Run(graph_);
    ExpectResultIn(out_);
    const client::Buffer other = session_.Allocate(out_.size());
    session_.Run(graph_, {{client::Parameter{0}, other}});
    ExpectResultIn(other);
  }

  absl::Status LaunchAs(const client::Shape& shape) {
    session_.Launch(program_, shape, launch_.args);
    return session_.Sync();
  }

 private:
  void ExpectResultIn(const client::Buffer& buffer) {
    const auto got = session_.Read<uint32_t>(buffer);
    ASSERT_OK(got);
    EXPECT_EQ(*got, launch_.expected);
  }

  client::Session& session_;
  SpecialLaunch launch_;
  client::Program program_;
  client::Buffer out_;
  client::Graph graph_;
};

absl::Status LaunchAffine(client::Session session, const client::Shape& shape) {
  session.Launch(session.Compile(kAffine.For(session.device())), shape,
                 {session.Allocate(16), 1U, 1U});
  return session.Sync();
}

TEST_P(Conformance, AMatrixProductOnTensorCoresIsRightAcrossAMove) {
  client::Session session = Open();
  SpecialLaunch launch{R"(
    #include <mma.h>
    #include <stdint.h>
    using namespace nvcuda::wmma;
    __global__ void k(uint32_t* out) {
      __shared__ __align__(32) half a[256], b[256];
      __shared__ __align__(32) float c[256];
      for (int i = threadIdx.x; i < 256; i += 32) a[i] = i % 7, b[i] = i % 5;
      __syncwarp();
      fragment<matrix_a, 16, 16, 16, half, row_major> left;
      fragment<matrix_b, 16, 16, 16, half, row_major> right;
      fragment<accumulator, 16, 16, 16, float> sums;
      fill_fragment(sums, 0);
      load_matrix_sync(left, a, 16);
      load_matrix_sync(right, b, 16);
      mma_sync(sums, left, right, sums);
      store_matrix_sync(c, sums, 16, mem_row_major);
      __syncwarp();
      for (int i = threadIdx.x; i < 256; i += 32) out[i] = c[i];
    })",
                       {.threads = {32}},
                       {},
                       std::vector<uint32_t>(256)};
  if (!cuda() || !Has("cooperative_matrix")) {
    const auto program =
        session.Compile({v1::LANGUAGE_CUDA, launch.source, "k"});
    EXPECT_TRUE(Fails(session.Sync(), kInvalidArgument));
    return;
  }
  for (int i = 0; i < 256; ++i) {
    for (int k = 0; k < 16; ++k) {
      launch.expected[i] += (i / 16 * 16 + k) % 7 * ((k * 16 + i % 16) % 5);
    }
  }
  LaunchChecker checker(session, std::move(launch));
  checker.ExpectRight();
  EXPECT_EQ(TryToMove(session), "");
  checker.ExpectRight();
}

TEST_P(Conformance, ACooperativeLaunchSynchronisesItsGridAcrossAMove) {
  if (!Has("cooperative_launch")) {
    EXPECT_TRUE(Fails(LaunchAffine(Open(), {.cooperative = true}),
                      v1::ERROR_REASON_LIMIT_EXCEEDED, "cooperative_launch"));
    return;
  }
  client::Session session = Open();
  // Each workgroup sums what all of them wrote.
  const uint32_t groups = device().limits().multiprocessors();
  const client::Buffer terms = session.Allocate(uint64_t{4} * groups);
  LaunchChecker checker(
      session, {R"(
        #include <cooperative_groups.h>
        __global__ void k(unsigned* terms, unsigned* out) {
          auto grid = cooperative_groups::this_grid();
          terms[blockIdx.x] = 0;
          grid.sync();
          atomicAdd(&terms[gridDim.x - 1 - blockIdx.x], blockIdx.x);
          grid.sync();
          if (threadIdx.x < gridDim.x) atomicAdd(&out[blockIdx.x], terms[threadIdx.x]);
        })",
                {.groups = {groups}, .threads = {256}, .cooperative = true},
                {terms},
                std::vector(groups, 128 * groups * (groups - 1))});
  checker.ExpectRight();
  EXPECT_TRUE(Fails(
      checker.LaunchAs(
          {.groups = {100'000}, .threads = {256}, .cooperative = true}),
      v1::ERROR_REASON_BAD_ARGUMENTS, "the cooperative launch has 100000"));
  EXPECT_EQ(TryToMove(session), "");
  checker.ExpectRight();

  // The driver lets this pass in a context that has had a cooperative launch.
  client::Session forgetful = Open();
  forgetful.Launch(forgetful.Compile({v1::LANGUAGE_CUDA, R"(
      #include <cooperative_groups.h>
      __global__ void k() { cooperative_groups::this_grid().sync(); })",
                                      "k"}),
                   {.groups = {2}}, {});
  const absl::Status fault = forgetful.Sync();
  EXPECT_TRUE(
      Fails(fault, v1::ERROR_REASON_DEVICE_FAULT, "is not cooperative"));
}

TEST_P(Conformance, AClusterSharesItsMemoryAcrossAMove) {
  if (!Has("clusters")) {
    EXPECT_TRUE(Fails(LaunchAffine(Open(), {.cluster = {{1}}}),
                      v1::ERROR_REASON_LIMIT_EXCEEDED, "clusters"));
    return;
  }
  client::Session session = Open();
  LaunchChecker checker(session, {R"(
    #include <cooperative_groups.h>
    __global__ void k(unsigned* out) {
      __shared__ unsigned mine;
      auto cluster = cooperative_groups::this_cluster();
      mine = blockIdx.x;
      cluster.sync();
      const unsigned next = (cluster.block_rank() + 1) % cluster.num_blocks();
      out[blockIdx.x] = *cluster.map_shared_rank(&mine, next);
      cluster.sync();
    })",
                                  {.groups = {8}, .cluster = {{4}}},
                                  {},
                                  {1, 2, 3, 0, 5, 6, 7, 4}});
  checker.ExpectRight();
  EXPECT_TRUE(Fails(checker.LaunchAs({.groups = {8}, .cluster = {{3}}}),
                    v1::ERROR_REASON_BAD_ARGUMENTS, "do not divide"));
  EXPECT_EQ(TryToMove(session), "");
  checker.ExpectRight();
}

TEST_P(Conformance, ALaunchThatContradictsItsKernelIsToldTheNumbers) {
  client::Session session = Open();
  const client::Program program = session.Compile({v1::LANGUAGE_CUDA, R"(
         __global__ void __cluster_dims__(2) k(unsigned* out) {
           __shared__ volatile unsigned tile[256];
           tile[blockIdx.x] = 1;
           atomicAdd(out, tile[blockIdx.x]);
         })",
                                                   "k"});
  ASSERT_EQ(session.Sync().ok(), Has("clusters"));
  if (!Has("clusters")) return;
  const client::Buffer count = session.Allocate(4);
  const auto launch = [&](const client::Shape& shape) {
    session.Launch(program, shape, {count});
    return session.Sync();
  };
  const auto refused = v1::ERROR_REASON_BAD_ARGUMENTS;
  EXPECT_TRUE(Fails(launch({.groups = {3}}), refused,
                    "clusters of [2, 1, 1] do not divide the grid [3, 1, 1]"));
  EXPECT_TRUE(Fails(launch({.groups = {4}, .cluster = {{4}}}), refused,
                    "declares clusters of [2, 1, 1]"));
  const uint32_t most = device().limits().max_shared_memory();
  EXPECT_TRUE(Fails(launch({.groups = {4}, .shared_memory = most}), refused,
                    "declares 1024 bytes of shared memory"));
  EXPECT_OK(launch({.groups = {4}, .shared_memory = most - 1024}));
  EXPECT_OK(launch({.groups = {4}, .cluster = {{2}}}));
  EXPECT_THAT(session.Read<uint32_t>(count).value(), ElementsAre(8));
}

TEST_P(Conformance, ATensorMapCopiesATileAcrossAMove) {
  client::Session session = Open();
  const client::Buffer matrix = session.Allocate(16 + (4 * 6 * 8));
  const client::Arg map = client::Arg::TensorMap(
      matrix.Slice(16),
      Parse<v1::TensorMap>("dtype: DTYPE_UINT32 shape: [6, 8] box: [3, 4]"));
  const client::Program affine = session.Compile(kAffine.For(device()));
  session.Launch(affine, {}, {map, 1U, 1U});
  if (!Has("tensor_maps")) {
    EXPECT_TRUE(
        Fails(session.Sync(), v1::ERROR_REASON_LIMIT_EXCEEDED, "tensor_maps"));
    return;
  }
  EXPECT_TRUE(Fails(session.Sync(), v1::ERROR_REASON_BAD_ARGUMENTS,
                    "argument 0 is a tensor map"));
  std::array<uint32_t, 48> values{};
  std::iota(values.begin(), values.end(), 100);
  ASSERT_OK(session.Write(matrix.Slice(16), values));
  // The tile at column 4 and row 4, whose last row is outside.
  LaunchChecker checker(session,
                        {R"(
    #include <cuda.h>
    #include <cuda/barrier>
    using Barrier = cuda::barrier<cuda::thread_scope_block>;
    namespace tma = cuda::device::experimental;
    __global__ void k(const __grid_constant__ CUtensorMap map, unsigned* out) {
      __shared__ alignas(128) unsigned tile[12];
      __shared__ alignas(8) char storage[sizeof(Barrier)];
      auto& barrier = reinterpret_cast<Barrier&>(storage);
      init(&barrier, 1);
      tma::fence_proxy_async_shared_cta();
      tma::cp_async_bulk_tensor_2d_global_to_shared(tile, &map, 4, 4, barrier);
      auto token = cuda::device::barrier_arrive_tx(barrier, 1, sizeof tile);
      if (!barrier.try_wait_for(std::move(token), cuda::std::chrono::seconds(5))) return;
      for (int i = 0; i < 12; ++i) out[i] = tile[i];
    })",
                         {},
                         {map},
                         {136, 137, 138, 139, 144, 145, 146, 147, 0, 0, 0, 0}});
  checker.ExpectRight();
  EXPECT_EQ(TryToMove(session).empty(), Has("fixed_addresses"));
  checker.ExpectRight();
}

TEST_P(Conformance, SubgroupsHaveTheSizeThatTheDeviceReports) {
  constexpr Kernel kCountLanes{
      "__global__ void k(unsigned* x) { *x = __popc(__ballot_sync(~0u, 1)); }",
      R"(#extension GL_KHR_shader_subgroup_arithmetic : require
         layout(local_size_x = 128) in;
         layout(binding = 0) buffer X { uint x; };
         void main() { x = subgroupAdd(1u); })"};
  client::Session session = Open();
  const client::Buffer lanes = session.Allocate(4);
  session.Launch(session.Compile(kCountLanes.For(device())), {.threads = {128}},
                 {lanes});
  EXPECT_THAT(session.Read<uint32_t>(lanes).value(),
              ElementsAre(device().limits().subgroup_size()));
}

}  // namespace
}  // namespace farshore
