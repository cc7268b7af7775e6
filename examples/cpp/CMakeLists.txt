# A project of its own, built against an installed Kiln.
cmake_minimum_required(VERSION 3.25)
project(KilnExample CXX)

find_package(Kiln 0.1 REQUIRED COMPONENTS client)

add_executable(registers registers.cc)
target_link_libraries(registers PRIVATE Kiln::client)
