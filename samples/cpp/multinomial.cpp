// Samples a continuation, and prints it as it comes. Without the seed each run differs.

#include <paceline/engine.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: multinomial MODEL PROMPT\n";
    return 2;
  }
  paceline::Engine engine(argv[1]);
  auto answer = engine.submit(
      {argv[2], {.max_tokens = 100, .seed = 42, .temperature = 0.8F, .top_p = 0.95F}});
  while (const auto piece = answer.read()) std::cout << piece->text << std::flush;
  std::cout << '\n';
} catch (const paceline::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
