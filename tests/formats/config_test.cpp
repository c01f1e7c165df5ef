#include "formats/generation_config.h"
#include "formats/model_folder.h"

namespace paceline {
namespace {

using ::testing::FieldsAre;

TEST(GenerationConfig, IsEmptyWithoutFiles) {
  const ScratchFolder folder;
  const GenerationConfig config = read_generation_config(folder.path());
  EXPECT_TRUE(config.eos_tokens.empty());
  EXPECT_FALSE(config.bos_token || config.do_sample || config.temperature || config.top_k);
}

TEST(GenerationConfig, JoinsTheTokensOfBothFiles) {
  const ScratchFolder folder;
  write_config(folder, R"("eos_token_id": [9, 2], "bos_token_id": 1)");
  folder.write("generation_config.json", R"({"eos_token_id": [7, 9], "bos_token_id": -1,
      "do_sample": true, "temperature": 0.5, "top_k": 20.0, "top_p": 1, "min_p": null,
      "repetition_penalty": 1.25})");
  EXPECT_THAT(read_generation_config(folder.path()),
              FieldsAre(ElementsAre(7, 9, 2), ElementsAre(), 1, std::nullopt, true, 0.5F, 20, 1.0F,
                        std::nullopt, 1.25F));
}

TEST(GenerationConfig, NamesAWrongField) {
  const ScratchFolder folder;
  for (const auto& [key, value] : {std::pair<std::string, std::string>{"eos_token_id", "\"</s>\""},
                                   {"eos_token_id", "[4294967298]"},
                                   {"top_p", "2"},
                                   {"temperature", "-1"}}) {
    folder.write("generation_config.json", Json{{key, parse_json(value, key)}}.dump());
    EXPECT_THAT(bad_model_message([&] { read_generation_config(folder.path()); }),
                AllOf(HasSubstr("generation_config.json"), HasSubstr(key)));
  }
}

}  // namespace
}  // namespace paceline
