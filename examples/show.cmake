# Prints each chat request of REQUESTS with its answer from ANSWERS, for `make run`. This is CMake
# because that is the one reader of JSON that a machine which built Paceline is sure to have.
cmake_minimum_required(VERSION 3.25)

function(read_lines_as_array path result)
  file(READ "${path}" text)
  string(STRIP "${text}" text)
  string(REPLACE "\n" "," text "${text}")
  set(${result} "[${text}]" PARENT_SCOPE)
endfunction()

read_lines_as_array("${REQUESTS}" requests)
read_lines_as_array("${ANSWERS}" answers)
string(JSON count LENGTH "${requests}")
math(EXPR last "${count} - 1")
foreach(line RANGE ${last})
  string(JSON turns LENGTH "${requests}" ${line} messages)
  math(EXPR last_turn "${turns} - 1")
  string(JSON question GET "${requests}" ${line} messages ${last_turn} content)
  string(JSON answer GET "${answers}" ${line} choices 0 message content)
  execute_process(COMMAND "${CMAKE_COMMAND}" -E echo "\n> ${question}\n${answer}")
endforeach()
