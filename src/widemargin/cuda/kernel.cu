// Kernel values, a square tile for each thread block, held in registers and then written out or summed.
//
// `tracing.py` supplies the macros OVERLAP, TERM and VALUE. With BY_NORMS the terms are overlaps, and the rows' norms
// turn their sum into a distance. With STORED the values are read from the whole matrix; they are summed in the same
// order, so that storing changes no result.

constexpr int LANES = 16 / sizeof(real);  // in the widest load
constexpr int ACROSS = 16;                // threads along each side of a tile
constexpr int SIDE = 2 * LANES;           // values along each side of a thread's share
constexpr int TILE = ACROSS * SIDE;
constexpr int DEPTH = 8;  // features in shared memory at a time; rows are padded with zeros to a multiple of it

struct alignas(16) Vector {
    real at[LANES];
};
struct Parameters {
    real gamma, coef0;
    int degree;
};
// A stored matrix has row r of the data at `places[r]`, in both directions.
struct Rows {
    const real *values, *norms;
    const i64* places;
    i64 stride, features;
};
// Up to TILE rows. Past `count` the last one repeats, which keeps the padding finite.
struct Side {
    const i64* rows;
    i64 count;
    __device__ i64 operator[](int place) const { return rows[min((i64)place, count - 1)]; }
};

namespace xp {
__device__ float exp(float x) { return __expf(x); }
__device__ double exp(double x) { return ::exp(x); }
__device__ real tanh(real x) { return ::tanh(x); }
template <class T> __device__ T maximum(T a, real b) { return fmax(a, T(b)); }
__device__ real power(real x, int degree) {
    real result = 1;
    for (; degree; degree >>= 1, x *= x)
        if (degree & 1) result *= x;
    return result;
}
}

// A thread's share is two runs of LANES, half a tile apart, so that a warp's vector loads are contiguous.
__device__ int place(int thread, int k) { return k / LANES * (TILE / 2) + thread * LANES + k % LANES; }

__device__ void load_share(real (&share)[SIDE], const real* line, int thread) {
    for (int k = 0; k < SIDE; k += LANES) {
        Vector vector = *(const Vector*)(line + place(thread, k));
        for (int lane = 0; lane < LANES; lane++) share[k + lane] = vector.at[lane];
    }
}

// values[i][j] = K(left[place(down, i)], right[place(across, j)]).
__device__ __forceinline__ void kernel_tile(
    real (&values)[SIDE][SIDE], Rows xs, Side left, Rows zs, Side right, Parameters p
) {
    int down = threadIdx.x / ACROSS, across = threadIdx.x % ACROSS;
#if STORED
    int columns[SIDE];
    for (int i = 0; i < SIDE; i++) columns[i] = xs.places[left[place(down, i)]];
#pragma unroll
    for (int j = 0; j < SIDE; j++) {
        const real* line = zs.values + zs.places[right[place(across, j)]] * zs.stride;
        for (int i = 0; i < SIDE; i++) values[i][j] = line[columns[i]];
    }
#else
    __shared__ __align__(16) real panels[2][2][DEPTH][TILE + LANES], norms[2][TILE];
    int row = threadIdx.x / (DEPTH / LANES), feature = threadIdx.x % (DEPTH / LANES) * LANES, features = xs.features;
    i64 a = left[row], b = right[row];
    const real *from_x = xs.values + a * xs.stride + feature, *from_z = zs.values + b * zs.stride + feature;
    Vector next_x = *(const Vector*)from_x, next_z = *(const Vector*)from_z;
    __syncthreads();  // the last tile is done with shared memory
    if (BY_NORMS && feature == 0) norms[0][row] = xs.norms[a], norms[1][row] = zs.norms[b];

    real x[SIDE], z[SIDE];
#pragma unroll
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++) values[i][j] = 0;
    for (int first = 0, turn = 0; first < features; first += DEPTH, turn ^= 1) {
        for (int lane = 0; lane < LANES; lane++) {
            panels[turn][0][feature + lane][row] = next_x.at[lane];
            panels[turn][1][feature + lane][row] = next_z.at[lane];
        }
        __syncthreads();
        if (first + DEPTH < features)
            next_x = *(const Vector*)(from_x += DEPTH), next_z = *(const Vector*)(from_z += DEPTH);
#pragma unroll
        for (int k = 0; k < DEPTH; k++) {
            if (k == DEPTH / 2 && first + k >= features) break;
            load_share(x, panels[turn][0][k], down);
            load_share(z, panels[turn][1][k], across);
#pragma unroll
            for (int i = 0; i < SIDE; i++)
#pragma unroll
                for (int j = 0; j < SIDE; j++) values[i][j] += TERM(x[i], z[j]);
        }
    }

    if (BY_NORMS) load_share(x, norms[0], down), load_share(z, norms[1], across);
#pragma unroll
    for (int i = 0; i < SIDE; i++)
#pragma unroll
        for (int j = 0; j < SIDE; j++) {
            real m = BY_NORMS ? fmax(fma(real(-2), values[i][j], x[i] + z[j]), real(0)) : values[i][j];
            values[i][j] = VALUE(m, p);
        }
#endif
}

struct Matrix {
    i64 first_block, rows, height, columns, width, out, stride;
};

// K[rows, columns] for each job. If it is `symmetric`, a tile above the diagonal is written twice.
extern "C" __global__ __launch_bounds__(ACROSS * ACROSS, 2) void fill(
    const Matrix* jobs, i64 count, Rows data, const i64* rows, const i64* columns, i64 symmetric, real* out,
    double gamma, double coef0, i64 degree
) {
    Matrix job = jobs[job_of_this_block(jobs, count)];
    int tiles = (job.width + TILE - 1) / TILE, tile = blockIdx.x - job.first_block;
    int top = tile / tiles * TILE, left = tile % tiles * TILE;
    if (symmetric && top > left) return;
    real values[SIDE][SIDE];
    Side upper = {rows + job.rows + top, job.height - top}, lower = {columns + job.columns + left, job.width - left};
    kernel_tile(values, data, upper, data, lower, {real(gamma), real(coef0), int(degree)});

    int down = threadIdx.x / ACROSS, across = threadIdx.x % ACROSS;
    auto write = [&](int row, int column, Vector vector) {
        if (row < job.height && column < job.stride) *(Vector*)(out + job.out + row * job.stride + column) = vector;
    };
#pragma unroll
    for (int i = 0; i < SIDE; i++)
#pragma unroll
        for (int j = 0; j < SIDE; j += LANES) {
            Vector along, mirrored;
            for (int k = 0; k < LANES; k++) along.at[k] = values[i][j + k], mirrored.at[k] = values[j + k][i];
            write(top + place(down, i), left + place(across, j), along);
            if (symmetric && top < left) write(left + place(across, i), top + place(down, j), mirrored);
        }
}

struct Product {
    i64 first_block, targets, target_count, sources, source_count, out;
};

// out[target · out_stride + c] += Σ K(target, source) · weights[c · weight_stride + source], for c below `columns`.
extern "C" __global__ __launch_bounds__(ACROSS * ACROSS, 2) void add_products(
    const Product* jobs, i64 count, Rows xs, const i64* targets, Rows zs, const i64* sources, const double* weights,
    i64 columns, i64 weight_stride, double* out, i64 out_stride, double gamma, double coef0, i64 degree
) {
    const Product& job = jobs[job_of_this_block(jobs, count)];
    int down = threadIdx.x / ACROSS, across = threadIdx.x % ACROSS, top = (blockIdx.x - job.first_block) * TILE;
    int height = job.target_count - top, width = job.source_count;
    for (int left = 0; left < width; left += TILE) {
        real values[SIDE][SIDE];
        Side upper = {targets + job.targets + top, height}, lower = {sources + job.sources + left, width - left};
        kernel_tile(values, xs, upper, zs, lower, {real(gamma), real(coef0), int(degree)});
        for (int c = 0; c < columns; c++) {
            const double* line = weights + c * weight_stride + job.sources + left;
            real factors[SIDE], mine = 0;
            for (int j = 0; j < SIDE; j++) factors[j] = left + place(across, j) < width ? line[place(across, j)] : 0;
#pragma unroll
            for (int i = 0; i < SIDE; i++) {
                real sum = 0;
                for (int j = 0; j < SIDE; j++) sum = fma(values[i][j], factors[j], sum);
                for (int step = ACROSS / 2; step; step /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, step);
                if (across == i) mine = sum;
            }
            // No other thread adds to this entry: the atomic only saves waiting for its old value.
            if (across < SIDE && place(down, across) < height)
                atomicAdd(out + job.out + (top + place(down, across)) * out_stride + c, (double)mine);
        }
    }
}

// Centre, round and pad the rows, a warp for each, and find their overlaps with themselves.
extern "C" __global__ void encode_rows(
    const double* rows, i64 height, i64 features, const double* centre, real* out, i64 stride, double* norms
) {
    i64 row = ((i64)blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    if (row >= height) return;
    double norm = 0;
    for (i64 k = threadIdx.x % WARP; k < stride; k += WARP) {
        double value = k < features ? rows[row * features + k] - centre[k] : 0;
        out[row * stride + k] = value;
        norm += OVERLAP(value, value);
    }
    for (int step = WARP / 2; step; step /= 2) norm += __shfl_xor_sync(ALL_LANES, norm, step);
    if (threadIdx.x % WARP == 0) norms[row] = norm;
}
