#include <warpwise/kernels/gather_scatter.cuh>

namespace ww = warpwise;

struct counted {
  __device__ counted(const counted&);
};

__global__ void accesses(float* p, const float* constant, volatile float* changing, counted* object) {
  // ERROR: moves 1 to 32 bytes
  ww::load_vec<9>(p);
  // ERROR: moves 1 to 32 bytes
  ww::store(p, ww::vec<float, 16>{});
  // ERROR: needs at least one element
  ww::load_vec<0>(p);
  // ERROR: specialise warpwise::is_bit_copyable
  ww::load(object);
  // ERROR: not volatile
  ww::load(changing);
  // ERROR: pointer to const
  ww::store(constant, 1);
  // ERROR: an access takes only the options
  ww::load(p, 16);
  // ERROR: an access takes only the options
  ww::load(p, ww::unroll<2>);
  // ERROR: write acquire<scope::device> for a load
  ww::load(p, ww::scope::device);
  // ERROR: release<scope::device> for a store
  ww::store(p, 1, ww::scope::device);
  // ERROR: such as relaxed<scope::device>
  ww::fetch_add(p, 1, ww::scope::device);
  // ERROR: the condition comes first, and is a bool
  ww::load_vec_or<4>(0.F, p, threadIdx.x == 0);
  // ERROR: the condition comes first, and is a bool
  ww::load_or(0, p, threadIdx.x == 0, ww::read_only);
  // ERROR: the condition comes first, and is a bool
  ww::store_if(threadIdx.x, p, ww::vec<float, 4>{});
  // ERROR: the condition comes first, and is a bool
  ww::store_if(*constant, p, threadIdx.x == 0);
  // ERROR: the condition comes first, and is a bool
  ww::copy_async_if(threadIdx.x, ww::thread{}, p, constant, 16);
  // ERROR: the condition comes first, and is a bool
  ww::copy_async_or_zero(threadIdx.x % 2, ww::thread{}, p, constant, 16);
  // ERROR: at most one each
  ww::load(p, ww::cache::all, ww::cache::l2);
  // ERROR: at most one each
  ww::load(p, ww::l2::prefetch_64, ww::l2::prefetch_128);
  // ERROR: at most one each
  ww::store(p, 1, ww::space::global, ww::space::shared);
  // ERROR: a cache:: option or an l1:: option, not both
  ww::load(p, ww::cache::streaming, ww::l1::no_allocate);
  // ERROR: shared memory has no cache
  ww::load(p, ww::space::shared, ww::read_only);
  // ERROR: a load takes cache::all, l2, streaming or last_use
  ww::load_or(true, p, 0, ww::cache::write_back);
  // ERROR: not last_use
  ww::load(p, ww::read_only, ww::cache::last_use);
  // ERROR: a store takes cache::write_back, l2, streaming or write_through
  ww::store_if(true, p, 1, ww::cache::all);
  // ERROR: are for loads
  ww::store(p, 1, ww::read_only);
  // ERROR: are for loads
  ww::store(p, 1, ww::l2::prefetch_128);
  // ERROR: aligned<N> takes a power of two
  ww::load(p, ww::aligned<12>);
  // ERROR: byteswap takes an integer
  ww::byteswap(*p);
  // ERROR: include <warpwise/float_formats.cuh>
  ww::convert<double>(*p);
  // ERROR: two scalars, or two vecs of one length
  ww::accumulate(*p, ww::vec<float, 2>{});
  // ERROR: a bulk size is a multiple of 16
  ww::prefetch_bulk(p, ww::bytes<24>);
}

__global__ void copies(float* p, const float* constant) {
  // ERROR: from(load options) and to(store options)
  ww::copy(ww::warp{}, p, constant, 64, ww::read_only);
  // ERROR: are for loads
  ww::copy(ww::warp{}, p, constant, 64, ww::to(ww::read_only));
  // ERROR: put it outside from() and to()
  ww::copy(ww::warp{}, p, constant, 64, ww::from(ww::aligned<16>));
  // ERROR: at most one aligned<N> and one unroll<N>
  ww::copy(ww::warp{}, p, constant, 64, ww::unroll<2>, ww::unroll<4>);
  // ERROR: unroll<N> takes a count of at least 1
  ww::copy(ww::warp{}, p, constant, 64, ww::unroll<0>);
  // ERROR: pointer to const
  ww::copy(ww::warp{}, constant, p, 64);
  // ERROR: the size is a count of bytes
  ww::copy(ww::warp{}, p, constant, ww::aligned<16>);
  // ERROR: a multiple of sizeof(T)
  ww::fill(ww::warp{}, p, 0, ww::bytes<6>);
  // ERROR: write fill(group, destination, value, size)
  ww::fill(ww::warp{}, p, 128, 0);
  ww::fill(ww::warp{}, p, 0, 128);
  // ERROR: takes its size as bytes<N>
  ww::load_bytes(ww::warp{}, p, 64);
  // ERROR: needs a group of constant size
  ww::load_bytes(ww::block<>{}, p, ww::bytes<64>);
  // ERROR: a group of the size that load_bytes had
  ww::store_bytes(ww::lanes<8>{}, p, ww::load_bytes(ww::warp{}, p, ww::bytes<64>));
}

__global__ void groups() {
  // ERROR: must be powers of two
  ww::sync(ww::lanes<6>{});
  // ERROR: must fit in a warp
  ww::sync(ww::lanes<8, 8>{});
  // ERROR: barrier_id<N> takes 1 to 15
  ww::sync(ww::warps<2>{0, ww::barrier_id<16>});
  // ERROR: barrier_id<N> takes 1 to 15
  ww::sync(ww::warps<2>{0, ww::barrier_id<0>});
  // ERROR: counts warps, not threads
  ww::sync(ww::warps<48>{0, ww::barrier_id<1>});
  // ERROR: write warps<N>{first, id} or warps<>{first, count, id}
  ww::sync(ww::warps<>{0, ww::barrier_id<1>});
  // ERROR: write warps<N>{first, id} or warps<>{first, count, id}
  ww::sync(ww::warps<2>{0, 2, 1});
  // ERROR: at most 1024 threads
  ww::sync(ww::block<2048>{});
}

bool launchers(ww::rows rows, const short* narrow, const int* indices) {
  // ERROR: 32- or 64-bit integers
  return ww::gather_rows(rows, rows, narrow, 1, nullptr).ok();
  // ERROR: deleted function
  return !ww::gather_rows(rows, rows, indices, 1, nullptr);
  return true;
}
