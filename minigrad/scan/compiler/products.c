/* The matrix products that all loops share. kernels.h and products.h come before it. */

/* Copies a depth x width matrix into panels of PANEL columns, each of which is then read from start to end. */
static void pack_panels(real *packed, const array *weight, intp depth, intp width) {
    const real *data = weight->data;
    intp down = weight->strides[0] / (intp)sizeof(real), across = weight->strides[1] / (intp)sizeof(real);
    for (intp start = 0; start < width; start += PANEL, packed += depth * PANEL) {
        intp columns = width - start < PANEL ? width - start : PANEL;
        if (columns < PANEL) memset(packed, 0, depth * PANEL * sizeof(real));
        if (across == 1)
            for (intp k = 0; k < depth; k++) memcpy(packed + k * PANEL, data + k * down + start, columns * sizeof(real));
        else /* in blocks, so that a transposed weight is read a cache line at a time */
            for (intp block = 0; block < depth; block += 16)
                for (intp j = 0; j < columns; j++)
                    for (intp k = block; k < block + 16 && k < depth; k++)
                        packed[k * PANEL + j] = data[k * down + (start + j) * across];
    }
}

#ifdef __clang__ /* given a count, it unrolls before the bounds are known, and keeps the sums in memory */
#define UNROLLED _Pragma("clang loop unroll(full)") for
#else
#define UNROLLED _Pragma("GCC unroll 8") for
#endif

/* A few rows, summed in registers. */
INLINE void tile(int rows, int vectors, task t) {
    vector sums[ROWS][VECTORS];
    UNROLLED (int i = 0; i < rows; i++)
        UNROLLED (int j = 0; j < vectors; j++) {
            sums[i][j] = (vector){0};
            __builtin_prefetch(t.out + i * t.stride + j * LANES, 1);
        }
    for (intp k = 0; k < t.depth; k++, t.a += t.across, t.panel += PANEL)
        UNROLLED (int i = 0; i < rows; i++)
            UNROLLED (int j = 0; j < vectors; j++) sums[i][j] += t.a[i * t.down] * ((const vector *)t.panel)[j];
    if (t.adds)
        UNROLLED (int i = 0; i < rows; i++)
            UNROLLED (int j = 0; j < vectors; j++) sums[i][j] += ((vector *)(t.out + i * t.stride))[j];
    UNROLLED (int i = 0; i < rows; i++)
        UNROLLED (int j = 0; j < vectors; j++) ((vector *)(t.out + i * t.stride))[j] = sums[i][j];
}

INLINE void tiles(int vectors, task t, intp rows) {
    while (rows) {
        int taken = rows >= ROWS && rows != 8 ? ROWS : rows >= 4 ? 4 : 1; /* 8 is best done as 4 + 4 */
        if (taken == ROWS) tile(ROWS, vectors, t);
        else if (taken == 4) tile(4, vectors, t);
        else tile(1, vectors, t);
        rows -= taken, t.out += taken * t.stride, t.a += taken * t.down;
    }
}

static __attribute__((noinline)) void strip(task t, intp rows, intp columns) {
    if (columns <= PANEL / 2) tiles(VECTORS / 2, t, rows);
    else tiles(VECTORS, t, rows);
}

/* Hands both routines to a loop's library. */
EXPORT void send_products(void (*receive)(packer *, multiplier *)) { receive(pack_panels, strip); }

/* Some rows of a.T @ b: a weight's gradient, summed over all steps. a and b are copied in blocks that fit the caches. */
EXPORT int sum_of_products(intp first, intp rows, const array *result, const array *left, const array *right) {
    enum { DEPTH = 96, HEIGHT = 1024 };
    intp terms = left->shape[0], height = left->shape[1], width = right->shape[1], stride = result->shape[1];
    intp pitch = PADDED(rows < HEIGHT ? rows : HEIGHT) + LANES; /* not a power of two, which caches dislike */
    char *memory = allocate(DEPTH * (PANEL + pitch));
    if (!memory) return 1;
    real *panel = aligned(memory), *block = panel + DEPTH * PANEL;
    memset(panel, 0, DEPTH * PANEL * sizeof(real));
    for (intp top = first; top < first + rows; top += HEIGHT)
        for (intp term = 0; term < terms; term += DEPTH) {
            intp count = first + rows - top < HEIGHT ? first + rows - top : HEIGHT;
            intp depth = terms - term < DEPTH ? terms - term : DEPTH;
            const real *a = (real *)left->data + term * height + top, *b = (real *)right->data + term * width;
            for (intp k = 0; k < depth; k++) memcpy(block + k * pitch, a + k * height, count * sizeof(real));
            for (intp start = 0; start < width; start += PANEL) {
                intp columns = width - start < PANEL ? width - start : PANEL;
                for (intp k = 0; k < depth; k++) memcpy(panel + k * PANEL, b + k * width + start, columns * sizeof(real));
                real *out = (real *)result->data + top * stride + start;
                strip((task){out, block, panel, stride, 1, pitch, depth, term > 0}, count, columns);
            }
        }
    free(memory);
    return 0;
}
