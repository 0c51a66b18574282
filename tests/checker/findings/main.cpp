#include "scenario.hpp"

namespace {

void print_buffers() {
  for (const auto& [memory, size] : scenario::buffers) {
    std::vector<int> words(size / sizeof(int));
    scenario::check(cudaMemcpy(words.data(), memory, words.size() * sizeof(int), cudaMemcpyDeviceToHost));
    for (const int each : words) std::printf("%d\n", each);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3 || scenario::all().count(argv[1]) == 0) {
    std::fprintf(stderr, "usage: %s SCENARIO wrong|fixed [print]\n", argv[0]);
    return EXIT_FAILURE;
  }
  scenario::all()[argv[1]](std::string(argv[2]) == "fixed");
  scenario::check(cudaGetLastError());
  scenario::check(cudaDeviceSynchronize());
  if (argc > 3) print_buffers();
}
