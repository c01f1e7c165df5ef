// Drives the engine step by step. Four requests join the running batch, one at each step.

#include <paceline/engine.h>

#include <iostream>
#include <vector>

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: continuous_batching MODEL PROMPT\n";
    return 2;
  }
  paceline::Engine engine(argv[1], {.own_thread = false});
  std::vector<paceline::RequestHandle> answers;
  for (int seed = 0; seed < 4; ++seed) {
    answers.push_back(
        engine.submit({argv[2], {.max_tokens = 100, .seed = seed, .temperature = 0.8F}}));
    engine.step();
  }
  while (engine.step()) {
  }
  for (const auto& answer : answers) {
    std::cout << answer.result().seed << ": " << answer.result().choices[0].text << '\n';
  }
  std::cerr << engine.stats().generated_tokens << " tokens in " << engine.stats().steps
            << " steps\n";
} catch (const paceline::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
