cmake_minimum_required(VERSION 3.22)
project(caption LANGUAGES CXX)

find_package(limn REQUIRED)
add_executable(caption caption.cpp)
target_link_libraries(caption PRIVATE limn::limn)
