// The host's own loads and stores, beside copies and kernels that it has not waited for.
#include <atomic>
#include <csignal>
#include <cstring>
#include <ctime>
#include <future>
#include <thread>
#include <vector>

#include <fcntl.h>
#include <unistd.h>

#include "host_memory.cuh"

using scenario::check;
using scenario::expect;
using scenario::managed;
using scenario::new_stream;
using scenario::pinned;
using scenario::zeros;

namespace {

constexpr int page_ints = 1024;
volatile int sink;

__global__ void set(int* values, int value) {
  // SITE managed_read_too_soon mapped_read_too_soon sleep_is_no_wait wait_for_other_stream variable_read_too_soon
  // SITE read_after_other_work read_by_other_thread two_writers struct_copied_too_soon file_written_too_soon
  values[threadIdx.x] = value;
}

__global__ void copy_one(const int* from, int* to) {
  // SITE input_changed_after_launch input_changed_after_other_work file_read_too_soon
  // SITE read_only_source_refilled host_function_in_other_stream
  *to = *from;
}

void copy_back(int* to, const int* from, std::size_t count, cudaStream_t stream) {
  // SITE result_read_before_copy large_result_read_before_copy registered_read_before_copy event_too_early
  // SITE exit_without_any_wait assertion_on_stale_value
  // SITE registered_vector_read_before_copy registered_array_read_before_copy read_beside_registered_vector
  // SITE sleep_beside_host_function work_beside_host_function other_wait_beside_host_function
  // SITE read_while_host_function_runs query_is_ignored result_read_again_and_again pageable_read_before_wait
  check(cudaMemcpyAsync(to, from, count * sizeof(int), cudaMemcpyDeviceToHost, stream));
}

int read(const int* at) {
  // SITE result_read_before_copy large_result_read_before_copy registered_read_before_copy event_too_early
  // SITE managed_read_too_soon mapped_read_too_soon sleep_is_no_wait wait_for_other_stream variable_read_too_soon
  // SITE read_after_other_work read_by_other_thread exit_without_any_wait assertion_on_stale_value
  // SITE sum_read_too_soon graph_result_read_too_soon peer_copy_does_not_block
  // SITE registered_vector_read_before_copy registered_array_read_before_copy read_beside_registered_vector
  // SITE sleep_beside_host_function work_beside_host_function other_wait_beside_host_function
  // SITE read_while_host_function_runs query_is_ignored result_read_again_and_again pageable_read_before_wait
  // SITE read_while_other_thread_waits
  return sink = *at;
}

void write(int* at, int value) {
  // SITE source_refilled_under_copy input_changed_after_launch input_changed_after_other_work two_writers
  // SITE read_only_source_refilled host_function_in_other_stream
  *at = value;
}

int* sevens(std::size_t count) {
  int* values = zeros(count);
  set<<<1, 1>>>(values + count - 1, 7);
  check(cudaDeviceSynchronize());
  return values;
}

void read_after_copy(bool fixed, int* result, std::size_t count, void (*in_place_of_wait)() = [] {}) {
  cudaStream_t stream = new_stream();
  copy_back(result, sevens(count), count, stream);
  fixed ? check(cudaStreamSynchronize(stream)) : in_place_of_wait();
  expect(read(result + count - 1) == 7 || !fixed);
}

// votca/xtp#391
// FINDING host-race: the host reads memory at offset 0 of a pinned allocation .* which cudaMemcpy writes
// ADVICE cudaStreamSynchronize
SCENARIO(result_read_before_copy) { read_after_copy(fixed, pinned(1), 1); }

// FINDING host-race: which cudaMemcpy writes
SCENARIO(large_result_read_before_copy) { read_after_copy(fixed, pinned(1 << 20), 1 << 20); }

// FINDING host-race: which cudaMemcpy writes
SCENARIO(registered_read_before_copy) {
  auto* result = static_cast<int*>(std::aligned_alloc(4096, 4096));
  check(cudaHostRegister(result, 4096, cudaHostRegisterDefault));
  read_after_copy(fixed, result, page_ints);
}

// FINDING host-race: which cudaMemcpy writes
SCENARIO(registered_vector_read_before_copy) {
  std::vector<int> before(3), result(100), after(3);
  check(cudaHostRegister(result.data(), result.size() * sizeof(int), cudaHostRegisterDefault));
  read_after_copy(fixed, result.data(), result.size());
  check(cudaHostUnregister(result.data()));
}

// FINDING host-race: which cudaMemcpy writes
SCENARIO(registered_array_read_before_copy) {
  static int result[5];
  check(cudaHostRegister(result, sizeof result, cudaHostRegisterDefault));
  read_after_copy(fixed, result, 5);
}

// FINDING host-race: which cudaMemcpy writes
SCENARIO(read_beside_registered_vector) {
  std::vector<int> other(100);
  check(cudaHostRegister(other.data(), other.size() * sizeof(int), cudaHostRegisterDefault));
  read_after_copy(fixed, pinned(1), 1, [] { usleep(50'000); });
  check(cudaHostUnregister(other.data()));
}

// FINDING host-race: the host writes memory .* which a kernel reads
SCENARIO(read_only_source_refilled) {
  auto* source = static_cast<int*>(std::calloc(1, sizeof(int)));
  check(cudaHostRegister(source, sizeof(int), cudaHostRegisterReadOnly));
  copy_one<<<1, 1>>>(source, zeros(1));
  if (fixed) check(cudaDeviceSynchronize());
  write(source, 1);
}

// FINDING host-race: the host reads pageable memory, which cudaMemcpyAsync writes
// ADVICE cudaStreamSynchronize
SCENARIO(pageable_read_before_wait) { read_after_copy(fixed, std::vector<int>(100).data(), 100); }

// FINDING host-race: which cudaMemcpy writes
SCENARIO(query_is_ignored) {
  int* result = pinned(1);
  copy_back(result, sevens(1), 1, nullptr);
  while (cudaStreamQuery(nullptr) == cudaErrorNotReady && fixed) continue;
  expect(read(result) == 7 || !fixed);
}

// FINDING host-race: which cudaMemcpy writes
SCENARIO(result_read_again_and_again) {
  int* factor = pinned(1);
  std::vector<int> values(300, 1);
  copy_back(factor, sevens(1), 1, nullptr);
  if (fixed) check(cudaDeviceSynchronize());
  for (int& each : values) each *= read(factor);
}

/// The host function says when the copy is done, but only the twin listens.
template <class Meanwhile>
void read_beside_host_function(bool fixed, Meanwhile in_place_of_wait) {
  static std::promise<void> copied;
  int *values = sevens(1), *result = pinned(1);
  cudaStream_t stream = new_stream();
  copy_back(result, values, 1, stream);
  check(cudaLaunchHostFunc(stream, [](void*) { copied.set_value(); }, nullptr));
  fixed ? copied.get_future().wait() : in_place_of_wait();
  expect(read(result) == 7 || !fixed);
}

// FINDING host-race: which cudaMemcpy writes
SCENARIO(sleep_beside_host_function) {
  read_beside_host_function(fixed, [] { usleep(50'000); });
}

// FINDING host-race: which cudaMemcpy writes
SCENARIO(work_beside_host_function) {
  read_beside_host_function(fixed, [] {
    for (const std::clock_t end = std::clock() + CLOCKS_PER_SEC / 20; std::clock() < end;) continue;
  });
}

// FINDING host-race: which cudaMemcpy writes
SCENARIO(other_wait_beside_host_function) {
  int* spare = zeros(1);
  read_beside_host_function(fixed, [=] {
    set<<<1, 1>>>(spare, 1);
    check(cudaStreamSynchronize(nullptr));
  });
}

// FINDING host-race: which cudaMemcpy writes
SCENARIO(read_while_host_function_runs) {
  static std::promise<void> started, may_return;
  int *values = sevens(1), *result = pinned(1);
  cudaStream_t stream = new_stream();
  const auto block = [](void*) {
    started.set_value();
    may_return.get_future().wait();
  };
  check(cudaLaunchHostFunc(stream, block, nullptr));
  started.get_future().wait();
  copy_back(result, values, 1, nullptr);
  if (!fixed) read(result);
  may_return.set_value();
}

// FINDING host-race: the host writes memory .* which a kernel reads
SCENARIO(host_function_in_other_stream) {
  int *input = pinned(1), *output = zeros(1);
  cudaStream_t stream = new_stream();
  check(cudaLaunchHostFunc(stream, [](void* at) { write(static_cast<int*>(at), 1); }, input));
  copy_one<<<1, 1, 0, fixed ? stream : new_stream()>>>(input, output);
}

__global__ void set_and_wait(int* value, const volatile int* flag) {
  // SITE read_while_other_thread_waits
  *value = 7;
  while (*flag == 0) continue;
}

// FINDING host-race: which a kernel writes
SCENARIO(read_while_other_thread_waits) {
  int* words = pinned(3);
  set_and_wait<<<1, 1>>>(words, words + 1);
  std::thread waiter([] { check(cudaDeviceSynchronize()); });
  usleep(5000);
  read(words + (fixed ? 2 : 0));
  *static_cast<volatile int*>(words + 1) = 1;
  waiter.join();
}

// FINDING host-race: which cudaMemcpy writes
// ADVICE cudaEventSynchronize
SCENARIO(event_too_early) {
  int *values = sevens(1), *result = pinned(1);
  cudaEvent_t done = nullptr;
  check(cudaEventCreate(&done));
  if (!fixed) check(cudaEventRecord(done));
  copy_back(result, values, 1, nullptr);
  if (fixed) check(cudaEventRecord(done));
  check(cudaEventSynchronize(done));
  expect(read(result) == 7 || !fixed);
}

// FINDING host-race: which cudaMemcpy writes
SCENARIO(exit_without_any_wait) {
  read_after_copy(fixed, pinned(1), 1);
  std::exit(EXIT_SUCCESS);
}

// FINDING host-race: which cudaMemcpy writes
SCENARIO(assertion_on_stale_value) {
  int* result = pinned(1);
  copy_back(result, sevens(1), 1, nullptr);
  if (fixed) check(cudaDeviceSynchronize());
  if (read(result) != 7) std::abort();
}

// FINDING host-race: which cudaMemcpyPeer writes
SCENARIO(peer_copy_does_not_block) {
  int *values = sevens(1), *result = managed(1);
  // SITE peer_copy_does_not_block
  check(cudaMemcpyPeer(result, 0, values, 0, sizeof(int)));
  if (fixed) check(cudaDeviceSynchronize());
  expect(read(result) == 7 || !fixed);
}

// FINDING host-race: the host writes memory .* which cudaMemcpy reads
SCENARIO(source_refilled_under_copy) {
  int *source = pinned(4), *values = zeros(4);
  // SITE source_refilled_under_copy
  check(cudaMemcpyAsync(values, source, 4 * sizeof(int), cudaMemcpyHostToDevice));
  if (fixed) check(cudaStreamSynchronize(nullptr));
  write(source + 3, 1);
}

// FINDING host-race: which cudaMemset writes
SCENARIO(graph_result_read_too_soon) {
  int* result = pinned(1);
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  // SITE graph_result_read_too_soon
  check(cudaMemsetAsync(result, 1, sizeof(int), stream));
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&instance, graph));
  for (const bool waits : {true, fixed}) {
    check(cudaGraphLaunch(instance, stream));
    if (waits) check(cudaStreamSynchronize(stream));
    read(result);
  }
}

template <class Wait>
void read_after_kernel(bool fixed, int* values, Wait in_place_of_wait) {
  cudaStream_t stream = new_stream();
  set<<<1, 32, 0, stream>>>(values, 7);
  fixed ? check(cudaStreamSynchronize(stream)) : in_place_of_wait();
  expect(read(values + 5) == 7 || !fixed);
}

// FINDING host-race: at offset 20 of a managed allocation .* which a kernel writes
SCENARIO(managed_read_too_soon) {
  read_after_kernel(fixed, managed(32), [] {});
}

// FINDING host-race: pinned allocation .* which a kernel writes
SCENARIO(mapped_read_too_soon) {
  read_after_kernel(fixed, pinned(32), [] {});
}

// FINDING host-race: which a kernel writes
SCENARIO(sleep_is_no_wait) {
  read_after_kernel(fixed, managed(32), [] { usleep(30'000); });
}

// FINDING host-race: which a kernel writes
SCENARIO(wait_for_other_stream) {
  int* spare = zeros(32);
  read_after_kernel(fixed, managed(32), [=] {
    set<<<1, 32>>>(spare, 1);
    check(cudaStreamSynchronize(nullptr));
  });
}

// FINDING host-race: which a kernel writes
SCENARIO(read_after_other_work) {
  int* values = managed(100 * page_ints);
  read_after_kernel(fixed, values, [=] { std::fill(values + 32, values + 100 * page_ints, 1); });
}

__managed__ int managed_values[32];

// FINDING host-race: of the variable .*managed_values
SCENARIO(variable_read_too_soon) {
  read_after_kernel(fixed, managed_values, [] {});
}

// FINDING host-race: which a kernel writes
SCENARIO(read_by_other_thread) {
  int* values = managed(1);
  set<<<1, 1>>>(values, 7);
  if (fixed) check(cudaDeviceSynchronize());
  std::thread([=] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    read(values);
  }).join();
}

// FINDING host-race: the host writes memory .* which a kernel writes
SCENARIO(two_writers) {
  int* values = managed(33);
  set<<<1, 32>>>(values, 7);
  write(values + (fixed ? 32 : 31), 1);
}

// FINDING host-race: at offset 52 of
SCENARIO(struct_copied_too_soon) {
  int* values = managed(32);
  std::vector<int> copy(32);
  set<<<1, 1>>>(values + 13, 7);
  // SITE struct_copied_too_soon
  std::memcpy(copy.data(), values, (fixed ? 13 : 16) * sizeof(int));
}

__global__ void add_one(int* sum) {
  // SITE sum_read_too_soon
  atomicAdd(sum, 1);
}

// FINDING host-race: which a kernel writes
SCENARIO(sum_read_too_soon) {
  int* sum = managed(1);
  add_one<<<2, 32>>>(sum);
  if (fixed) check(cudaDeviceSynchronize());
  expect(read(sum) == 64 || !fixed);
}

void change_input(bool fixed, int others) {
  int* values = managed(others + 1);
  copy_one<<<1, 1>>>(values, zeros(1));
  // Reading beside a kernel's read is no race.
  read(values);
  std::fill_n(values + 1, others, 1);
  if (fixed) check(cudaDeviceSynchronize());
  write(values, 1);
}

// FINDING host-race: the host writes memory .* which a kernel reads
SCENARIO(input_changed_after_launch) { change_input(fixed, 0); }

// FINDING host-race: the host writes memory .* which a kernel reads
SCENARIO(input_changed_after_other_work) { change_input(fixed, 200); }

// FINDING host-race: the host reads memory .* which a kernel writes
SCENARIO(file_written_too_soon) {
  int* values = pinned(32);
  set<<<1, 32>>>(values, 7);
  if (fixed) check(cudaDeviceSynchronize());
  // SITE file_written_too_soon
  expect(::write(fileno(std::tmpfile()), values, 128) == 128);
}

// FINDING host-race: the host writes memory .* which a kernel reads
SCENARIO(file_read_too_soon) {
  int* values = pinned(32);
  copy_one<<<1, 1>>>(values + 31, zeros(1));
  const int bytes = fixed ? 124 : 128;
  // SITE file_read_too_soon
  expect(::read(open("/dev/zero", O_RDONLY), values, bytes) == bytes);
}

// The halves share a page, and each is filled, through the system or by memcpy, while the other is in flight.
SCENARIO(double_buffer) {
  constexpr int count = 5000, chunks = 6;
  int *halves = pinned(2 * count), *values = zeros(chunks * count);
  std::vector<int> all(chunks * count), back(all.size());
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<int>(i);
  std::FILE* file = std::tmpfile();
  expect(std::fwrite(all.data(), sizeof(int), all.size(), file) == all.size());
  expect(std::fseek(file, 0, SEEK_SET) == 0);
  const cudaStream_t streams[] = {new_stream(), new_stream()};
  for (int i = 0; i < chunks; ++i) {
    int* half = halves + i % 2 * count;
    check(cudaStreamSynchronize(streams[i % 2]));
    if (i < 4) expect(std::fread(half, sizeof(int), count, file) == count);
    if (i >= 4) std::memcpy(half, &all[i * count], count * sizeof(int));
    check(cudaMemcpyAsync(values + i * count, half, count * sizeof(int), cudaMemcpyHostToDevice,
                          streams[i % 2]));
  }
  check(cudaDeviceSynchronize());
  check(cudaMemcpy(back.data(), values, back.size() * sizeof(int), cudaMemcpyDeviceToHost));
  expect(back == all);
}

SCENARIO(host_function_between_copies) {
  int *buffer = pinned(1), *values = sevens(1), seen = 0;
  cudaStream_t stream = new_stream();
  copy_back(buffer, values, 1, stream);
  check(cudaLaunchHostFunc(stream, [](void* at) { ++*static_cast<int*>(at); }, buffer));
  check(cudaMemcpyAsync(values, buffer, sizeof(int), cudaMemcpyHostToDevice, stream));
  check(cudaStreamSynchronize(stream));
  check(cudaMemcpy(&seen, values, sizeof seen, cudaMemcpyDeviceToHost));
  expect(seen == 8);
}

// The halves share a page, and each stream's host function changes all of its half.
SCENARIO(host_functions_in_two_streams) {
  constexpr int count = 20 * page_ints + 8;
  int *halves = pinned(2 * count), *values = zeros(2 * count);
  for (const int first : {0, count}) {
    cudaStream_t stream = new_stream();
    copy_back(halves + first, values + first, count, stream);
    const auto add_one = [](void* half) {
      std::for_each_n(static_cast<int*>(half), count, [](int& each) { ++each; });
    };
    check(cudaLaunchHostFunc(stream, add_one, halves + first));
    check(
        cudaMemcpyAsync(values + first, halves + first, count * sizeof(int), cudaMemcpyHostToDevice, stream));
  }
  check(cudaDeviceSynchronize());
  expect(std::count(halves, halves + 2 * count, 1) == 2 * count);
}

SCENARIO(host_polls_for_host_function) {
  static std::atomic<bool> copied = false;
  int* result = pinned(1);
  copy_back(result, sevens(1), 1, nullptr);
  check(cudaLaunchHostFunc(nullptr, [](void*) { copied = true; }, nullptr));
  while (!copied) usleep(100);
  expect(read(result) == 7);
}

// The threads' vectors share pages with each other, with malloc's own data, and with the checker's.
SCENARIO(threads_with_registered_vectors) {
  std::vector<std::vector<int>> vectors(4, std::vector<int>(32));
  std::vector<std::thread> threads;
  threads.reserve(vectors.size());
  for (std::vector<int>& own : vectors) {
    threads.emplace_back([&own] {
      cudaStream_t stream = new_stream();
      check(cudaHostRegister(own.data(), own.size() * sizeof(int), cudaHostRegisterDefault));
      for (int round = 0; round < 5; ++round) {
        set<<<1, 32, 0, stream>>>(own.data(), round);
        const std::vector<int> expected(own.size(), round);
        check(cudaStreamSynchronize(stream));
        expect(own == expected);
      }
      check(cudaHostUnregister(own.data()));
    });
  }
  for (std::thread& each : threads) each.join();
}

SCENARIO(runtime_writes_to_managed_memory) {
  auto* holder = reinterpret_cast<int**>(managed(2));
  set<<<1, 1>>>(zeros(1), 7);
  check(cudaMalloc(holder, sizeof(int)));
  set<<<1, 1>>>(*holder, 7);
}

}  // namespace
