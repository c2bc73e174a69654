// The most that a core can do in each format, which the benchmarks give every kernel as a share of.

#include "calls.h"
#include "formats.h"

template <class F>
static double multiply_registers(int rounds) {
    constexpr int CHAINS = 12;
    typename F::Sums sums[CHAINS] = {}, operand{};
    for (int round = 0; round < rounds; round++) {
        UNROLL for (auto& each : sums) {
            PIN(operand);
            F::add(each, operand, operand);
        }
    }
    UNROLL for (auto& each : sums) PIN(each);
    return 2.0 * rounds * CHAINS * LANES * F::DEPTH;
}

// Returns the number of operations that it did.
EXPORT double sayso_peak(int coarse, int rounds) {
    return (coarse ? multiply_registers<Coarse> : multiply_registers<Fine>)(rounds);
}
