cmake_minimum_required(VERSION 3.25)
project(ask LANGUAGES CXX)

find_package(paceline 0.1 REQUIRED)
add_executable(ask ask.cpp)
target_link_libraries(ask PRIVATE paceline::paceline)
