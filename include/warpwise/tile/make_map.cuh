// Making a tensor map on the host. It finds the driver's encoder at run time, so a program need not link to the driver.
#pragma once

#include <cuda.h>

#include <warpwise/host.cuh>
#include <warpwise/memory/operations.cuh>
#include <warpwise/tile/tensor_map.cuh>

namespace warpwise {

/// For `make_tensor_map`.
struct tensor_map_options {
  /// A load gives NaN outside the tensor, and not zero. Only for floats of 2 bytes or more.
  bool fill_with_nan = false;
  /// L2 fetches this many bytes at a time: 0, 64, 128 or 256.
  int l2_prefetch_bytes = 128;
};

namespace detail {

template <class T>
constexpr CUtensorMapDataType map_data_type() {
  if (is_same<T, float>) return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  if (is_same<T, double>) return CU_TENSOR_MAP_DATA_TYPE_FLOAT64;
  if (is_same<T, __half>) return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  if (is_same<T, __nv_bfloat16>) return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  if (sizeof(T) == 8) return is_signed<T> ? CU_TENSOR_MAP_DATA_TYPE_INT64 : CU_TENSOR_MAP_DATA_TYPE_UINT64;
  if (sizeof(T) == 4) return is_signed<T> ? CU_TENSOR_MAP_DATA_TYPE_INT32 : CU_TENSOR_MAP_DATA_TYPE_UINT32;
  return sizeof(T) == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT8;
}

inline cudaError_t find_encoder(decltype(&cuTensorMapEncodeTiled)& encoder) {
  auto* found = reinterpret_cast<void**>(&encoder);
#if CUDART_VERSION >= 12050
  return cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", found, 12000, cudaEnableDefault, nullptr);
#else
  return cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", found, cudaEnableDefault, nullptr);
#endif
}

template <class Tile, class View>
status encode(void* into, const View& tensor, const tensor_map_options& options) {
  decltype(&cuTensorMapEncodeTiled) encoder = nullptr;
  if (const status found = find_encoder(encoder); !found.ok()) return found;
  if (encoder == nullptr) return {cudaErrorInsufficientDriver, "the driver has no tensor maps"};

  // The driver counts from the innermost dimension.
  cuuint64_t sizes[Tile::rank], strides[Tile::rank + 1] = {};
  cuuint32_t box[Tile::rank], steps[Tile::rank];
  for (int i = 0, own = Tile::rank - 1; own >= 0; ++i, --own) {
    sizes[i] = tensor.sizes[own];
    strides[i] = stride_bytes(tensor, own);
    box[i] = i == 0 ? Tile::panel_columns : Tile::size(own);
    steps[i] = 1;
  }
  const CUresult result = encoder(static_cast<CUtensorMap*>(into), map_data_type<typename Tile::value_type>(),
                                  Tile::rank, const_cast<typename Tile::value_type*>(tensor.data), sizes,
                                  strides + 1, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                  static_cast<CUtensorMapSwizzle>(min(Tile::swizzle_bytes / 32, 3)),
                                  static_cast<CUtensorMapL2promotion>(min(options.l2_prefetch_bytes / 64, 3)),
                                  options.fill_with_nan ? CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA
                                                        : CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return require_that(result == CUDA_SUCCESS, "the driver refused the tensor map");
}

}  // namespace detail

/// Fills the map for the current device, or names the rule that the tensor breaks and leaves the map as it was. The pointer and
/// every stride but the last are multiples of 16 bytes, and so are the rows, unless the Tile is const. It allocates nothing, and works during graph capture.
template <class Tile>
status make_tensor_map(tensor_map<Tile>& map, const typename tensor_map<Tile>::view& tensor,
                       const tensor_map_options& options = {}) {
  using namespace detail;
  if (const char* rule = broken_rule(tensor)) return invalid_argument(rule);
  const int prefetch = options.l2_prefetch_bytes;
  int device = 0, major = 0, room = 0;
  status result = first_error(
      {require_that(!options.fill_with_nan || (is_float<typename Tile::value_type> &&
                                               !float_layout<typename Tile::value_type>::is_pair),
                    "fill_with_nan needs elements of f16, bf16, float or double"),
       require_that(prefetch == 0 || prefetch == 64 || prefetch == 128 || prefetch == 256,
                    "l2_prefetch_bytes is not 0, 64, 128 or 256"),
       // Setting the device starts the context that the encoder needs.
       cudaGetDevice(&device), cudaSetDevice(device),
       cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device),
       cudaDeviceGetAttribute(&room, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
       require_that(Tile::byte_count <= room, "the tile is larger than a block's shared memory")});
  tensor_map<Tile> made{};
  if (result.ok() && major >= 9) result = encode<Tile>(map_access::encoded(made), tensor, options);
  if (!result.ok()) return result;
  if (has_allocation_class(major)) fit_allocation_class(map_access::encoded(made), tensor);
  map_access::tensor(made) = tensor;
  map_access::fills_with_nan(made) = options.fill_with_nan;
  map = made;
  return {};
}

/// The same for a matrix.
template <class Tile, class T>
status make_tensor_map(tensor_map<Tile>& map, const matrix<T>& values,
                       const tensor_map_options& options = {}) {
  static_assert(Tile::rank == 2,
                "warpwise: a matrix goes with a tile of two sizes; for others pass a tensor_view");
  if (const status checked = validate(matrix<typename tensor_map<Tile>::value_type>(values)); !checked.ok())
    return checked;
  return make_tensor_map(map, {values.data, {values.rows, values.columns}, {values.stride, 1}}, options);
}

}  // namespace warpwise
