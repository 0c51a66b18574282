// Programs whose time under warpwise-check must grow in step with a count of streams, allocations, copies or launches.
// usage: PROGRAM WORKLOAD COUNT, which prints the CPU seconds that the workload took; or PROGRAM alone, which lists
// each workload with a count that suits it.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string>
#include <vector>

#include <cuda_runtime.h>

namespace {

constexpr int row_ints = 32;
constexpr std::size_t row_bytes = row_ints * sizeof(int);
/// The checker keeps a copy of this size whole, and follows shorter ones byte by byte.
constexpr std::size_t wide_bytes = 64 << 10;
constexpr std::size_t wide_ints = wide_bytes / sizeof(int);

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
  std::exit(EXIT_FAILURE);
}

__global__ void increment(int* row) { ++row[threadIdx.x]; }
__global__ void copy_row(int* to, const int* from) { to[threadIdx.x] = from[threadIdx.x]; }
__global__ void count_launch(int* counter) { atomicAdd(counter, 1); }

int* on_device(std::size_t bytes) {
  int* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  check(cudaMemset(memory, 0, bytes));
  check(cudaDeviceSynchronize());
  return memory;
}

int* pinned(std::size_t bytes) {
  int* memory = nullptr;
  check(cudaMallocHost(&memory, bytes));
  std::fill_n(memory, bytes / sizeof(int), 0);
  return memory;
}

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  return stream;
}

void launches(int count) {
  int* row = on_device(row_bytes);
  for (int i = 0; i < count; ++i) increment<<<1, row_ints>>>(row);
}

void streams_that_read(int count) {
  int *weights = on_device(row_bytes), *rows = on_device(count * row_bytes);
  for (int i = 0; i < count; ++i) copy_row<<<1, row_ints, 0, new_stream()>>>(rows + i * row_ints, weights);
}

void streams_that_add(int count) {
  int* counter = on_device(sizeof(int));
  for (int i = 0; i < count; ++i) count_launch<<<1, 1, 0, new_stream()>>>(counter);
}

void streams_that_copy(int count) {
  int* rows = on_device(count * wide_bytes);
  for (int i = 0; i < count; ++i) {
    int* own = rows + i * wide_ints;
    cudaStream_t stream = new_stream();
    check(cudaMemsetAsync(own, 1, wide_bytes, stream));
    increment<<<1, row_ints, 0, stream>>>(own);
  }
}

void streams_that_copy_one_source(int count) {
  int *source = on_device(wide_bytes), *rows = on_device(count * wide_bytes);
  for (int i = 0; i < count; ++i) {
    check(cudaMemcpyAsync(rows + i * wide_ints, source, wide_bytes, cudaMemcpyDeviceToDevice, new_stream()));
  }
}

void streams_waited_for_in_turn(int count) {
  int* rows = on_device(count * row_bytes);
  std::vector<cudaStream_t> streams(count);
  std::generate(streams.begin(), streams.end(), new_stream);
  for (int round = 0; round < 2; ++round) {
    for (int i = 0; i < count; ++i) increment<<<1, row_ints, 0, streams[i]>>>(rows + i * row_ints);
    for (cudaStream_t each : streams) check(cudaStreamSynchronize(each));
  }
}

void idle_streams(int count) {
  int* row = on_device(row_bytes);
  for (int i = 0; i < count; ++i) {
    increment<<<1, row_ints, 0, new_stream()>>>(row);
    increment<<<1, row_ints>>>(row);
    check(cudaFree(on_device(row_bytes)));
  }
}

void events(int count) {
  int* row = on_device(row_bytes);
  const cudaStream_t streams[] = {new_stream(), new_stream()};
  for (int i = 0; i < count; ++i) {
    cudaEvent_t done = nullptr;
    check(cudaEventCreate(&done));
    increment<<<1, row_ints, 0, streams[i % 2]>>>(row);
    check(cudaEventRecord(done, streams[i % 2]));
    check(cudaStreamWaitEvent(streams[1 - i % 2], done));
  }
}

void graph_nodes(int count) {
  int* row = on_device(row_bytes);
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < count; ++i) increment<<<1, row_ints, 0, stream>>>(row);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&instance, graph));
  check(cudaGraphLaunch(instance, stream));
}

void device_allocations(int count) {
  int* weights = on_device(row_bytes);
  for (int i = 0; i < count; ++i) {
    int* row = nullptr;
    check(cudaMalloc(&row, row_bytes));
    copy_row<<<1, row_ints>>>(row, weights);
  }
}

void pinned_allocations(int count) {
  int* row = on_device(row_bytes);
  for (int i = 0; i < count; ++i) {
    check(cudaMemcpyAsync(row, pinned(row_bytes), row_bytes, cudaMemcpyHostToDevice));
    check(cudaStreamSynchronize(nullptr));
  }
}

void use_in_turn(const std::vector<int*>& rows) {
  for (int* row : rows) {
    row[0] = 0;
    increment<<<1, row_ints>>>(row);
    check(cudaDeviceSynchronize());
    if (row[0] != 1) std::exit(EXIT_FAILURE);
  }
}

void managed_allocations(int count) {
  std::vector<int*> rows(count);
  for (int*& each : rows) check(cudaMallocManaged(&each, row_bytes));
  use_in_turn(rows);
}

void registered_allocations(int count) {
  for (int i = 0; i < count; ++i) {
    auto* row = static_cast<int*>(std::calloc(3, 4096));
    check(cudaHostRegister(row, row_bytes, cudaHostRegisterDefault));
    use_in_turn({row});
  }
}

template <std::size_t Bytes>
void pending_copies(int count) {
  int *from = pinned(count * Bytes), *to = on_device(count * Bytes);
  for (std::size_t at = 0; at < count * Bytes / sizeof(int); at += Bytes / sizeof(int)) {
    from[at] = 1;
    check(cudaMemcpyAsync(to + at, from + at, Bytes, cudaMemcpyHostToDevice));
  }
}

void waits_beside_pinned_memory(int count) {
  int *row = on_device(row_bytes), *spare = pinned(count * 4096UL);
  for (int i = 0; i < count; ++i) {
    increment<<<1, row_ints>>>(row);
    check(cudaDeviceSynchronize());
    spare[i] = i;
  }
}

void host_accesses(int count) {
  volatile int* halves = pinned(2 * count * sizeof(int));
  check(cudaMemcpyAsync(on_device(count * sizeof(int)), const_cast<int*>(halves), count * sizeof(int),
                        cudaMemcpyHostToDevice));
  for (int i = 0; i < count; ++i) halves[count + i] = halves[i];
}

struct workload {
  const char* name;
  void (*run)(int count);
  int count;
};

constexpr workload workloads[] = {
    {"launches", launches, 2000},
    {"streams_that_read", streams_that_read, 1000},
    {"streams_that_add", streams_that_add, 1000},
    {"streams_that_copy", streams_that_copy, 1000},
    {"streams_that_copy_one_source", streams_that_copy_one_source, 300},
    {"streams_waited_for_in_turn", streams_waited_for_in_turn, 1000},
    {"idle_streams", idle_streams, 500},
    {"events", events, 2000},
    {"graph_nodes", graph_nodes, 2000},
    {"device_allocations", device_allocations, 1000},
    {"pinned_allocations", pinned_allocations, 500},
    {"managed_allocations", managed_allocations, 500},
    {"registered_allocations", registered_allocations, 300},
    {"pending_copies", pending_copies<row_bytes>, 1000},
    {"pending_wide_copies", pending_copies<wide_bytes>, 200},
    {"waits_beside_pinned_memory", waits_beside_pinned_memory, 500},
    {"host_accesses", host_accesses, 100'000},
};

}  // namespace

int main(int argc, char** argv) {
  for (const workload& each : workloads) {
    if (argc == 1) std::printf("%s %d\n", each.name, each.count);
    if (argc != 3 || argv[1] != std::string(each.name)) continue;
    // The first launch also parses the kernels.
    launches(1);
    check(cudaDeviceSynchronize());
    const std::clock_t start = std::clock();
    each.run(std::stoi(argv[2]));
    check(cudaDeviceSynchronize());
    std::printf("%.6f\n", static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
    return EXIT_SUCCESS;
  }
  if (argc != 1) std::fprintf(stderr, "usage: %s [WORKLOAD COUNT]\n", argv[0]);
  return argc == 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
