// SUFFIX a
#include <warpwise/float_formats.cuh>
#include <warpwise/warpwise.cuh>

namespace ww = warpwise;

template <class To, class From>
__device__ void convert_eight(To* to, const From* from) {
  ww::store(to, ww::convert<To>(ww::load_vec<8>(from)));
}

template <class Sum, class From>
__device__ void accumulate_eight(Sum* to, const From* from) {
  auto sums = ww::load_vec<8>(to);
  ww::accumulate(sums, ww::load_vec<8>(from));
  ww::store(to, sums);
}

// CHECK ptx sm>=80 x4: cvt\.rn\.f16x2\.f32
// CHECK sass sm>=80 x0: PRMT
extern "C" __global__ void f32_to_f16(__half* to, const float* from) { convert_eight(to, from); }

// CHECK ptx sm>=80 x4: cvt\.rn\.bf16x2\.f32
// CHECK sass sm>=80 x0: PRMT
// CHECK sass x0: BRA
extern "C" __global__ void f32_to_bf16(__nv_bfloat16* to, const float* from) { convert_eight(to, from); }

// CHECK ptx sm>=90 x4: cvt\.rn\.satfinite\.e4m3x2\.f32
// CHECK sass sm>=90 x0: PRMT|LOP3
// CHECK sass x0: BRA|F64
extern "C" __global__ void f32_to_e4m3(__nv_fp8_e4m3* to, const float* from) { convert_eight(to, from); }

// CHECK ptx sm>=90 x4: cvt\.rn\.satfinite\.e5m2x2\.f16x2
// CHECK sass sm>=90 x0: PRMT|LOP3
extern "C" __global__ void f16_to_e5m2(__nv_fp8_e5m2* to, const __half* from) { convert_eight(to, from); }

// CHECK ptx sm>=90 x4: cvt\.rn\.f16x2\.e4m3x2
// CHECK sass sm>=90 x0: LOP3|SHF
// CHECK sass x0: BRA
extern "C" __global__ void e4m3_to_f16(__half* to, const __nv_fp8_e4m3* from) { convert_eight(to, from); }

// CHECK ptx sm>=100 x4: cvt\.rn\.satfinite\.e2m1x2\.f32
// CHECK sass sm>=100 x0: PRMT|LOP3
// CHECK sass x0: BRA|F64
extern "C" __global__ void f32_to_fp4(ww::e2m1x2* to, const float* from) { convert_eight(to, from); }

// CHECK ptx sm>=100 x16: cvt\.rn\.f16x2\.e2m1x2
// CHECK sass sm>=100 x0: PRMT|LOP3|SHF
// CHECK sass x0: BRA
extern "C" __global__ void fp4_to_f16(__half* to, const ww::e2m1x2* from) {
  const auto halves =
      ww::reinterpret<ww::vec<ww::vec<__half, 8>, 4>>(ww::convert<__half>(ww::load_vec<16>(from)));
  for (int i = 0; i < 4; ++i) ww::store(to + 8 * i, halves[i]);
}

// CHECK ptx sm>=100 x4: cvt\.rp\.satfinite\.ue8m0x2\.f32
// CHECK sass sm>=100 x0: PRMT|LOP3
// CHECK sass x0: BRA
extern "C" __global__ void f32_to_ue8m0(ww::ue8m0* to, const float* from) { convert_eight(to, from); }

// CHECK ptx sm>=100 x4: cvt\.rn\.bf16x2\.ue8m0x2
// CHECK sass x0: BRA
extern "C" __global__ void ue8m0_to_f32(float* to, const ww::ue8m0* from) { convert_eight(to, from); }

// CHECK ptx x4: add\.rn\.f16x2
// CHECK sass x0: PRMT|FADD
extern "C" __global__ void f16_sums(__half* to, const __half* from) { accumulate_eight(to, from); }

// CHECK ptx sm>=80 x4: fma\.rn\.bf16x2
// CHECK sass sm>=80 x0: PRMT|FADD
extern "C" __global__ void bf16_sums(__nv_bfloat16* to, const __nv_bfloat16* from) {
  accumulate_eight(to, from);
}

// CHECK sass x8: FADD
extern "C" __global__ void f32_sums_of_bf16(float* to, const __nv_bfloat16* from) {
  accumulate_eight(to, from);
}

// CHECK ptx sm>=80 x8: fma\.rn\.bf16x2
// CHECK sass sm>=80 x0: PRMT|FADD|FMUL
extern "C" __global__ void bf16_arithmetic(__nv_bfloat16* to, const __nv_bfloat16* from) {
  ww::store(to, ww::load_vec<8>(to) * ww::load_vec<8>(from) - ww::load_vec<8>(from + 8));
}

// CHECK sass x4: HMUL2|HFMA2
// CHECK sass x0: PRMT|FMUL
extern "C" __global__ void f16_products(__half* to, const __half* from) {
  ww::store(to, ww::load_vec<8>(to) * ww::load_vec<8>(from));
}

// CHECK sass x4: FFMA
// CHECK sass x0: FMUL|FADD
extern "C" __global__ void f32_arithmetic_fuses(float* to, float scale) {
  ww::store(to, ww::load_vec<4>(to) * scale + 1);
}

// CHECK sass x1: LDG\.E\.128
// CHECK sass x1: STG\.E\.128
// CHECK sass x0: LDL|STL
extern "C" __global__ void first_elements(__half* to, const __half* from, int count) {
  ww::store_first(count, to, ww::load_first<8>(count, from, __half{}, ww::space::global), ww::space::global);
}
