// Runs a graph in parts. ggml's CUDA backend has no custom operations, so it is given the nodes between ours,
// and both go onto its stream.
#include <string>

#include "calls.cuh"

namespace {

// How ggml 0.15's backend and its CUDA context begin. No function of ggml gives the stream.
struct Context {
    int device;
    std::string name;
    cudaEvent_t copy_event;
    cudaStream_t streams[16][8];
};

struct Backend {
    void *guid, *functions[16], *device;
    const Context* context;
};

}  // namespace

// Nodes of ggml's if there is no `launch`, and otherwise one of our calls.
struct Part {
    const char* (*launch)(const void*, cudaStream_t);
    void* operand;
};

struct Program {
    int (*compute_async)(void* backend, void* nodes);
    void (*synchronize)(void* backend);
    const Part* parts;
    int32_t count;
};

SAYSO_EXPORT size_t sayso_call_bytes() {
    return sizeof(StepsCall) + sizeof(WidenCall) + sizeof(MultiplyCall) + sizeof(VisibleCall) +
           sizeof(AttendCall) + sizeof(RelativeCall) + sizeof(ChannelsCall) + sizeof(BlockCall) +
           sizeof(BiLstmCall) + sizeof(Program);
}

// The kernels need Ampere's instructions, and a driver that can run this toolkit's code.
SAYSO_EXPORT bool sayso_suits(int device) {
    int major = 0;
    return !cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device) && major >= 8;
}

// Returns what went wrong, or null.
SAYSO_EXPORT const char* sayso_run(const Program* program, void* backend) {
    const Context& context = *static_cast<const Backend*>(backend)->context;
    if (context.name != "CUDA" + std::to_string(context.device))
        return "this is not the ggml that they are for";
    cudaSetDevice(context.device);
    if (!context.streams[context.device][0]) program->synchronize(backend);  // which makes it
    const char* fault = nullptr;
    for (const Part* part = program->parts; part < program->parts + program->count && !fault; ++part) {
        if (part->launch)
            fault = part->launch(part->operand, context.streams[context.device][0]);
        else if (program->compute_async(backend, part->operand))
            fault = "ggml could not compute its nodes";
    }
    program->synchronize(backend);
    return fault;
}
