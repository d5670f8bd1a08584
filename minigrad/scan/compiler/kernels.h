/* What every generated loop starts with. It defines `real`, as float or double, and OBJECT_HEADER first. */

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define SINGLE (sizeof(real) == 4)
#define LIBM(name, ...) (SINGLE ? name##f(__VA_ARGS__) : name(__VA_ARGS__))

/* The start of a NumPy array object, which is part of NumPy's stable binary interface. */
typedef struct {
    char header[OBJECT_HEADER];
    void *data;
    int ndim;
    intptr_t *shape, *strides;
} array;

/* Functions of one element. They have no branch and call nothing, so loops over them vectorise. NaN stays NaN. */

INLINE real clamp(real x, real low, real high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

INLINE real power_of_two(whole n) {
    union { whole bits; real value; } result = {(n + (SINGLE ? 127 : 1023)) << (SINGLE ? 23 : 52)};
    return result.value;
}

/* Splits x into n ln 2 + r, with |r| <= ln 2 / 2, and returns exp(r) - 1 by Taylor's series. */
INLINE real reduced_expm1(real x, whole *n) {
    /* Adding this rounds to a whole number, and leaves it in the low bits. */
    const union { real value; whole bits; } shift = {SINGLE ? 0x1.8p23 : 0x1.8p52};
    union { real value; whole bits; } rounded = {x * (real)1.4426950408889634 + shift.value};
    real k = rounded.value - shift.value;
    *n = rounded.bits - shift.bits;
    /* ln 2 in two parts, of which the first multiplies exactly. */
    real r = x - k * (real)(SINGLE ? 0.693359375 : 0.6931471803691238);
    r -= k * (real)(SINGLE ? -2.1219444005469057e-4 : 1.9082149292705877e-10);
    real sum = (real)(1 / 5040.);
    if (!SINGLE)
        sum += r * (1 / 40320. + r * (1 / 362880. + r * (1 / 3628800. + r * (1 / 39916800.
             + r * (1 / 479001600. + r * (1 / 6227020800.))))));
    sum = (real)(1 / 24.) + r * ((real)(1 / 120.) + r * ((real)(1 / 720.) + r * sum));
    return r + r * r * ((real)0.5 + r * ((real)(1 / 6.) + r * sum));
}

INLINE real exp_of(real x) {
    whole n;
    real fraction = 1 + reduced_expm1(clamp(x, SINGLE ? -105 : -746, SINGLE ? 89 : 710), &n);
    return fraction * power_of_two(n >> 1) * power_of_two(n - (n >> 1)); /* two halves reach 0 and inf */
}

INLINE real sigmoid_of(real x) { return 1 / (1 + exp_of(-x)); }

INLINE real tanh_of(real x) {
    whole n;
    real fraction = reduced_expm1(2 * clamp(x, -20, 20), &n), scale = power_of_two(n);
    real expm1 = scale * fraction + (scale - 1);
    return expm1 / (expm1 + 2);
}

INLINE real max_of(real a, real b) { return (a > b) | (a != a) ? a : b; }
INLINE real min_of(real a, real b) { return (a < b) | (a != a) ? a : b; }
INLINE real softplus_of(real x) { return max_of(x, 0) + LIBM(log1p, exp_of(-LIBM(fabs, x))); }

/* The product with a weight. BLAS would rearrange the weight at every step; here that is done once. */

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64, VECTORS = 4, ROWS = 4 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32, VECTORS = 2, ROWS = 4 };
#else
enum { VECTOR_BYTES = 16, VECTORS = 4, ROWS = 4 };
#endif
enum { LANES = VECTOR_BYTES / sizeof(real), PANEL = VECTORS * LANES };
typedef real vector __attribute__((vector_size(VECTOR_BYTES), may_alias));

/* Rows of a product are padded to whole panels. */
#define PADDED(width) (((width) + PANEL - 1) / PANEL * PANEL)

/* Copies a depth x width matrix into panels of PANEL columns, each of which is then read from start to end. */
static __attribute__((noinline, unused)) void pack(real *packed, const array *weight, long depth, long width) {
    const real *data = weight->data;
    long down = weight->strides[0] / (long)sizeof(real), across = weight->strides[1] / (long)sizeof(real);
    for (long start = 0; start < width; start += PANEL, packed += depth * PANEL) {
        long columns = width - start < PANEL ? width - start : PANEL;
        if (columns < PANEL) memset(packed, 0, depth * PANEL * sizeof(real));
        if (across == 1)
            for (long k = 0; k < depth; k++) memcpy(packed + k * PANEL, data + k * down + start, columns * sizeof(real));
        else /* in blocks, so that a transposed weight is read a cache line at a time */
            for (long block = 0; block < depth; block += 16)
                for (long j = 0; j < columns; j++)
                    for (long k = block; k < block + 16 && k < depth; k++)
                        packed[k * PANEL + j] = data[k * down + (start + j) * across];
    }
}

/* A few rows times one panel, summed in registers. */
INLINE void tile(int rows, int vectors, real *out, long stride, const real *a, long pitch, const vector *panel, long depth) {
    vector sums[ROWS][VECTORS];
    _Pragma("GCC unroll 8") for (int i = 0; i < rows; i++)
        _Pragma("GCC unroll 8") for (int j = 0; j < vectors; j++) sums[i][j] = (vector){0};
    for (long k = 0; k < depth; k++, panel += VECTORS)
        _Pragma("GCC unroll 8") for (int i = 0; i < rows; i++)
            _Pragma("GCC unroll 8") for (int j = 0; j < vectors; j++) sums[i][j] += a[i * pitch + k] * panel[j];
    _Pragma("GCC unroll 8") for (int i = 0; i < rows; i++)
        _Pragma("GCC unroll 8") for (int j = 0; j < vectors; j++) ((vector *)(out + i * stride))[j] = sums[i][j];
}

static __attribute__((noinline, unused)) void
product(real *out, const real *a, long pitch, const real *packed, long rows, long depth, long width) {
    long stride = PADDED(width);
    for (long start = 0; start < width; start += PANEL) {
        const vector *panel = (const vector *)(packed + start * depth);
        int narrow = width - start <= PANEL / 2;
        long r = 0;
        for (; r + ROWS <= rows; r += ROWS)
            if (narrow) tile(ROWS, VECTORS / 2, out + r * stride + start, stride, a + r * pitch, pitch, panel, depth);
            else tile(ROWS, VECTORS, out + r * stride + start, stride, a + r * pitch, pitch, panel, depth);
        for (; r < rows; r++)
            if (narrow) tile(1, VECTORS / 2, out + r * stride + start, stride, a + r * pitch, pitch, panel, depth);
            else tile(1, VECTORS, out + r * stride + start, stride, a + r * pitch, pitch, panel, depth);
    }
}
