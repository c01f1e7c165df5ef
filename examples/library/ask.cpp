// Streams a model's answer to one question:
//
//   ask MODEL QUESTION

#include <paceline/engine.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: ask MODEL QUESTION\n";
    return 2;
  }
  try {
    paceline::Engine engine(argv[1]);
    paceline::Request request;
    request.prompt = paceline::Chat{.messages = {{.role = "user", .content = argv[2]}}};
    request.params.temperature = 0;
    request.params.max_tokens = 64;

    paceline::RequestHandle answer = engine.submit(request);
    while (const auto piece = answer.read()) std::cout << piece->text << std::flush;
    std::cerr << "\nended by " << to_string(answer.result().choices[0].finish) << '\n';
  } catch (const paceline::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
