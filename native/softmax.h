#pragma once

#include "simd.h"

struct Odds {
    float total, length;  // their sum, and their Euclidean length
};

// Replaces each score s by exp(scale * (s - the largest)). The scale is positive.
// The row has room for a whole number of vectors, and its end becomes as good as zero.
inline Odds exponentiate(float* scores, int count, float scale) {
    const int whole = round_up(count, LANES);
    std::fill(scores + count, scores + whole, -INFINITY);
    Floats peak = splat(-INFINITY), total{}, energy{};
    for (int i = 0; i < whole; i += LANES) peak = maximum(peak, load(scores + i));
    const float top = largest(peak), gain = scale * LOG2_E;
    for (int i = 0; i < whole; i += LANES) {
        const Floats odds = power_of_two((load(scores + i) - top) * gain);
        write(scores + i, odds);
        total += odds;
        energy += odds * odds;
    }
    return {sum(total), std::sqrt(sum(energy))};
}
