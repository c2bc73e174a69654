// The elementwise work on either side of a product.
#pragma once

#include "calls.h"

// Rows of floats that lie `pitch` apart.
template <class T>
struct Rows {
    T* data;
    int64_t pitch;

    T* operator[](int64_t row) const { return data + row * pitch; }
};

// Applies a prologue to `rows` rows that have `width` results each, and multiplies those by `balance`.
// It and `present` may be null.
void prepare(const Prologue& before, const float* balance, Rows<const float> x, Rows<const float> present,
             int rows, int width, Rows<float> y);

// Applies the prologue to the steps `first`, `first + step`, ... of a convolution's input, and multiplies
// them by `balance`, if there is one. Steps outside the sequence are zeros, and so is each row up to `depth`.
void prepare_steps(const ProductCall& call, const float* balance, int first, int step, int rows, int depth,
                   float* y);

// Applies the epilogue to sums for the outputs from `column`, at the steps `first`, `first + step`, ...
// The sums are in rows of `columns`.
void finish(const ProductCall& call, const float* sums, int columns, int column, int first, int step,
            int rows);

// These start to fetch the memory that `prepare_steps` and `finish` will touch.
void expect_steps(const ProductCall& call, int first, int step, int rows);
void expect_finish(const ProductCall& call, int columns, int column, int first, int step, int rows);
