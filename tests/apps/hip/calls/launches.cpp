// Launches bump in every way that the runtime has. Each form adds its own number, and prints its name and the result.
#include "bump.h"
#include "newer.h"

#include <functional>

#define MANGLED_EXT "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j"
#define MANGLED_HCC "_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_"
#define LEGACY "_ZN8hip_impl22hipLaunchKernelGGLImplEmRK4dim3S2_jP12ihipStream_tPPv"

using Launcher = std::function<int(const char *name, Job &, hipStream_t)>;

static const dim3 grid = GRID, block = BLOCK;
static const size_t shared = SHARED;
static hipFunction_t function;

static int with_chevrons(const char *, Job &job, hipStream_t stream) {
    job.launch(stream);
    return hipGetLastError();
}

// hipExtLaunchKernel has three more parameters, which the others never read.
static int by_symbol(const char *name, Job &job, hipStream_t stream) {
    return call(name, bump_symbol(), grid, block, job.params, shared, stream, nullptr, nullptr, 0);
}

static Launcher by_function(unsigned grid_size, bool as_extra) {
    return [=](const char *name, Job &job, hipStream_t stream) {
        void **params = as_extra ? nullptr : job.params, **extra = as_extra ? job.extra : nullptr;
        return call(name, function, grid_size, 1, 1, BLOCK, 1, 1, shared, stream, params, extra, nullptr, nullptr, 0);
    };
}

static int by_function_of_symbol(const char *name, Job &job, hipStream_t stream) {
    hipFunction_t found;
    CHECK(call(name, &found, bump_symbol()));
    return job.launch(found, stream);
}

static void stage(Job &job, hipStream_t stream) {
    CHECK(hipConfigureCall(grid, block, shared, stream));
    CHECK(hipSetupArgument(&job.step, sizeof job.step, offsetof(Job, step)));
    CHECK(hipSetupArgument(&job.data, sizeof job.data, offsetof(Job, data)));
    CHECK(hipSetupArgument(&job.n, sizeof job.n, offsetof(Job, n)));
}

static int staged(const char *, Job &job, hipStream_t stream) {
    stage(job, stream);
    return hipLaunchByPtr(bump_symbol());
}

static int legacy(const char *name, Job &job, hipStream_t stream) {
    call(name, bump_symbol(), &grid, &block, SHARED, stream, job.extra); // it returns nothing
    return hipGetLastError();
}

static int symbol_list(const char *name, Job &job, hipStream_t stream) {
    hipLaunchParams list[] = {{const_cast<void *>(bump_symbol()), grid, block, job.params, shared, stream}};
    return call(name, list, 1, 0);
}

static int function_list(const char *name, Job &job, hipStream_t stream) {
    FunctionLaunch list[] = {{function, grid, block, SHARED, stream, job.params}};
    return call(name, list, 1, 0);
}

static int configured(const char *name, Job &job, hipStream_t stream) {
    LaunchConfig config = {grid, block, shared, stream};
    return call(name, &config, bump_symbol(), job.params);
}

static int configured_by_function(const char *name, Job &job, hipStream_t stream) {
    DriverLaunchConfig config = {grid, block, SHARED, stream};
    return call(name, &config, function, job.params, nullptr);
}

static const struct {
    const char *name;
    Launcher launch;
} forms[] = {
    {"hipLaunchKernel", with_chevrons},
    {"hipLaunchKernel_spt", by_symbol},
    {"hipExtLaunchKernel", by_symbol},
    {"hipLaunchCooperativeKernel", by_symbol},
    {"hipLaunchCooperativeKernel_spt", by_symbol},
    {"hipModuleLaunchKernel", by_function(GRID, false)},
    {"hipModuleLaunchKernel", by_function(GRID, true)},
    {"hipGetFuncBySymbol", by_function_of_symbol},
    {"hipModuleLaunchCooperativeKernel", by_function(GRID, false)},
    {"hipExtModuleLaunchKernel", by_function(N, true)},
    {"hipHccModuleLaunchKernel", by_function(N, false)},
    {MANGLED_EXT, by_function(N, false)},
    {MANGLED_HCC, by_function(N, true)},
    {"hipLaunchByPtr", staged},
    {LEGACY, legacy},
    {"hipLaunchCooperativeKernelMultiDevice", symbol_list},
    {"hipExtLaunchMultiKernelMultiDevice", symbol_list},
    {"hipModuleLaunchCooperativeKernelMultiDevice", function_list},
    {"hipLaunchKernelExC", configured},
    {"hipDrvLaunchKernelEx", configured_by_function},
};

template <typename Body> static void each_form(Body body) {
    function = load_bump();
    hipStream_t stream = new_stream();
    char step = 0;
    for (const auto &form : forms) {
        Job job{++step};
        if (!has(form.name))
            continue;
        body([&] { return form.launch(form.name, job, stream); }, form.name, stream);
        if (job.step != step || job.n != ELEMENTS || job.params[1] != &job.data)
            std::puts("the application's arguments were changed");
        report(form.name, job.data);
    }
}

static void plain() {
    each_form([](auto launch, const char *name, hipStream_t) { check(launch(), name); });
}

// A form that the runtime does not capture runs once, at once, or is refused. The others run twice, in the graph.
static void captured() {
    each_form([](auto launch, const char *name, hipStream_t stream) {
        hipGraph_t graph;
        CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
        int launched = launch(), ended = hipStreamEndCapture(stream, &graph);
        if (launched == hipErrorStreamCaptureUnsupported)
            return (void)hipGetLastError();
        check(launched, name);
        CHECK(ended);
        size_t nodes;
        CHECK(hipGraphGetNodes(graph, nullptr, &nodes));
        if (nodes) {
            hipGraphExec_t executable = instantiate(graph);
            run(executable, stream);
            run(executable, stream);
            CHECK(hipGraphExecDestroy(executable));
        }
        CHECK(hipGraphDestroy(graph));
    });
}

// One launch is staged and made while another is being staged.
static void nested() {
    Job outer{1}, inner{2};
    stage(outer, nullptr);
    CHECK(staged(nullptr, inner, nullptr));
    CHECK(hipLaunchByPtr(bump_symbol()));
    report("outer", outer.data);
    report("inner", inner.data);
}

static void partial_block() {
    Job job{1};
    function = load_bump();
    CHECK(by_function(ELEMENTS, false)(MANGLED_EXT, job, nullptr));
    report("partial-block", job.data);
}

static void misfits() {
    float *data = zeros();
    launch_misfits(data);
    report("misfits", data);
}

static void variables() {
    float *data = zeros();
    for (float bias : {5, 20}) {
        set_bias(bias);
        launch_add_bias(data, nullptr);
    }
    report("variables", data);
    hipStream_t stream = new_stream();
    run(instantiate(capture(stream, [&] { launch_add_bias(data, stream); })), stream);
    report("captured-variables", data);
    std::printf("uses %d\n", count_bias_uses());
}

static void many() {
    Job job{1};
    for (int i = 0; i < 40; i++)
        job.launch();
    report("many", job.data);
}

int main(int argc, char **argv) {
    return run_scenarios(argc, argv,
                         {{"plain", plain},
                          {"captured", captured},
                          {"nested", nested},
                          {"partial-block", partial_block},
                          {"misfits", misfits},
                          {"variables", variables},
                          {"many", many}});
}
