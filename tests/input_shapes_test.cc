#include "tests/support/support.h"

namespace hone {
namespace {

void ExpectAll(const InputShapes& expected, const std::vector<std::string>& spellings) {
  for (const std::string& text : spellings) {
    const StatusOr<InputShapes> shapes = ParseInputShapes(text);
    EXPECT_EQ(shapes.value_or(InputShapes()), expected) << text << "\n" << shapes.status();
  }
}

TEST(ShapeSpellingTest, OneInput) {
  for (const std::string name : {"data", "input:0", "input:1", "0", "a/b.1", "x[0]", "my input"}) {
    std::vector<std::string> spellings;
    for (const char* form :
         {"{}:[1,3,224]", "{}:1x3x224", "{}:1,3,224", "{}=1,3,224", "{} = [1, 3, 224]",
          "{}[1,3,224]", "{}(1, 3, 224,)", "{} [1 3 224]", "{}: 1 X 3 X 224", "{}:1*3*224",
          "{}:1\u00d73\u00d7224", "'{}':1x3x224", "{}:'1,3,224'", "'{}:[1,3,224]'",
          "\u201c{}:[1,3,224]\u201d", R"({{"{}": [1, 3, 224]}})", "{{'{}': (1, 3, 224)}}"}) {
      spellings.push_back(fmt::format(fmt::runtime(form), name));
    }
    ExpectAll({{name, {1, 3, 224}}}, spellings);
  }
}

TEST(ShapeSpellingTest, SeveralInputs) {
  for (const std::string name : {"b", "2d", "0", "mask:0"}) {
    std::vector<std::string> spellings;
    for (const char* form : {"a:[1,3] {}:[4,5]", "a[1,3],{}[4,5]", "a:1x3,{}:4x5", "a:1,3,{}:4,5",
                             "a=1,3; {}=4,5;", "a:1,3 {}:4,5", "a:1x3\n{}:(4,5)",
                             R"({{"a": [1, 3], "{}": [4, 5]}})", "'a:1x3' '{}:4x5'"}) {
      spellings.push_back(fmt::format(fmt::runtime(form), name));
    }
    ExpectAll({{"a", {1, 3}}, {name, {4, 5}}}, spellings);
  }
}

TEST(ShapeSpellingTest, ScalarsBareShapesAndOddNames) {
  ExpectAll({{"a", {}}, {"b", {7}}}, {"a:[] b:7", "{'a': (), 'b': (7,)}"});
  ExpectAll({{"", {1, 3}}}, {"1,3", "1x3", "[1, 3]", " (1,3) ", "1 3", "'1,3'"});
  ExpectAll({{"a, \u00e9/\"", {2}}}, {"'a, \u00e9/\"':2", R"({"a, \u00e9\/\"": [2]})"});
}

TEST(ShapeSpellingTest, AnythingElseGetsAMessage) {
  for (const auto& [text, cause] :
       std::map<std::string, std::string>{{"data", "not a name and a shape"},
                                          {"data:[1,3", "not a name and a shape"},
                                          {"data:[1,,3]", "not a name and a shape"},
                                          {"data:1,N,224", "not a name and a shape"},
                                          {"data:1x3x", "not a name and a shape"},
                                          {"data:1x3,224", "not a name and a shape"},
                                          {"data:[1.5]", "not a name and a shape"},
                                          {"data:99999999999999999999", "not a name and a shape"},
                                          {"a:[1,N] b:[2]", "ambiguous"},
                                          {"a:1xN b:2", "ambiguous"},
                                          {"a,b:[2]", "ambiguous"},
                                          {"[1,3] [1,3]", "name"},
                                          {"[1,3],[1,3]", "name"},
                                          {"a:1x3 1x3", "name"},
                                          {"input:0", "must be positive"},
                                          {"data:[-1,3]", "must be positive"},
                                          {"a:1 a:2", "'a' twice"}}) {
    EXPECT_THAT(Refusal(ParseInputShapes(text).status()), HasSubstr(cause)) << text;
  }
}

}  // namespace
}  // namespace hone
