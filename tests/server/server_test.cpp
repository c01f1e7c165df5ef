// The whole server over a real engine, for the sanitizers. tests/python checks what it answers.

#include "server/server.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <future>
#include <random>
#include <thread>

#include "scratch_folder.h"
#include "server/client.h"
#include "server/log.h"
#include "text/tokenizer/byte_alphabet.h"

namespace paceline::test {
namespace {

void write_byte_tokenizer(const ScratchFolder& folder) {
  std::string vocabulary;
  for (int byte = 0; byte < 256; ++byte) {
    const char* escape = byte == '"' || byte == '\\' ? "\\" : "";
    vocabulary += fmt::format(R"({}"{}{}": {})", byte > 0 ? "," : "", escape,
                              to_byte_alphabet(std::string(1, static_cast<char>(byte))), byte);
  }
  const std::string byte_level = R"({"type": "ByteLevel", "add_prefix_space": false})";
  folder.write("tokenizer.json", R"({"pre_tokenizer": )" + byte_level + R"(, "decoder": )" +
                                     byte_level + R"(, "model": {"type": "BPE", "merges": [],
                                     "vocab": {)" +
                                     vocabulary + "}}}");
  folder.write("chat_template.jinja", "{% for m in messages %}{{ m.content }}{% endfor %}");
}

/// A Llama of one layer whose weights are all zero, so that every token is as likely as any other.
void write_blank_llama(const ScratchFolder& folder) {
  constexpr int kWidth = 32;
  constexpr int kTokens = 256;
  folder.write("config.json", R"({"model_type": "llama", "vocab_size": 256, "hidden_size": 32,
      "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1,
      "max_position_embeddings": 1000000, "tie_word_embeddings": true})");
  std::string header;
  std::size_t bytes = 0;
  const auto add = [&](const std::string& name, int rows) {
    const std::size_t start = std::exchange(bytes, bytes + sizeof(float) * rows * kWidth);
    header += fmt::format(
        R"({}"model.{}.weight": {{"dtype": "F32", "shape": [{}{}], "data_offsets": [{}, {}]}})",
        header.empty() ? "{" : ",", name, rows > 1 ? fmt::format("{}, ", rows) : "", kWidth, start,
        bytes);
  };
  add("embed_tokens", kTokens);
  for (const char* norm :
       {"norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"}) {
    add(norm, 1);
  }
  for (const char* name : {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate",
                           "mlp.up", "mlp.down"}) {
    add(fmt::format("layers.0.{}_proj", name), kWidth);
  }
  header += '}';
  header.resize((header.size() + 7) / 8 * 8, ' ');
  const std::uint64_t size = header.size();
  folder.write("model.safetensors", std::string(reinterpret_cast<const char*>(&size), sizeof size) +
                                        header + std::string(bytes, '\0'));
}

/// A request that ends is read to its end. One that would not is dropped, sooner or later.
void visit_at_random(const std::string& url, std::mt19937& random) {
  constexpr const char* kCalls[][2] = {
      {"/v1/completions", R"("prompt": ["one", [1, 2]], "logprobs": 1)"},
      {"/v1/completions", R"("prompt": "one", "echo": true)"},
      {"/v1/chat/completions", R"("messages": [{"role": "user", "content": "a"}], "n": 2)"},
      {"/v1/responses", R"("input": "a", "strange": 1)"},
      {"/v1/messages",
       R"("messages": [{"role": "user", "content": "a"}], "tools": [{"name": "f"}])"},
  };
  const auto& [path, fields] = kCalls[random() % std::size(kCalls)];
  const bool streams = random() % 2 == 0;
  const bool ends = random() % 2 == 0;
  Client client(url);
  client.send(post(path, fmt::format(R"({{{}, "stream": {}, "max_tokens": {}}})", fields, streams,
                                     ends ? "5" : "null")));
  if (ends) {
    EXPECT_THAT(client.read(), ::testing::HasSubstr(R"("finish_detail":"max_tokens")"));
  } else if (streams && random() % 2 == 0) {
    client.read("data: ");
  } else if (random() % 2 == 0) {
    const std::string reply = Client(url).send(post("/tokenize", R"({"prompt": "ab"})")).read();
    EXPECT_THAT(reply, ::testing::HasSubstr("[97,98]"));
  }
}

TEST(Log, DropsLinesThatNobodyReadsAndSaysSo) {
  int ends[2];
  ASSERT_EQ(::pipe(ends), 0);
  {
    server::Log log(ends[1]);
    for (int i = 0; i < 4000; ++i) log.say(std::string(999, 'x'));
    // How many warnings there are depends on when the log's thread first ran.
    int kept = 0;
    int dropped = 0;
    std::ifstream reader(fmt::format("/dev/fd/{}", ends[0]));
    for (std::string line; kept + dropped < 4000 && std::getline(reader, line);) {
      if (line == std::string(999, 'x')) {
        ++kept;
      } else {
        ASSERT_THAT(line, ::testing::MatchesRegex("warning: [0-9]+ lines were dropped.*"));
        dropped += std::stoi(line.substr(line.find(' ')));
      }
    }
    EXPECT_GT(dropped, 0);
    EXPECT_EQ(kept + dropped, 4000);
  }
  for (const int end : ends) ::close(end);
}

TEST(Server, OutlastsClientsThatComeAndGoAndThenDrains) {
  const ScratchFolder folder;
  write_byte_tokenizer(folder);
  write_blank_llama(folder);
  Engine engine(folder.path(), {.kv_tokens = 1 << 16, .threads = 1});

  std::promise<std::string> first_line;
  server::Server server({.port = 0, .names = {"blank"}, .log = [&](std::string_view line) {
                           if (line.starts_with("Serving")) first_line.set_value(std::string(line));
                         }});
  std::thread loop([&] { server.run({&engine, 1}); });
  const std::string url = first_line.get_future().get();

  std::vector<std::jthread> clients;
  clients.reserve(4);
  for (unsigned seed = 0; seed < 4; ++seed) {
    clients.emplace_back([&url, seed] {
      std::mt19937 random(seed);
      for (int i = 0; i < 40; ++i) visit_at_random(url, random);
    });
  }
  clients.clear();
  static_cast<void>(std::raise(SIGTERM));
  loop.join();

  const EngineStats stats = engine.stats();
  EXPECT_GT(stats.generated_tokens, 0);
  EXPECT_EQ(stats.running_requests + stats.waiting_requests, 0);
  EXPECT_EQ(stats.kv_tokens_held, 0);
}

}  // namespace
}  // namespace paceline::test
