// Tensors on the contract itself, and in the C++ client. The operations' values
// are tested against NumPy, in client/python/tests.

#include <numeric>

#include "absl/strings/str_format.h"
#include "tests/conformance/conformance.h"

namespace farshore {
namespace {

// Tensor 1, which holds 0, 3 and 5.
constexpr std::string_view kThreeBytes =
    R"(ops { tensor_create { tensor: 1 dtype: DTYPE_UINT8 shape: 3
                             content { data: "\0\3\5" } } })";

std::string OnTensor(std::string_view op, int tensor) {
  return absl::StrFormat("ops { tensor_%s { tensor: %d } }", op, tensor);
}

std::string Applying(std::string_view name, std::string_view inputs,
                     int output) {
  return absl::StrFormat(
      "ops { tensor_op { name: '%s' inputs: [%s] outputs: %d } }", name, inputs,
      output);
}

TEST_P(Conformance, ATensorLivesUntilItsLastReferenceOrAForcedRelease) {
  RawSession session = OpenRaw();
  const v1::SubmitResponse read = session.Submit(absl::StrCat(
      kThreeBytes, OnTensor("retain", 1), OnTensor("retain", 1),
      OnTensor("release", 1), Applying("Square", "1", 2), OnTensor("read", 1)));
  ASSERT_OK(read);
  EXPECT_EQ(read.results(0).tensors(0).references(), 2);
  ASSERT_OK(session.Submit("ops { tensor_release { tensor: 1 force: true } }"));
  EXPECT_TRUE(Fails(StatusOf(session.Submit(Applying("Neg", "1", 3))),
                    v1::ERROR_REASON_UNKNOWN_HANDLE,
                    "Neg: there is no tensor 1"));
  EXPECT_EQ(session.Submit(OnTensor("read", 2)).results(0).data(),
            std::string("\0\x09\x19", 3));
  ASSERT_OK(session.Submit(OnTensor("release", 2)));
  EXPECT_EQ(session.Get().value().memory_used(), 0);
}

TEST_P(Conformance, ATensorComesFromABlobOfItsSize) {
  RawSession session = OpenRaw();
  const std::string data = RandomBytes(3 * kMiB);
  v1::SubmitRequest batch = session.Next(
      "ops { tensor_create { tensor: 1 dtype: DTYPE_INT32 shape: 786432 } }" +
      OnTensor("read", 1));
  *batch.mutable_ops(0)->mutable_tensor_create()->mutable_content() =
      Connect().blobs().Upload(data).value();
  EXPECT_TRUE(session.Submit(batch).results(0).data() == data);
  for (const auto& [fields, why] :
       {std::pair("dtype: DTYPE_INT32 content { data: 'abc' }",
                  "takes 4 bytes"),
        {"dtype: DTYPE_STRING content { data: 'abcd' }", "has 1 strings"}}) {
    EXPECT_TRUE(Fails(StatusOf(session.Submit(absl::StrFormat(
                          "ops { tensor_create { tensor: 2 %s } }", fields))),
                      v1::ERROR_REASON_INVALID_REQUEST, why));
  }
}

TEST_P(Conformance, AFaultAfterAShapeThatDependsOnDataStopsTheBatchThere) {
  RawSession session = OpenRaw();
  const v1::SubmitResponse reply = session.Submit(
      absl::StrCat(kThreeBytes, Applying("Where", "1", 2),
                   Applying("Sum", "2", 3), OnTensor("read", 3),
                   Applying("MatMul", "2, 2", 4), OnTensor("release", 1)));
  EXPECT_THAT(reply.error().message(), HasSubstr("MatMul(int64 [2, 1]"));
  EXPECT_EQ(reply.error().completed_ops(), 4);
  EXPECT_EQ(reply.results(0).data()[0], 3);
  const v1::MemoryUse memory =
      session.Submit("ops { memory_read {} }").results(0).memory();
  EXPECT_EQ(memory.tensors(), 3);
  EXPECT_EQ(memory.bytes(), 3 + 16 + 8);
}

TEST_P(Conformance, AValueThatOnlyTheDeviceHasStopsTheBatchAtItsOperation) {
  for (const auto& [name, why] :
       {std::pair("Gather", "the index -5 is outside axis 0"),
        {"Pow", "the negative power -5"}}) {
    RawSession session = OpenRaw();
    const v1::SubmitResponse reply = session.Submit(absl::StrCat(
        kThreeBytes, Applying("Max", "1", 2), Applying("ToInt", "2", 3),
        Applying("Neg", "3", 4), Applying(name, "1, 4", 5),
        Applying("Square", "5", 6), OnTensor("read", 6)));
    EXPECT_TRUE(Fails(StatusOf(reply), v1::ERROR_REASON_OUT_OF_RANGE, why));
    EXPECT_EQ(reply.error().op(), 4);
    EXPECT_EQ(reply.error().completed_ops(), 4);
    EXPECT_THAT(reply.results(), IsEmpty());
    const v1::MemoryUse memory =
        session.Submit("ops { memory_read {} }").results(0).memory();
    EXPECT_EQ(memory.tensors(), 4);
    EXPECT_EQ(memory.bytes(), 3 + 1 + 4 + 4);
  }
}

TEST_P(Conformance, AFusedTensorWhoseReleaseNeverRanCanStillBeReleased) {
  RawSession session = OpenRaw("memory: 4096");
  const v1::SubmitResponse reply = session.Submit(absl::StrCat(
      kThreeBytes, Applying("Square", "1", 2), Applying("Add", "1, 2", 3),
      "ops { buffer_alloc { buffer: 1 size: 8192 } }", OnTensor("release", 2)));
  ASSERT_EQ(reply.error().completed_ops(), 3);
  EXPECT_TRUE(Fails(StatusOf(session.Submit(OnTensor("read", 2))),
                    v1::ERROR_REASON_UNKNOWN_HANDLE, "never stored"));
  EXPECT_EQ(session.Submit(OnTensor("release", 2) + OnTensor("read", 3))
                .results(0)
                .data(),
            std::string("\0\x0c\x1e", 3));
}

TEST_P(Conformance, TheClientMixesTensorsKernelsAndReductions) {
  client::Session gpu = Open();
  std::vector<int32_t> values(400'000);
  std::iota(values.begin(), values.end(), 0);
  const client::Tensor x =
      gpu.MakeTensor({v1::DTYPE_INT32, {1000, 400}}, values).value();
  client::Tensor most;
  EXPECT_GT(gpu.TimeSpan([&] {
                 most = gpu.Apply("Max", {gpu.Apply("Mod", {x}, {{"y", 1000}})},
                                  {{"axis", {1}}, {"keep_dims", true}});
               })
                .value(),
            absl::ZeroDuration());
  EXPECT_THAT(gpu.Describe(most).value().shape(), ElementsAre(1000, 1));
  EXPECT_EQ(gpu.Read<int32_t>(x).value(), values);

  // An error drops the outputs of what follows it.
  EXPECT_TRUE(Fails(gpu.Read<float>(gpu.Apply("Neg", {gpu.Apply("Nope", {x})})),
                    kInvalidArgument, "Nope"));
  const client::Buffer bytes = gpu.ViewAsBuffer(most).value();
  gpu.Launch(gpu.Compile(kAffine.For(gpu.device())), {}, {bytes, 0U, 7U});
  const client::Buffer ends = gpu.Allocate(8);
  gpu.Reduce(ends, {bytes, "r32sint", 100, 10},
             Parse<v1::Reduce>("builtin: 'min_max'"));
  EXPECT_THAT(
      gpu.Read<int32_t>(gpu.ViewAsTensor(ends, {v1::DTYPE_INT32, {2}})).value(),
      ElementsAre(7, 999));
  EXPECT_EQ(gpu.Memory().value().tensors(), 2);
}

}  // namespace

}  // namespace farshore
