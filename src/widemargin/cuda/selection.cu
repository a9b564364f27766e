// How far each problem is from its optimum, and which variables to work on next. A thread block reads a PIECE of them.
//
// Variables queue by group and direction, and the free ones in a queue of their own. A queue is cut into BINS by depth
// below its worst violator: the first half violate, and the last bin is of no use.

constexpr int FREE = 4, QUEUES = FREE + 1;

struct Range {
    i64 first_block, first, last;
};

// For each piece, the first fields of `survey.Survey`, with `bottom` negated so that it too is a maximum.
extern "C" __global__ void survey_pieces(const Range* jobs, i64 count, Active active, double* out) {
    Range job = jobs[job_of_this_block(jobs, count)];
    i64 first = job.first + (blockIdx.x - job.first_block) * PIECE, last = min(first + PIECE, job.last);
    double largest[6] = {-INF, -INF, -INF, -INF, 0, 0}, sums[6] = {};
    for (i64 v = first + threadIdx.x; v < last; v += blockDim.x) {
        double beta = active.beta[v], target = active.target[v], scale = active.scale[v >> active.shift];
        double residual = target - active.f[v >> active.shift], mass = fabs(beta) * scale;
        bool rises = beta < active.hi[v], falls = beta > active.lo[v];
        for (int g = 0; g < 2; g++)
            if (g == active.group[v]) {
                if (rises) largest[g] = fmax(largest[g], residual);
                if (falls) largest[2 + g] = fmax(largest[2 + g], -residual);
                if (rises && falls) sums[g] += 1, sums[2 + g] += residual;
            }
        sums[4] += mass, sums[5] += mass * mass;
        if (beta != 0) largest[4] = fmax(largest[4], scale), largest[5] = fmax(largest[5], fabs(target));
    }
#pragma unroll
    for (int k = 0; k < 6; k++) {
        double most = block_reduce(largest[k], Max()), sum = block_reduce(sums[k], Sum());
        if (threadIdx.x == 0) out[12 * blockIdx.x + k] = most, out[12 * blockIdx.x + 6 + k] = sum;
    }
}

struct Choice {
    i64 first_block, first, last, start, size;
    double top[2], bottom[2], threshold[2];
};

// Give each variable the key of its bin, and count the bins of each job. All that are on the wrong side of their
// threshold, bar the worst, share a bin, and so do the free: they are sampled evenly, as `selection.share_out` explains.
extern "C" __global__ void sort_into_bins(const Choice* jobs, i64 count, Active active, unsigned short* keys, int* counts) {
    __shared__ int own_counts[QUEUES * BINS];
    for (int key = threadIdx.x; key < QUEUES * BINS; key += blockDim.x) own_counts[key] = 0;
    __syncthreads();
    int number = job_of_this_block(jobs, count);
    const Choice& job = jobs[number];
    i64 first = job.first + (blockIdx.x - job.first_block) * PIECE, last = min(first + PIECE, job.last);
    double per_depth = BINS / 2 / fmax(fmax(job.top[0] - job.bottom[0], job.top[1] - job.bottom[1]), 1e-300);
    for (i64 v = first + threadIdx.x; v < last; v += blockDim.x) {
        int g = active.group[v];
        double beta = active.beta[v], residual = active.target[v] - active.f[v >> active.shift];
        bool rises = beta < active.hi[v], falls = beta > active.lo[v];
        double up = rises ? job.top[g] - residual : INF, down = falls ? residual - job.bottom[g] : INF;
        int depth = fmax(fmin(fmin(up, down) * per_depth, BINS - 1.0), 0.0);
        bool wrong_side = rises ? residual > job.threshold[g] : residual < job.threshold[g];
        int key = (2 * g + (down < up)) * BINS + (wrong_side && depth <= BINS / 2 ? min(depth, 1) : depth);
        if (rises && falls && depth > 0) key = FREE * BINS + 1;
        keys[v] = key;
        atomicAdd(own_counts + key, 1);
    }
    __syncthreads();
    for (int key = threadIdx.x; key < QUEUES * BINS; key += blockDim.x)
        if (own_counts[key]) atomicAdd(counts + number * QUEUES * BINS + key, own_counts[key]);
}

// How many each queue gives to a block of `room` variables: the free up to their share, then the others equally.
__device__ void share_out(const int (&up_to)[QUEUES][BINS], int room, double free_share, int (&allowed)[QUEUES]) {
    auto give = [&](int q, int most, int bin) {
        int more = min(min(most, room), up_to[q][bin] - allowed[q]);
        allowed[q] += more, room -= more;
    };
    for (int q = 0; q < QUEUES; q++) allowed[q] = 0;
    give(FREE, room * free_share, BINS - 2);
    for (int pass = 0; pass < FREE && room; pass++) {
        int open = 0;
        for (int q = 0; q < FREE; q++) open += allowed[q] < up_to[q][BINS - 2];
        int each = (room + open - 1) / max(open, 1);
        for (int q = 0; q < FREE; q++) give(q, each, BINS - 2);
    }
    for (int q = FREE; q >= 0; q--) give(q, room, BINS - 1);  // the block is always filled
}

// Choose each job's block, by one thread block each. `idle` gets the number of variables in no violating pair.
extern "C" __global__ __launch_bounds__(1024) void choose_blocks(
    const Choice* jobs, Active active, double free_share, const unsigned short* keys, const int* counts, i64* chosen,
    i64* rows, double* idle
) {
    __shared__ int up_to[QUEUES][BINS], allowed[QUEUES];
    __shared__ int cut[QUEUES], taken[QUEUES], offered[QUEUES];  // the bin that only partly fits, and is sampled evenly
    Choice job = jobs[blockIdx.x];
    int bin = threadIdx.x;
    for (int q = 0; q < QUEUES; q++) {
        int count = bin < BINS ? counts[(blockIdx.x * QUEUES + q) * BINS + bin] : 0, before = sum_before(count);
        if (bin < BINS) up_to[q][bin] = before + count;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        share_out(up_to, job.size, free_share, allowed);
        int count = 0;
        for (int q = 0; q < FREE; q++) count += up_to[q][BINS - 1] - up_to[q][BINS / 2];
        idle[blockIdx.x] = count;
    }
    __syncthreads();
    for (int q = 0; q < QUEUES && bin < BINS; q++) {
        int before = bin ? up_to[q][bin - 1] : 0;
        if ((bin == 0 || before < allowed[q]) && allowed[q] <= up_to[q][bin])
            cut[q] = q * BINS + bin, taken[q] = allowed[q] - before, offered[q] = max(up_to[q][bin] - before, 1);
    }
    __syncthreads();

    // Each thread counts its own variables first, to learn where in the block they go. In the bin at a cut,
    // each variable earns `taken` in credit, and a place costs `offered`.
    int sure = 0, credit[QUEUES] = {};
#pragma unroll 4
    for (i64 v = job.first + threadIdx.x; v < job.last; v += blockDim.x) {
        int key = keys[v], edge = cut[key / BINS];
        sure += key < edge;
        if (key == edge)
            for (int q = 0; q < QUEUES; q++) credit[q] += q == key / BINS;
    }
    int candidates = sure;
    i64 at = job.start + sum_before(sure);
#pragma unroll
    for (int q = 0; q < QUEUES; q++) {
        candidates += credit[q];
        i64 earned = (i64)sum_before(credit[q]) * taken[q];
        at += earned / offered[q], credit[q] = earned % offered[q];
    }
    if (!candidates) return;
    constexpr int AHEAD = 8;  // keys loaded before the first is used
    for (i64 first = job.first + threadIdx.x; first < job.last; first += AHEAD * blockDim.x) {
        int ahead[AHEAD];
        for (int k = 0; k < AHEAD; k++) ahead[k] = first + k * blockDim.x < job.last ? keys[first + k * blockDim.x] : -1;
#pragma unroll
        for (int k = 0; k < AHEAD; k++) {
            int key = ahead[k], queue = key / BINS;
            if (key < 0 || key > cut[queue]) continue;
            if (key == cut[queue]) {
                int own = taken[queue];
                for (int q = 0; q < QUEUES; q++) own += q == queue ? credit[q] : 0;
                bool due = own >= offered[queue];
                for (int q = 0; q < QUEUES; q++) credit[q] = q == queue ? own - due * offered[queue] : credit[q];
                if (!due) continue;
            }
            i64 v = first + k * blockDim.x;
            chosen[at] = v, rows[at++] = active.rows[v >> active.shift];
        }
    }
}
