cmake_minimum_required(VERSION 3.10)
project(consumer C)

find_package(armci 0.1 REQUIRED)
add_executable(ring ring.c)
target_link_libraries(ring armci::armci)
