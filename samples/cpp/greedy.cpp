// Continues a text, always with the likeliest token.

#include <paceline/engine.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: greedy MODEL PROMPT\n";
    return 2;
  }
  paceline::Engine engine(argv[1]);
  const auto answer = engine.submit({argv[2], {.max_tokens = 100, .temperature = 0}});
  std::cout << answer.result().choices[0].text << '\n';
} catch (const paceline::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
