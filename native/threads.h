// Sharing out an operation among ggml's threads, and their working memory.
#pragma once

#include <algorithm>

#include "calls.h"

// Calls `work(piece)` once for each piece, on whichever thread gets to it. A thread begins with a run of its
// own, whose data its cache is likely to hold, and then helps with the others' runs. So one that is slow, or
// has lost its core, holds up a piece at most. Returns true on the last thread to finish.
template <class Work>
bool share_out(Tally& tally, int thread, int threads, int pieces, Work work) {
    const int shares = std::min(threads, Tally::SHARES);
    for (int turn = 0; turn < shares; turn++) {
        const int64_t share = (thread + turn) % shares;
        const int start = pieces * share / shares, end = pieces * (share + 1) / shares;
        for (int piece; (piece = start + tally.taken[share].value.fetch_add(1)) < end;) work(piece);
    }
    if (tally.finished.value.fetch_add(1) + 1 < threads) return false;
    for (int share = 0; share < shares; share++) tally.taken[share].value.store(0, std::memory_order_relaxed);
    tally.finished.value.store(0, std::memory_order_relaxed);
    return true;
}

// Buffers that a thread borrows for one operation. It gets the same ones next time, until `sayso_rest`.
class Scratch {
  public:
    Scratch();
    Scratch(const Scratch&) = delete;
    ~Scratch();

    template <class T>
    T* take(size_t count) {
        return static_cast<T*>(take_bytes(count * sizeof(T)));
    }

  private:
    void* take_bytes(size_t size);

    struct Shelf* shelf;
    int taken = 0;
};
