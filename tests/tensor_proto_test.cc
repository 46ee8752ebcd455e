#include "compiler/onnx/tensor_proto.h"

#include <google/protobuf/text_format.h>
#include <onnx/onnx-ml.pb.h>
#include <sys/stat.h>

#include <fstream>

#include "tests/support/support.h"

namespace hone {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

StatusOr<Tensor> Take(const std::string& text) {
  onnx::TensorProto proto;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &proto)) << text;
  return TakeTensor(proto, {});
}

TEST(TensorProtoTest, Float16StaysAndBfloat16Widens) {
  for (const char* data : {"int32_data: [0x3f80, 0xc000]", R"(raw_data: '\x80\x3f\x00\xc0')"}) {
    const Tensor half = Must(Take(fmt::format("data_type: 10 dims: 2 {}", data)));
    EXPECT_EQ(half.type().dtype, DType::kFloat16);
    EXPECT_THAT(half.ToDoubles(), ElementsAre(1.875, -2));
    const Tensor wide = Must(Take(fmt::format("data_type: 16 dims: 2 {}", data)));
    EXPECT_EQ(wide.type().dtype, DType::kFloat32);
    EXPECT_THAT(wide.ToDoubles(), ElementsAre(1, -2));
  }
}

TEST(TensorProtoTest, BoolsAre0Or1) {
  for (const char* data : {"int32_data: [0, 256, -1]", R"(raw_data: '\x00\x02\xff')"}) {
    EXPECT_THAT(Must(Take(fmt::format("data_type: 9 dims: 3 {}", data))).ToWholes(),
                ElementsAre(0, 1, 1));
  }
}

TEST(TensorProtoTest, OtherTypesAreRefusedByName) {
  for (const auto& [code, name] : std::map<int, std::string>{
           {5, "int16"}, {8, "string"}, {12, "uint32"}, {22, "int4"}, {99, "number 99"}}) {
    EXPECT_THAT(Refusal(Take(fmt::format("data_type: {}", code)).status()),
                HasSubstr("type " + name + " is not supported"));
  }
}

class ExternalDataTest : public WithFolder {
 protected:
  ExternalDataTest() {
    Write("model/m.onnx", "");
    Write("model/sub/w.bin", "0123456789");
    Write("outside.bin", "0123456789");
  }

  StatusOr<Tensor> Read(const std::string& location,
                        std::map<std::string, std::string> entries = {}, int64_t bytes = 4) const {
    onnx::TensorProto proto;
    proto.set_data_type(onnx::TensorProto::UINT8);
    proto.add_dims(bytes);
    proto.set_data_location(onnx::TensorProto::EXTERNAL);
    entries["location"] = location;
    for (const auto& [key, value] : entries) {
      onnx::StringStringEntryProto& entry = *proto.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    return TakeTensor(proto, In("model/m.onnx"));
  }
};

TEST_F(ExternalDataTest, OffsetAndLengthAreHonoured) {
  EXPECT_EQ(Must(Read("sub/w.bin")).bytes(), "0123");
  EXPECT_EQ(Must(Read("sub/w.bin", {{"offset", "6"}, {"length", "4"}})).bytes(), "6789");
  for (const auto& [key, value, cause] : std::vector<std::array<std::string, 3>>{
           {"offset", "7", "has 3 bytes from offset 7, but 4 are needed"},
           {"offset", "9223372036854775807", "past the end"},
           {"offset", "-1", "not a count of bytes"},
           {"length", "5", "has 5 bytes, but its shape needs 4"}}) {
    EXPECT_THAT(Refusal(Read("sub/w.bin", {{key, value}}).status()), HasSubstr(cause));
  }
  EXPECT_THAT(Refusal(Read("sub/w.bin", {}, kMaxElements).status()), HasSubstr("has 10 bytes"));
}

TEST_F(ExternalDataTest, AnOffsetMayBePast4GiB) {
  constexpr int64_t kOffset = int64_t{5} << 30;
  std::ofstream(In("model/sparse.bin")).seekp(kOffset) << "tail";
  EXPECT_EQ(Must(Read("sparse.bin", {{"offset", std::to_string(kOffset)}})).bytes(), "tail");
}

TEST_F(ExternalDataTest, AnyPathThatStaysInTheFolderWorks) {
  fs::create_symlink("sub/w.bin", In("model/link"));
  for (const char* location : {"./sub//w.bin", "sub/../sub/w.bin", ".\\sub\\w.bin", "link"}) {
    EXPECT_EQ(Must(Read(location)).bytes(), "0123") << location;
  }
}

TEST_F(ExternalDataTest, OtherLocationsAreRefusedWithTheCause) {
  fs::create_symlink(In("outside.bin"), In("model/link"));
  fs::create_directory_symlink("..", In("model/up"));
  fs::create_symlink("loop", In("model/loop"));
  ASSERT_EQ(mkfifo(In("model/fifo").c_str(), 0600), 0);
  Write("model2/w.bin", "0123");
  Write("model/pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 4\n");
  for (const auto& [location, cause] :
       std::map<std::string, std::string>{{"", "not a file's name"},
                                          {std::string("sub/w.bin\0x", 11), "not a file's name"},
                                          {"absent.bin", "is missing"},
                                          {"absent/../link", "is missing"},
                                          {"../outside.bin", "outside the model's folder"},
                                          {"..\\outside.bin", "outside the model's folder"},
                                          {"../model2/w.bin", "outside the model's folder"},
                                          {"link", "outside the model's folder"},
                                          {"up/outside.bin", "outside the model's folder"},
                                          {In("outside.bin"), "absolute path"},
                                          {"C:\\models\\w.bin", "absolute path"},
                                          {"loop", "symbolic links"},
                                          {"fifo", "not a regular file"},
                                          {"sub", "a folder"},
                                          {"pointer", "Git LFS pointer"}}) {
    EXPECT_THAT(Refusal(Read(location).status()), HasSubstr(cause)) << location;
  }
}

}  // namespace
}  // namespace hone
