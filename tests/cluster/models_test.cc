// The C++ client's calls on SavedModels. client/python/tests/test_models.py
// tests the worker's side.

#include "tests/cluster/cluster.h"

namespace farshore {

namespace {

TEST_F(Cluster, AModelIsLoadedRunSavedAndFreed) {
  AddWorker();
  const client::Client client = Connect();
  client::Session gpu = client.Open().value();
  const std::filesystem::path folder = FARSHORE_SOURCE_DIR "/tests/models";
  EXPECT_TRUE(Fails(gpu.LoadModel(folder), kNotFound, "saved_model.pb"));
  EXPECT_TRUE(Fails(gpu.LoadModel(folder / "counter", {"train"}),
                    v1::ERROR_REASON_INVALID_REQUEST, "{train}"));

  const auto add = [](client::Session& session, const client::Model& model,
                      const std::string& output) {
    const client::Tensor x =
        session.MakeTensor({v1::DTYPE_INT32}, std::vector{5}).value();
    return session.Read<int32_t>(session.Run(model, "serving_default",
                                             {{"x", x}}, {"times", output})[1]);
  };
  const client::Model model = gpu.LoadModel(folder / "counter").value();
  EXPECT_EQ(gpu.Describe(model).value().signatures(0).outputs(1).name(),
            "total");
  EXPECT_TRUE(Fails(add(gpu, model, "sum"), kInvalidArgument, "no output"));
  EXPECT_THAT(add(gpu, model, "total").value(), ElementsAre(105));

  ASSERT_OK(gpu.Save("counted", {{"model", &model}}));
  client::Session fork =
      client.Open(Parse<v1::OpenSessionRequest>("checkpoint: 'counted'"))
          .value();
  EXPECT_THAT(add(fork, fork.TakeModel("model").value(), "total").value(),
              ElementsAre(110));
  EXPECT_THAT(
      add(fork, fork.LoadModel(folder / "counter").value(), "total").value(),
      ElementsAre(105));
}

TEST_F(Cluster, SeveralModelsAreTakenWithTheirAssets) {
  AddWorker();
  const client::Client client = Connect();
  client::Session gpu = client.Open().value();
  const std::filesystem::path folder = FARSHORE_SOURCE_DIR "/tests/models";
  const client::Model scalar = gpu.LoadModel(folder / "scalar").value();
  const client::Model words = gpu.LoadModel(folder / "vocabulary").value();
  ASSERT_OK(gpu.Save(
      "two", {{"scalar", &scalar}, {"words", &words}, {"again", &words}}));

  client::Session fork =
      client.Open(Parse<v1::OpenSessionRequest>("checkpoint: 'two'")).value();
  const auto run = [&](const std::string& name, v1::Dtype dtype,
                       client::Bytes data) {
    const client::Tensor x = fork.MakeTensor({dtype, {2}}, data).value();
    return std::move(fork.Run(fork.TakeModel(name).value(), "serving_default",
                              {{"x", x}}, {"y"})[0]);
  };
  EXPECT_THAT(
      fork.Read<float>(run("scalar", v1::DTYPE_FLOAT32, std::vector{1.F, 2.F}))
          .value(),
      ElementsAre(5, 10));
  const std::string elm_and_ash("\3\0\0\0elm\3\0\0\0ash", 14);
  for (const char* name : {"words", "again"}) {
    EXPECT_THAT(
        fork.Read<int64_t>(run(name, v1::DTYPE_STRING, elm_and_ash)).value(),
        ElementsAre(1, -1));
  }
}

TEST_F(Cluster, AnOperationIsSentToTensorFlowWhenAsked) {
  AddWorker();
  client::Session gpu = Connect().Open().value();
  const client::Tensor x =
      gpu.MakeTensor({v1::DTYPE_COMPLEX64}, std::vector<float>(2)).value();
  EXPECT_THAT(
      gpu.Read<float>(gpu.Apply("Exp", {x}, {{"on_tensorflow", true}})).value(),
      ElementsAre(1, 0));
  EXPECT_TRUE(Fails(gpu.Read<float>(gpu.Apply("Exp", {x})), kInvalidArgument,
                    "send it to TensorFlow"));
}

}  // namespace

}  // namespace farshore
