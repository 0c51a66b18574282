#include "scenario.hpp"

int main(int argc, char** argv) {
  if (argc != 3 || scenario::all().count(argv[1]) == 0) {
    std::fprintf(stderr, "usage: %s SCENARIO wrong|fixed\n", argv[0]);
    return EXIT_FAILURE;
  }
  scenario::all()[argv[1]](std::string(argv[2]) == "fixed");
  scenario::check(cudaGetLastError());
  scenario::check(cudaDeviceSynchronize());
}
