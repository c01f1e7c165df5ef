#include "formats/model_folder.h"

namespace paceline {
namespace {

TEST(ParseJson, KeepsKeyOrderAndTheLastOfARepeatedKey) {
  const Json json = parse_json("\xef\xbb\xbf{\"z\":1,\r\n\"a\":[2.5,null,{}],\"z\":\"x\"}", "text");
  EXPECT_EQ(json.dump(), R"({"z":"x","a":[2.5,null,{}]})");
}

TEST(ParseJson, LimitsNesting) {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_TRUE(parse_json(nested(kMaxJsonDepth), "text").is_array());
  for (const int depth : {kMaxJsonDepth + 1, 100000}) {
    EXPECT_THAT(bad_model_message([&] { parse_json(nested(depth), "text"); }), HasSubstr("nested"));
  }
}

TEST(ParseJson, SaysWhereTheTextWentWrongWithoutQuotingIt) {
  const std::string message =
      bad_model_message([] { parse_json("{\n\"a\": \"\xff\"}", "x.json"); });
  EXPECT_THAT(message, AllOf(HasSubstr("x.json"), HasSubstr("line 2")));
  EXPECT_EQ(message.find('\xff'), std::string::npos);
}

TEST(ReadJsonFile, WantsAnObject) {
  const ScratchFolder folder;
  for (const char* content : {"", "[]", "null", "{} {}", "{\"a\": 1e999}"}) {
    EXPECT_THAT(bad_model_message([&] { read_json_file(folder.write("x.json", content)); }),
                HasSubstr("x.json"));
  }
}

}  // namespace
}  // namespace paceline
