#include "cli/run.h"

int main(int argc, char** argv) { return paceline::cli::run(argc, argv); }
