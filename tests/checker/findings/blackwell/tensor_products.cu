// tcgen05.mma in one block: what must be over before its stage or its accumulator is used.
#include "../scenario.hpp"
#include "tcgen05.cuh"

using scenario::zeros;

namespace {

enum class mistake {
  none,
  no_proxy_fence,
  unwritten_stage,
  adds_at_first,
  stage_reused,
  no_wait_for_commit,
  no_fence_after_commit,
  no_wait_for_load,
  load_only_used,
  copy_over_product,
  freed_under_product,
  descriptor_of_wgmma,
  no_such_shape,
};

/// One thread multiplies twice. Between the two products, every warp reads the accumulator and refills the stage.
__global__ void multiply_twice(int* out, mistake made) {
  __shared__ raw::stage stage;
  __shared__ raw::barrier done;
  __shared__ unsigned address;
  if (threadIdx.x < 32) raw::allocate(&address, raw::product_columns);
  // SITE tensor_product_without_proxy_fence
  if (made != mistake::unwritten_stage) raw::fill(stage);
  if (made != mistake::no_proxy_fence) raw::fence_proxy();
  raw::init_for_block(&done, 1);

  std::uint64_t factor = raw::descriptor_of(&stage);
  if (made == mistake::descriptor_of_wgmma) factor &= ~(std::uint64_t{1} << 46);
  const unsigned descriptor = raw::product_descriptor<1> + (made == mistake::no_such_shape ? 1 << 24 : 0);
  if (threadIdx.x == 0) {
    // SITE tensor_product_without_proxy_fence tensor_product_of_unwritten_stage first_product_adds
    // SITE stage_refilled_under_product accumulator_read_before_commit no_fence_after_commit
    // SITE copy_over_running_product descriptor_made_for_wgmma product_of_no_such_shape
    raw::multiply_into(address, factor, made == mistake::adds_at_first, descriptor);
    // SITE copy_over_running_product
    if (made == mistake::copy_over_product) raw::copy_into(address, &stage);
    raw::commit_to(&done);
  }
  raw::sync_with_fences();
  // SITE stage_refilled_under_product
  if (made == mistake::stage_reused) raw::fill(stage);
  if (made != mistake::no_wait_for_commit) raw::wait(&done, 0);
  if (made != mistake::no_fence_after_commit) raw::fence_after_sync();
  // SITE accumulator_read_before_commit no_fence_after_commit accumulator_reused_under_load load_used_but_not_awaited
  const int sum = raw::load_column(raw::own_lanes(address));
  if (made == mistake::load_only_used) out[threadIdx.x] = sum;
  if (made != mistake::no_wait_for_load && made != mistake::load_only_used) raw::wait_for_loads();
  raw::wait(&done, 0);
  raw::fill(stage);
  raw::fence_proxy();
  raw::sync_with_fences();

  if (threadIdx.x == 0) {
    // SITE accumulator_reused_under_load load_used_but_not_awaited freed_under_product
    raw::multiply_into(address, factor, false);
    raw::commit_to(&done);
  }
  __syncwarp();
  if (made != mistake::freed_under_product) raw::wait(&done, 1);
  // SITE freed_under_product
  if (threadIdx.x < 32) raw::deallocate(address, raw::product_columns);
  raw::wait(&done, 1);
  // SITE tensor_product_of_unwritten_stage first_product_adds
  out[threadIdx.x] = sum;
}

void run(bool fixed, mistake made) { multiply_twice<<<1, 128>>>(zeros(128), fixed ? mistake::none : made); }

// FINDING missing-proxy-fence: a tcgen05 operation follows an ordinary write
// ADVICE run fence.proxy.async after the ordinary accesses
SCENARIO(tensor_product_without_proxy_fence) { run(fixed, mistake::no_proxy_fence); }

// FINDING unwritten-shared: where nothing had been written
// ADVICE write every element that is read
SCENARIO(tensor_product_of_unwritten_stage) { run(fixed, mistake::unwritten_stage); }

// FINDING unwritten-tensor-memory: column 0 of tensor memory, where nothing had been written
// ADVICE must not add to it
SCENARIO(first_product_adds) { run(fixed, mistake::adds_at_first); }

// FINDING missing-wait: a tcgen05 operation may still be reading memory
// ADVICE release its stage with tcgen05.commit
SCENARIO(stage_refilled_under_product) { run(fixed, mistake::stage_reused); }

// FINDING missing-wait: a tcgen05.mma and a later tcgen05.ld meet in column 0 of
// ONCE
// ADVICE commit it to an mbarrier
SCENARIO(accumulator_read_before_commit) { run(fixed, mistake::no_wait_for_commit); }

// FINDING missing-tcgen05-fence: lacks a tcgen05.fence
// NOTE a release and an acquire say so
// ADVICE tcgen05.fence::after_thread_sync after it
SCENARIO(no_fence_after_commit) { run(fixed, mistake::no_fence_after_commit); }

// FINDING missing-wait: a tcgen05.ld and a later tcgen05.mma
// ADVICE run tcgen05.wait::ld after it
SCENARIO(accumulator_reused_under_load) { run(fixed, mistake::no_wait_for_load); }

// FINDING missing-wait: no tcgen05.wait::ld follows the load
// NOTE a value from the load has been stored
SCENARIO(load_used_but_not_awaited) { run(fixed, mistake::load_only_used); }

// FINDING missing-wait: does not list the two as pipelined
// NOTE takes its work in order
SCENARIO(copy_over_running_product) { run(fixed, mistake::copy_over_product); }

// FINDING missing-wait: a tcgen05.mma and a later tcgen05.dealloc
SCENARIO(freed_under_product) { run(fixed, mistake::freed_under_product); }

// FINDING tensor-memory-misuse: as a descriptor for wgmma does
SCENARIO(descriptor_made_for_wgmma) { run(fixed, mistake::descriptor_of_wgmma); }

// FINDING tensor-memory-misuse: has M = 144 and N = 32
SCENARIO(product_of_no_such_shape) { run(fixed, mistake::no_such_shape); }

/// One warp fills the accumulator by a copy, and the other adds a product to it. The two are pipelined, so they need fences but no wait.
__global__ void hand_over_work(bool has_fences) {
  __shared__ raw::stage stage;
  __shared__ raw::barrier done;
  __shared__ unsigned address;
  if (threadIdx.x < 32) raw::allocate(&address, raw::product_columns);
  raw::fill(stage);
  raw::fence_proxy();
  raw::init_for_block(&done, 2);
  // SITE pipelined_work_without_fences
  if (threadIdx.x == 0) raw::copy_into(address, &stage);
  has_fences ? raw::sync_with_fences() : __syncthreads();
  // SITE pipelined_work_without_fences
  if (threadIdx.x == 32) raw::multiply_into(address, raw::descriptor_of(&stage), true);
  __syncthreads();
  if (threadIdx.x % 32 == 0) raw::commit_to(&done);
  raw::wait(&done, 0);
  if (threadIdx.x < 32) raw::deallocate(address, raw::product_columns);
}

// FINDING missing-tcgen05-fence: a tcgen05.cp and a later tcgen05.mma
SCENARIO(pipelined_work_without_fences) { hand_over_work<<<1, 64>>>(fixed); }

}  // namespace
