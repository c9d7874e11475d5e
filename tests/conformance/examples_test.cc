#include <algorithm>
#include <cmath>

#include "cli/jobfile/formats/npy.h"
#include "cli/jobfile/formats/png.h"
#include "tests/conformance/conformance.h"

namespace farshore {

namespace {

// The outputs of one example.
class Example {
 public:
  Example(const std::string& name, const std::string& address) {
    const Finished run =
        RunProgram("farshore", {"run", ExamplesFolder() / name / "job.yaml",
                                "--out", out_.path(), "--address", address});
    EXPECT_EQ(run.code, 0) << run.err;
    EXPECT_THAT(run.out, HasSubstr("wrote " + out_.path().native()));
  }

  template <typename T>
  std::vector<T> Load(const std::string& file, std::string_view layout) const {
    const std::string bytes = ReadFile(out_.path() / file).value();
    const cli::Array array =
        (file.ends_with(".png") ? cli::DecodePng(bytes) : cli::DecodeNpy(bytes))
            .value();
    EXPECT_EQ(array.layout.ToString(), layout);
    std::vector<T> values(array.data.size() / sizeof(T));
    std::ranges::copy(array.data, client::MutableBytes(values).span().begin());
    return values;
  }

 private:
  const TemporaryDirectory out_ = TemporaryDirectory::Create().value();
};

TEST_P(Conformance, TheScaleExampleMatchesTheCpu) {
  EXPECT_THAT(Example("scale", cluster().address())
                  .Load<uint32_t>("y.npy", "uint32 [4]"),
              ElementsAre(3, 6, 9, 12));
}

TEST_P(Conformance, TheMatmulExampleMatchesTheCpu) {
  const Example example("matmul", cluster().address());
  const auto a = example.Load<float>("a.npy", "float32 [500, 300]");
  const auto b = example.Load<float>("b.npy", "float32 [300, 420]");
  const auto c = example.Load<float>("c.npy", "float32 [500, 420]");
  double worst = 0;
  double squares = 0;
  for (size_t i = 0; i < c.size(); ++i) {
    double sum = 0;
    for (size_t k = 0; k < 300; ++k) {
      sum += static_cast<double>(a.at((i / 420 * 300) + k)) *
             b.at((k * 420) + (i % 420));
    }
    worst = std::isnan(c[i]) ? INFINITY : std::max(worst, std::abs(sum - c[i]));
    squares += sum * sum;
  }
  EXPECT_LT(worst, 1e-4);
  // What sums of 300 products of uniform numbers come to: the inputs were
  // filled.
  EXPECT_NEAR(squares / static_cast<double>(c.size()), 300.0 / 9, 3);
}

TEST_P(Conformance, TheMandelbrotExampleMatchesTheCpu) {
  using Pixel = std::array<uint8_t, 4>;
  const auto picture =
      Example("mandelbrot", cluster().address())
          .Load<Pixel>("mandelbrot.png", "uint8 [768, 1024, 4]");
  const auto channel = [](uint32_t value) {
    return static_cast<uint8_t>(std::min(value, 255U));
  };
  int wrong = 0;
  for (size_t row = 0; row < 768; ++row) {
    for (size_t column = 0; column < 1024; ++column) {
      const float cx = -2.25F + (static_cast<float>(column) * 3 / 1024);
      const float cy = -1.125F + (static_cast<float>(row) * 3 / 1024);
      uint32_t n = 0;
      for (float x = 0, y = 0; n < 255 && (x * x) + (y * y) <= 4; ++n) {
        std::tie(x, y) = std::pair((x * x) - (y * y) + cx, (2 * x * y) + cy);
      }
      const Pixel expected = n == 255
                                 ? Pixel{0, 0, 0, 255}
                                 : Pixel{channel(n * n / 4), channel(7 * n),
                                         channel(40 + (12 * n)), 255};
      wrong += picture.at((row * 1024) + column) == expected ? 0 : 1;
    }
  }
  EXPECT_EQ(wrong, 0);
}

TEST_P(Conformance, TheCppExampleRuns) {
  EXPECT_EQ(RunProgram("farshore-example", {cluster().address()}).out,
            "3 6 9 12\n");
}

}  // namespace

}  // namespace farshore
