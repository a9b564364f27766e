// One number from each segment of an array, by one thread block each.

template <class Combine>
__device__ void reduce_segment(const double* values, const i64* offsets, double* out, double result, Combine combine) {
    for (i64 at = offsets[blockIdx.x] + threadIdx.x; at < offsets[blockIdx.x + 1]; at += blockDim.x)
        result = combine(result, values[at]);
    result = block_reduce(result, combine);
    if (threadIdx.x == 0) out[blockIdx.x] = result;
}

extern "C" __global__ void total(const double* values, const i64* offsets, double* out) {
    reduce_segment(values, offsets, out, 0.0, Sum());
}

extern "C" __global__ void largest(const double* values, const i64* offsets, double* out) {
    reduce_segment(values, offsets, out, -INF, Max());
}
