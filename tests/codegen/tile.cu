#include <warpwise/float_formats.cuh>
#include <warpwise/tile.cuh>

namespace ww = warpwise;
using wide = ww::swizzled_tile<short, 16, 128>;
using cube = ww::tile<float, 2, 4, 8>;

// CHECK ptx sm>=90 x2: cp\.async\.bulk\.tensor\.2d\.shared::c
// CHECK ptx sm>=90 x1: expect_tx
// CHECK ptx sm>=90 x2: cp\.async\.bulk\.tensor\.2d\.global
// CHECK sass sm>=90 x0: \b(LDG|STG)\b
// CHECK ptx sm<90 x0: cp\.async\.bulk
extern "C" __global__ void one_copy_for_each_panel(const __grid_constant__ ww::tensor_map<wide> map) {
  __shared__ wide staged;
  __shared__ ww::barrier<ww::scope::block> bar;
  const ww::block<64> all;
  ww::init(all, bar, 64);
  ww::load_tile(all, staged, map, {0, 0}, bar);
  bar.arrive_and_wait();
  ww::store_tile(all, map, {16, 0}, staged);
  ww::commit_bulk();
  ww::wait_bulk_read<0>(all);
}

// CHECK ptx sm>=90 x1: fence\.proxy\.tensormap::generic\.acquire
// CHECK ptx sm>=90 x1: cp\.async\.bulk\.prefetch\.tensor\.3d
// CHECK ptx sm>=90 x1: cp\.reduce\.async\.bulk\.tensor\.3d.*\.add
// CHECK ptx sm<90: atom.*\.cas
extern "C" __global__ void a_sum_by_a_map_in_memory(const ww::tensor_map<cube>* map) {
  __shared__ cube staged;
  ww::acquire_tensor_map(*map);
  ww::prefetch_tile(*map, {0, 0, 0});
  staged(threadIdx.x / 32, threadIdx.x / 8 % 4, threadIdx.x % 8) = 1;
  ww::update_tile(ww::block<64>{}, *map, {0, 0, 0}, staged, ww::op::sum);
  ww::commit_bulk();
  ww::wait_bulk_read<0>(ww::block<64>{});
}

// CHECK ptx x1: ldmatrix.*\.x4\.trans
// CHECK ptx sm>=90 x1: stmatrix.*\.x4
// CHECK sass sm>=90 x0: SHFL
// CHECK ptx x0: setmaxnreg
extern "C" __global__ void matrices_are_one_instruction() {
  auto& staged = ww::shared_at<wide>();
  ww::grow_registers<232>();
  ww::store_matrices(ww::warp{}, staged, 0, 16, ww::load_matrices(ww::warp{}, staged, 0, 0, ww::transposed));
}

// CHECK ptx sm>=80 x2: mma\.sync\.aligned\.m16n8k16
// CHECK sass sm>=80 x0: SHFL
extern "C" __global__ void one_product_for_every_four_terms(ww::vec<float, 4>* sums,
                                                            const ww::vec<__nv_bfloat16, 8>* terms) {
  ww::vec<float, 4> own{};
  ww::multiply_add(ww::warp{}, own, terms[threadIdx.x], terms[threadIdx.x + 32], terms[threadIdx.x + 64]);
  sums[threadIdx.x] = own;
}

// CHECK ptx sm>=90 x1: cp\.async\.bulk\.shared
// CHECK ptx x0: griddepcontrol
extern "C" __global__ void a_constant_stream_does_not_wait(const float* values) {
  const ww::stream<ww::vec<float, 4>> items(ww::block<32>{}, {2}, 1);
  items.feed_from(ww::constant(values)).load(0, 4);
}

// CHECK ptx sm>=90 x1: griddepcontrol\.wait
extern "C" __global__ void any_other_stream_waits(const float* values) {
  const ww::stream<ww::vec<float, 4>> items(ww::block<32>{}, {2}, 1);
  items.feed_from(values).load(0, 4);
}
