# All defaults: the static runtime, and whatever architecture the compiler chooses.
cmake_minimum_required(VERSION 3.18)
project(defaults LANGUAGES CUDA)
add_executable(with_runtime ../with_runtime.cu)
