#include "threads.h"

#include <new>

constexpr std::align_val_t CACHE_LINE{64};
constexpr int SHELVES = 2048;  // more than can run at once

struct alignas(64) Shelf {
    std::atomic<bool> borrowed;
    struct Buffer {
        void* data;
        size_t size;

        void resize(size_t wanted) {
            operator delete(data, CACHE_LINE);
            data = wanted ? operator new(wanted, CACHE_LINE) : nullptr;
            size = wanted;
        }
    } buffers[16];
};

static Shelf shelves[SHELVES];
static std::atomic<int> owners;

Scratch::Scratch() {
    thread_local int own = owners++ % SHELVES;
    while (shelves[own].borrowed.exchange(true)) own = owners++ % SHELVES;
    shelf = &shelves[own];
}

Scratch::~Scratch() { shelf->borrowed.store(false, std::memory_order_release); }

void* Scratch::take_bytes(size_t size) {
    Shelf::Buffer& buffer = shelf->buffers[taken++];
#ifdef __SANITIZE_ADDRESS__
    buffer.resize(size);  // so that an overrun shows
#endif
    if (buffer.size < size) buffer.resize(size);
    return buffer.data;
}

// Frees the working memory of every thread that is not computing.
EXPORT void sayso_rest() {
    for (int index = 0; index < std::min(owners.load(), SHELVES); index++) {
        if (shelves[index].borrowed.exchange(true)) continue;
        for (Shelf::Buffer& buffer : shelves[index].buffers) buffer.resize(0);
        shelves[index].borrowed = false;
    }
}

// For Python to check that it was written for this build.
EXPORT size_t sayso_call_bytes() {
    return sizeof(Tally) + sizeof(RowsCall) + sizeof(MomentsCall) + sizeof(ProductCall) +
           sizeof(DepthwiseCall) + sizeof(LstmCall) + sizeof(AttentionCall);
}
