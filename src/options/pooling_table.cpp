#include "options/tables.h"

// After a change here, run scripts/write_options.py.

namespace paceline {
namespace {

constexpr OptionRow<PoolingParams> kPoolingTable[] = {
    {member<&PoolingParams::truncate_prompt_tokens>(),
     {.name = "truncate_prompt_tokens",
      .type = OptionType::integer,
      .range = OptionRange{-1, kNoLimit},
      .default_text = "a longer input is refused",
      .help = "cut each input to this many tokens",
      .details = "-1 is the context limit. The start is kept, and special tokens are counted.",
      .has_flag = false}},
    {member<&PoolingParams::dimensions>(),
     {.name = "dimensions",
      .type = OptionType::integer,
      .range = OptionRange{1, kNoLimit},
      .default_text = "all",
      .help = "keep only the first numbers of a vector",
      .details = "It suits models that were trained for it.",
      .has_flag = false}},
    {member<&PoolingParams::normalize>(),
     {.name = "normalize",
      .type = OptionType::boolean,
      .default_text = "as the model's files say",
      .help = "scale a vector to a length of 1",
      .details = "That comes after `dimensions`.",
      .has_flag = false}},
    {member<&PoolingParams::prompt_name>(),
     {.name = "prompt_name",
      .type = OptionType::text,
      .default_text = "the model's default, if it has one",
      .help = "one of the model's own instructions",
      .details = "Every model takes `query` and `document`, though they may be empty.",
      .has_flag = false}},
    {member<&PoolingParams::instruction>(),
     {.name = "instruction",
      .type = OptionType::text,
      .help = "an instruction of your own",
      .details = "It goes before the text or the query. For Qwen3-Reranker it is the task.",
      .has_flag = false}},
};

}  // namespace

OptionTable<PoolingParams> pooling_table() { return kPoolingTable; }

}  // namespace paceline
