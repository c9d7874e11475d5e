#include "absl/strings/escaping.h"
#include "cli/jobfile/formats/npy.h"
#include "cli/jobfile/formats/png.h"
#include "common/os/file.h"
#include "tests/support/testing.h"

namespace farshore {

namespace {

using cli::Array;
using namespace std::string_literals;

std::string NpyFile(char version, const std::string& header,
                    const std::string& data) {
  return "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size()) +
         std::string(version == 1 ? 1 : 3, '\0') + header + data;
}

TEST(Npy, ReadsEveryVersionAndOrderToTheSameArray) {
  const std::string rows = "\1\0\2\0\3\0\4\0\5\0\6\0"s;
  for (const char version : {'\1', '\2', '\3'}) {
    for (const auto& [header, data] :
         std::vector<std::pair<std::string, std::string>>{
             {"{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3), }   "
              "\n",
              rows},
             {"{'descr': '>i2', 'fortran_order': False, 'shape': (2L, 3L), }\n",
              "\0\1\0\2\0\3\0\4\0\5\0\6"s},
             {R"({"shape":(2,3,),"fortran_order":True,"descr":"<i2"})",
              "\1\0\4\0\2\0\5\0\3\0\6\0"s},
             {"{'descr':'=i2','fortran_order':False,'shape':(2,3)}", rows}}) {
      const absl::StatusOr<Array> array =
          cli::DecodeNpy(NpyFile(version, header, data));
      ASSERT_OK(array) << header;
      EXPECT_EQ(array->layout.ToString(), "int16 [2, 3]");
      EXPECT_EQ(array->data, rows) << header;
    }
  }
}

TEST(Npy, WritesWhatItReadsInEveryForm) {
  const std::string file = ReadFile(ExamplesFolder() / "scale/x.npy").value();
  EXPECT_EQ(cli::EncodeNpy(cli::DecodeNpy(file).value()), file);
  for (const cli::Dtype& dtype : cli::Dtype::All()) {
    for (const std::vector<uint64_t>& shape :
         {std::vector<uint64_t>{}, {0}, {3}, {2, 1, 2}}) {
      for (const cli::NpyFormat format :
           {cli::NpyFormat{}, {std::endian::big, 2}, {std::endian::big, 3}}) {
        const cli::Layout layout{dtype, shape};
        const std::string data = RandomBytes(*layout.Bytes());
        const std::string encoded = cli::EncodeNpy({layout, data}, format);
        EXPECT_EQ((encoded.size() - data.size()) % 64, 0);
        const Array decoded = cli::DecodeNpy(encoded).value();
        EXPECT_TRUE(decoded.layout == layout && decoded.data == data)
            << layout.ToString();
      }
    }
  }
  const Array complex{{cli::Dtype::Named("complex64").value(), {}}, "abcdefgh"};
  EXPECT_THAT(cli::EncodeNpy(complex, {std::endian::big}),
              testing::EndsWith("dcbahgfe"));
}

TEST(Npy, RefusesWhatIsCutOffOrNotNumbers) {
  const std::string file = ReadFile(ExamplesFolder() / "scale/x.npy").value();
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_TRUE(Fails(cli::DecodeNpy(file.substr(0, size)), kInvalidArgument,
                      "cut off"))
        << size;
  }
  for (const auto& [header, text] :
       std::vector<std::pair<std::string, std::string>>{
           {"{'descr': '|O', 'fortran_order': False, 'shape': ()}",
            "not a plain number"},
           {"{'descr': [('a', '<i4')], 'fortran_order': False, 'shape': ()}",
            "not a plain number"},
           {"{'descr': '<i4', 'fortran_order': False, 'shape': (4294967296, "
            "4294967296)}",
            "too large"},
           {"{'descr': '<i4', 'fortran_order': False, 'shape': (-1,)}",
            "damaged"},
           {"{'descr': '<i4', 'fortran_order': False, 'shape': (1,)}",
            "4 bytes after its int32 [1]"},
           {"{'descr': ", "damaged"}}) {
    EXPECT_TRUE(Fails(cli::DecodeNpy(NpyFile(1, header, "12345678")),
                      kInvalidArgument, text))
        << header;
  }
  EXPECT_TRUE(Fails(cli::DecodeNpy("1,2,3\n"), kInvalidArgument, "not a .npy"));
}

TEST(Npy, TakesAsManyDimensionsAsNumPy) {
  const auto with = [](size_t dimensions) {
    return cli::DecodeNpy(cli::EncodeNpy(
        {{cli::kUint8, std::vector<uint64_t>(dimensions, 1)}, "x"}));
  };
  EXPECT_OK(with(kMaxDimensions));
  EXPECT_TRUE(
      Fails(with(kMaxDimensions + 1), kInvalidArgument, "65 dimensions"));
}

TEST(Png, AGammaChangesNoSample) {
  const Array picture{{cli::kUint8, {1, 2, 1}}, "\x40\x80"};
  const std::string file = cli::EncodePng(picture).value();
  constexpr size_t kHeader = 33;
  std::string linear;
  ASSERT_TRUE(
      absl::HexStringToBytes("0000000467414d41000186a031e8965f", &linear));
  const size_t pixels = file.find("IDAT") - 4;
  EXPECT_EQ(
      cli::DecodePng(file.substr(0, kHeader) + linear + file.substr(pixels))
          .value()
          .data,
      picture.data);
}

TEST(Png, KeepsEveryPixelOfEveryChannelCount) {
  for (uint64_t channels = 1; channels <= 4; ++channels) {
    const Array picture{{cli::kUint8, {5, 7, channels}},
                        RandomBytes(35 * channels)};
    const std::string file = cli::EncodePng(picture).value();
    const Array decoded = cli::DecodePng(file).value();
    EXPECT_TRUE(decoded.layout == picture.layout &&
                decoded.data == picture.data)
        << channels;
    EXPECT_TRUE(Fails(cli::DecodePng(file.substr(0, file.size() / 2)),
                      kInvalidArgument, "bad PNG"));
  }
  EXPECT_TRUE(Fails(cli::CheckFitsPng({cli::kUint8, {5, 7, 5}}),
                    kInvalidArgument, "uint8 [5, 7, 5]"));
}

}  // namespace

}  // namespace farshore
