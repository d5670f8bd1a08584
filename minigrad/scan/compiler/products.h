/* Matrix products. BLAS would rearrange a weight at every step; here that is done once. */

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64, VECTORS = 4, ROWS = 6 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32, VECTORS = 2, ROWS = 6 };
#else /* SSE, and ARM's NEON */
enum { VECTOR_BYTES = 16, VECTORS = 4, ROWS = 4 };
#endif
enum { LANES = VECTOR_BYTES / sizeof(real), PANEL = VECTORS * LANES };
typedef real vector __attribute__((vector_size(VECTOR_BYTES), may_alias, aligned(sizeof(real))));

/* Rows of a product are padded to whole panels. */
#define PADDED(width) (((width) + PANEL - 1) / PANEL * PANEL)

/* out = a @ panel, or out += that. Element (i, k) of a is a[i * down + k * across]. */
typedef struct {
    real *out;
    const real *a, *panel;
    intp stride, down, across, depth;
    int adds;
} task;

/* These two are in products.c, which is compiled once and not with every loop. */
typedef void packer(real *packed, const array *weight, intp depth, intp width);
typedef void multiplier(task t, intp rows, intp columns);
static packer *pack;
static multiplier *multiply;
EXPORT void receive_products(packer *given_pack, multiplier *given_multiply) {
    pack = given_pack;
    multiply = given_multiply;
}

/* One step's rows times a packed weight. */
INLINE void product(real *out, const real *a, intp pitch, const real *packed, intp rows, intp depth, intp width) {
    for (intp start = 0; start < width; start += PANEL)
        multiply((task){out + start, a, packed + start * depth, PADDED(width), pitch, 1, depth, 0}, rows, width - start);
}
