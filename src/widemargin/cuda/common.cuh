// What all the programs share. Every sum has a fixed order, so that a result never depends on timing.

typedef long long i64;

#define INF __longlong_as_double(0x7ff0000000000000LL)
constexpr unsigned WARP = 32, ALL_LANES = 0xffffffffu;

// The arrays of `selection.Active`. Variable v belongs to row v >> shift.
struct Active {
    const i64* rows;
    const double *scale, *f, *target, *lo, *hi;
    const unsigned char* group;
    double* beta;
    i64 shift;
};

// A job takes as many thread blocks as it needs, from its `first_block` on.
template <class Job> __device__ int job_of_this_block(const Job* jobs, int count) {
    int low = 0, high = count;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        if (jobs[middle].first_block <= blockIdx.x) low = middle;
        else high = middle;
    }
    return low;
}

struct Sum {
    __device__ double operator()(double a, double b) const { return a + b; }
};
struct Max {
    __device__ double operator()(double a, double b) const { return fmax(a, b); }
};

template <class Combine> __device__ double block_reduce(double value, Combine combine) {
    __shared__ double of_warp[WARP];
    for (int step = WARP / 2; step; step /= 2) value = combine(value, __shfl_xor_sync(ALL_LANES, value, step));
    __syncthreads();
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = of_warp[0];
    for (int warp = 1; warp < blockDim.x / WARP; warp++) value = combine(value, of_warp[warp]);
    return value;
}

// The sum of `value` over the threads before this one.
__device__ int sum_before(int value) {
    __shared__ int of_warp[WARP];
    int lane = threadIdx.x % WARP, sum = value;
    for (int step = 1; step < WARP; step *= 2) {
        int earlier = __shfl_up_sync(ALL_LANES, sum, step);
        if (lane >= step) sum += earlier;
    }
    __syncthreads();
    if (lane == WARP - 1) of_warp[threadIdx.x / WARP] = sum;
    __syncthreads();
    for (int warp = 0; warp < threadIdx.x / WARP; warp++) sum += of_warp[warp];
    return sum - value;
}
