// Sequential minimal optimisation, as `solvers/dual/smo.py` describes it, by one thread block for each problem.
//
// A thread keeps the residuals of EACH variables in registers. A step waits for two barriers and two rows of the tile,
// so all threads work the step out for themselves and none has to be told.

struct Block {
    i64 start, size, tile, stride, most_steps;
    double tolerance, unit, centre[2];
};
struct alignas(16) Run {
    real at[EACH];
};
struct Candidate {
    real score, detail;  // of the one to rise, its diagonal entry; of the one to fall, the step
    int index;
};

__device__ unsigned warp_max(unsigned key) {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(ALL_LANES, key);
#else
    for (int step = WARP / 2; step; step /= 2) key = max(key, __shfl_xor_sync(ALL_LANES, key, step));
    return key;
#endif
}

__device__ int first_lane(bool with) { return __ffs(__ballot_sync(ALL_LANES, with)) - 1; }

// The first lane with the highest score. Floats are ordered as their bits are, once the negative ones are flipped.
__device__ int leader(float score) {
    int bits = __float_as_int(score);
    unsigned key = bits ^ (bits >> 31 | 0x80000000u);
    return first_lane(key == warp_max(key));
}

__device__ int leader(double score) {
    int sign = __double2hiint(score) >> 31;
    unsigned high = __double2hiint(score) ^ (sign | 0x80000000u), low = __double2loint(score) ^ sign;
    bool tied = high == warp_max(high);
    unsigned best = warp_max(tied ? low : 0);
    return first_lane(tied && low == best);
}

// The best of all threads' candidates. `anywhere` comes back true if it was so in any thread.
__device__ Candidate elect(Candidate own, Candidate* of_warp, bool& anywhere) {
    unsigned lane = threadIdx.x % WARP, last = blockDim.x / WARP - 1;
    if (lane == leader(own.score)) of_warp[threadIdx.x / WARP] = own;
    anywhere = __syncthreads_or(anywhere);
    return of_warp[leader(of_warp[min(lane, last)].score)];
}

__device__ float divide(float a, float b) { return __fdividef(a, b); }
__device__ double divide(double a, double b) { return a / b; }

__device__ double moved(double beta, double step, double bound, double size) {
    return fabs(bound - beta) - fabs(step) <= DUST * size ? bound : beta + step;
}

// Solve in place. The rows that moved and their changes are listed from each block's `start`, and `outcomes` gets
// the numbers of steps, then of those rows, then the sums of |change|.
extern "C" __global__ __launch_bounds__(LARGEST / EACH) void solve_blocks(
    const Block* blocks, Active active, const i64* chosen, const real* tiles, i64* rows, double* changes,
    double* outcomes
) {
    extern __shared__ double boxes[];
    double *beta = boxes, *lo = beta + blockDim.x * EACH, *hi = lo + blockDim.x * EACH;
    __shared__ Candidate risers[WARP], fallers[WARP];
    Block block = blocks[blockIdx.x];
    int first = threadIdx.x * EACH, stride = block.stride, most_steps = block.most_steps;
    const real *tile = tiles + block.tile, *own_columns = tile + (first < stride ? first : 0);
    double per_unit = 1 / block.unit;
    real residual[EACH] = {}, diagonal[EACH] = {}, tolerance = block.tolerance * per_unit;
    unsigned rises = 0, falls = 0, second = 0;  // a bit for each of this thread's variables
#pragma unroll
    for (int e = 0; e < EACH; e++)
        if (int k = first + e; k < block.size) {
            i64 v = chosen[block.start + k];
            unsigned g = active.group[v];
            beta[k] = active.beta[v], lo[k] = active.lo[v], hi[k] = active.hi[v];
            residual[e] = (active.target[v] - active.f[v >> active.shift] - (g ? block.centre[1] : block.centre[0])) * per_unit;
            diagonal[e] = tile[k * stride + k];
            rises |= (beta[k] < hi[k]) << e, falls |= (beta[k] > lo[k]) << e, second |= g << e;
        }
    int groups = __syncthreads_or(second) ? 2 : 1, g = 0, settled = 0, steps = 0, up = 0, down = 0;

    // The last step's multipliers are stored only after the next barrier, when no thread still reads the old ones.
    double risen = beta[0], fallen = beta[0];
    while (settled < groups && steps < most_steps) {
        g = groups - 1 - g;
        unsigned in_group = g ? second : ~second;
        Candidate top = {real(-INF), 0, 0}, partner = {-1, 0, 0};
        for (int e = 0; e < EACH; e++)
            if ((rises & in_group) >> e & 1 && residual[e] > top.score) top = {residual[e], diagonal[e], first + e};
        bool violated = false;
        top = elect(top, risers, violated);
        Run row_up = *(const Run*)(own_columns + top.index * stride);
        if (threadIdx.x == 0) beta[up] = risen, beta[down] = fallen;

        real own = top.detail, flat = fabs(own) * real(EPSILON) + real(FLAT);
        for (int e = 0; e < EACH; e++) {
            real slope = (falls & in_group) >> e & 1 ? top.score - residual[e] : 0;
            real step = divide(slope, fmax(diagonal[e] + own - 2 * row_up.at[e], flat));
            if (slope > 0 && slope * step > partner.score) partner = {slope * step, step, first + e};
            violated |= slope > tolerance;
        }
        partner = elect(partner, fallers, violated);
        if (!violated) {
            settled++;
            continue;
        }
        up = top.index, down = partner.index;
        Run row_down = *(const Run*)(own_columns + down * stride);
        double rising = beta[up], falling = beta[down], ceiling = hi[up], floor = lo[down];
        double step = fmin(partner.detail * block.unit, fmin(ceiling - rising, falling - floor));
        double size = fmax(step, fmax(fabs(rising), fabs(falling)));
        risen = moved(rising, step, ceiling, size), fallen = moved(falling, -step, floor, size);
        unsigned own_up = up / EACH == threadIdx.x ? 1 << up % EACH : 0;
        unsigned own_down = down / EACH == threadIdx.x ? 1 << down % EACH : 0;
        rises = (rises | own_down) & ~(risen < ceiling ? 0 : own_up);
        falls = (falls | own_up) & ~(fallen > floor ? 0 : own_down);
        for (int e = 0; e < EACH; e++) residual[e] -= (row_up.at[e] - row_down.at[e]) * real(step * per_unit);
        settled = 0, steps++;
    }
    __syncthreads();
    if (threadIdx.x == 0) beta[up] = risen, beta[down] = fallen;
    __syncthreads();

    int count = 0, last = min(first + EACH, (int)block.size);
    for (int k = first; k < last; k++) count += beta[k] != active.beta[chosen[block.start + k]];
    int at = sum_before(count);
    double travel = 0;
    for (int k = first; k < last; k++) {
        i64 v = chosen[block.start + k];
        if (double change = beta[k] - active.beta[v]; change != 0) {
            rows[block.start + at] = active.rows[v >> active.shift], changes[block.start + at++] = change;
            active.beta[v] = beta[k], travel += fabs(change);
        }
    }
    travel = block_reduce(travel, Sum());
    if (threadIdx.x == blockDim.x - 1) {
        double* out = outcomes + blockIdx.x;
        out[0] = steps, out[gridDim.x] = at, out[2 * gridDim.x] = travel;
    }
}
