// Searches with four beams, and prints the best three with their scores.

#include <paceline/engine.h>

#include <iomanip>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: beam_search MODEL PROMPT\n";
    return 2;
  }
  paceline::Engine engine(argv[1]);
  const auto answer = engine.submit({argv[2], {.n = 3, .max_tokens = 100, .num_beams = 4}});
  for (const paceline::Choice& beam : answer.result().choices) {
    std::cout << std::fixed << std::setprecision(3) << beam.score.value_or(0) << ": " << beam.text
              << '\n';
  }
} catch (const paceline::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
