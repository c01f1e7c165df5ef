// Gives greedy's text from fewer passes. Guesses come from the text so far, or a draft model.

#include <paceline/engine.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3 && argc != 4) {
    std::cerr << "usage: speculative MODEL PROMPT [DRAFT_MODEL]\n";
    return 2;
  }
  paceline::Engine engine(argv[1], {.draft = {argc == 4 ? argv[3] : "lookup"}});
  const auto answer = engine.submit({argv[2], {.max_tokens = 100, .temperature = 0}});
  const paceline::Result& result = answer.result();
  std::cout << result.choices[0].text << '\n';
  std::cerr << "guesses: " << result.accepted_draft_tokens << " kept, "
            << result.rejected_draft_tokens << " thrown away\n";
} catch (const paceline::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
