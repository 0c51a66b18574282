// The source of concatenated.fatbin, whose layout only nvcc 13.5 and later can write:
//   nvcc -fatbin --concat -maxrregcount=64 -o concatenated.fatbin concatenated.cu
//        -gencode 'arch=compute_80,code=[sm_80,compute_80]' -gencode 'arch=compute_90,code=[sm_90,compute_90]'
extern "C" __global__ void write_target(int* out) {
#ifdef __CUDA_ARCH__
  *out = __CUDA_ARCH__;
#endif
}
