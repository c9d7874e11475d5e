// What the C++ client promises of saved objects, errors and timing.

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "farshore/v1/checkpoint_service.grpc.pb.h"
#include "tests/cluster/cluster.h"

namespace farshore {

namespace {

class CppClient : public Cluster {
 protected:
  CppClient() { AddWorker(); }

  client::Session Resume(const std::string& name) const {
    v1::OpenSessionRequest request;
    request.set_checkpoint(name);
    return Connect().Open(request).value();
  }

  static client::Buffer ZeroToSeven(client::Session& gpu) {
    client::Buffer x = gpu.Allocate(32);
    EXPECT_OK(gpu.Write(x, std::vector<uint32_t>{0, 1, 2, 3, 4, 5, 6, 7}));
    return x;
  }
};

TEST_F(CppClient, NamesThatShareABufferHaveTheirOwnRanges) {
  client::Session gpu = Connect().Open().value();
  const client::Buffer x = ZeroToSeven(gpu);
  const client::TypedRange b{x.Slice(16), {v1::DTYPE_UINT32, {2, 2}}};
  ASSERT_OK(gpu.Save("halves", {{"a", x.Slice(0, 16)}, {"b", b}, {"x", &x}}));

  client::Session fork = Resume("halves");
  const v1::NamedObject& saved = fork.checkpoint().objects().at("b");
  EXPECT_EQ(saved.dtype(), v1::DTYPE_UINT32);
  EXPECT_THAT(saved.shape(), ElementsAre(2, 2));
  {
    const client::Buffer a = fork.TakeBuffer("a").value();
    EXPECT_THAT(fork.Read<uint32_t>(a).value(), ElementsAre(0, 1, 2, 3));
    EXPECT_TRUE(Fails(fork.Read<uint32_t>(a.Slice(16, 4)), kOutOfRange));
    fork.Fill(a);
  }
  // An earlier error does not cost the name.
  fork.Fill({});
  EXPECT_TRUE(Fails(fork.TakeBuffer("b"), kNotFound, "buffer 0"));
  EXPECT_THAT(fork.Read<uint32_t>(fork.TakeBuffer("b").value()).value(),
              ElementsAre(4, 5, 6, 7));
  EXPECT_TRUE(Fails(fork.TakeBuffer("b"), kNotFound, "was taken"));
  EXPECT_THAT(fork.Read<uint32_t>(fork.TakeBuffer("x").value()).value(),
              ElementsAre(0, 0, 0, 0, 4, 5, 6, 7));
  EXPECT_EQ(fork.Save("emptied", {}).value().memory(), 0);
}

TEST_F(CppClient, ASaveWhoseDtypeShapeAndSizeDisagreeIsRefused) {
  client::Session gpu = Connect().Open().value();
  const client::Buffer x = gpu.Allocate(32);
  for (const client::TensorType& type : std::vector<client::TensorType>{
           {v1::DTYPE_FLOAT32, {9}},
           {v1::DTYPE_FLOAT64, {8}},
           {v1::DTYPE_FLOAT32, {}},
           {v1::DTYPE_FLOAT32, {-2, -4}},
           {v1::DTYPE_FLOAT32, {8, (int64_t{1} << 59) + 1}},
           {v1::DTYPE_STRING, {8}}}) {
    EXPECT_TRUE(Fails(gpu.Save("wrong", {{"x", client::TypedRange{x, type}}}),
                      kInvalidArgument, R"(objects["x"])"));
  }
  const client::TypedRange empty{x.Slice(32), {v1::DTYPE_FLOAT32, {3, 0}}};
  EXPECT_OK(gpu.Save("right", {{"empty", empty}}));
}

TEST_F(CppClient, WhatOlderClientsNoteIsInTheContractsFields) {
  client::Session gpu = Connect().Open().value();
  const client::Buffer x = ZeroToSeven(gpu);
  ASSERT_OK(gpu.Sync());
  const auto python = [](std::string_view dtype, std::string_view shape) {
    return absl::StrCat(R"({"format": "python 1", "dtype": ")", dtype,
                        R"(", "shape": )", shape, R"(, "offset": 16})");
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {python("'<u4'", "[2, 2]"),
       "offset: 16 size: 16 dtype: DTYPE_UINT32 shape: [2, 2]"},
      {python("'|b1'", "[16]"),
       "offset: 16 size: 16 dtype: DTYPE_BOOL shape: 16"},
      {python("'<c16'", "[]"), "offset: 16 size: 16 dtype: DTYPE_COMPLEX128"},
      {python("'<f16'", "[1]"), "offset: 16 size: 16"},
      {python("[('a', '<f4'), ('b', '<i4')]", "[2]"), "offset: 16 size: 16"},
      {"typescript 1 bfloat16",
       "offset: 0 size: 32 dtype: DTYPE_BFLOAT16 shape: 16"},
      {"another client's", "offset: 0 size: 32"}};
  v1::SaveCheckpointRequest request;
  request.set_session_id(gpu.id());
  request.set_name("older");
  for (const auto& [note, fields] : cases) {
    v1::NamedObject& named = (*request.mutable_objects())[note];
    named.set_buffer(x.ref().number);
    named.set_size(32);
    named.set_note(note);
  }
  v1::NamedObject& graph = (*request.mutable_objects())["graph"];
  graph.set_graph(1);
  graph.set_note(R"({"format": "python 1", "parameters": )"
                 R"({"z": "<f4", "\u00e9\": ": "", "a": "sizes"}})");
  grpc::ClientContext context;
  v1::SaveCheckpointResponse response;
  ASSERT_TRUE(v1::CheckpointService::Stub(RawSession(address(), {}).channel())
                  .SaveCheckpoint(&context, request, &response)
                  .ok());

  client::Session fork = Resume("older");
  const auto& objects = fork.checkpoint().objects();
  for (const auto& [note, fields] : cases) {
    auto wanted = Parse<v1::NamedObject>(fields);
    wanted.set_buffer(x.ref().number);
    wanted.set_note(note);
    EXPECT_EQ(objects.at(note).DebugString(), wanted.DebugString());
  }
  EXPECT_THAT(objects.at("graph").parameters(), ElementsAre("z", "é\": ", "a"));
  EXPECT_THAT(
      fork.Read<uint32_t>(fork.TakeBuffer(cases[0].first).value()).value(),
      ElementsAre(4, 5, 6, 7));
}

TEST_F(CppClient, WorkBeforeARefusedOperationRuns) {
  client::Session gpu = Connect().Open().value();
  const client::Program affine = gpu.Compile(kAffine.For(gpu.device()));
  // The longer runs take several batches, on both sides of the refusal.
  for (const uint32_t launches : {1, 20, 700}) {
    const client::Buffer word = gpu.Allocate(4);
    const auto add = [&] {
      for (uint32_t i = 0; i < launches; ++i) {
        gpu.Launch(affine, {}, {word, 1U, 1U});
      }
    };
    add();
    gpu.Fill(word.Slice(4, 4));
    add();
    EXPECT_TRUE(Fails(gpu.Sync(), v1::ERROR_REASON_OUT_OF_RANGE));
    EXPECT_THAT(gpu.Read<uint32_t>(word).value(), ElementsAre(launches));
  }

  // The first error is the one that counts, and nothing is freed twice.
  const client::Buffer word = gpu.Allocate(4);
  {
    const client::Program broken =
        gpu.Compile({.language = v1::LANGUAGE_WGSL, .code = "not a shader"});
    const client::Buffer dropped = gpu.Allocate(4);
    gpu.Fill(word.Slice(4, 4));
  }
  EXPECT_TRUE(Fails(gpu.Sync(), v1::ERROR_REASON_COMPILE_FAILED));
  EXPECT_OK(gpu.Sync());

  // A bulk copy behind the refusal is dropped too.
  const client::Buffer large = gpu.Allocate(2 * kMiB);
  gpu.Fill(word.Slice(4, 4));
  EXPECT_TRUE(Fails(gpu.Write(large, std::string(2 * kMiB, 'x')),
                    v1::ERROR_REASON_OUT_OF_RANGE));
  EXPECT_THAT(gpu.Read<char>(large.Slice(0, 1)).value(), ElementsAre(0));
}

TEST_F(CppClient, TimeWarmsUpAndRepeats) {
  client::Session gpu = Connect().Open().value();
  const client::Program affine = gpu.Compile(kAffine.For(gpu.device()));
  for (const auto& [timing, launches] :
       std::vector<std::pair<client::Timing, uint32_t>>{
           {{}, 13},
           {{.warm_up = 0, .repeats = 1}, 1},
           {{.repeats = 297}, 300}}) {
    const client::Buffer word = gpu.Allocate(4);
    EXPECT_GT(gpu.Time(affine, {}, {word, 1U, 1U}, timing).value(),
              absl::ZeroDuration());
    EXPECT_THAT(gpu.Read<uint32_t>(word).value(), ElementsAre(launches));
  }
  EXPECT_TRUE(Fails(gpu.Time(affine, {}, {}, {.repeats = 0}), kInvalidArgument,
                    "repeats"));
}

}  // namespace

}  // namespace farshore
