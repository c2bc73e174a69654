// The elementwise work on either side of a product.
#pragma once

#include "calls.h"

// Applies the prologue to the steps `first`, `first + step`, ... of a convolution's input, and multiplies
// them by `balance`, if there is one. Steps outside the sequence are zeros, and so is each row up to `depth`.
void prepare_steps(const ProductCall& call, const float* balance, int first, int step, int rows, int depth,
                   float* y);

// Applies the epilogue to sums for the outputs from `column`, at the steps `first`, `first + step`, ...
// The sums are in rows of `columns`.
void finish(const ProductCall& call, const float* sums, int columns, int column, int first, int step,
            int rows);

// Starts to fetch the memory that `finish` will touch.
void expect_finish(const ProductCall& call, int columns, int column, int first, int step, int rows);
