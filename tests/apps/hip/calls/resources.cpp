// Gets code and memory in every way that the runtime has, and launches bump with each.
#include "bump.h"
#include "newer.h"

#include <map>
#include <sys/mman.h>
#include <unistd.h>

static void use(const char *label, hipFunction_t function) {
    Job job{1};
    CHECK(job.launch(function));
    report(label, job.data);
}

static void use_and_unload(const char *label, hipModule_t module) {
    use(label, bump_in(module));
    CHECK(hipModuleUnload(module));
}

static void modules() {
    hipModule_t module;
    CHECK(hipModuleLoad(&module, std::getenv("BUMP_CODE")));
    use_and_unload("hipModuleLoad", module);
    std::fputs("before the load\n", stderr);
    CHECK(hipModuleLoadData(&module, read_code("OTHER_CODE")));
    std::fputs("after the load\n", stderr);
    use_and_unload("hipModuleLoadData", module);
    CHECK(hipModuleLoadDataEx(&module, read_code(), 0, nullptr, nullptr));
    use_and_unload("hipModuleLoadDataEx", module);
}

// Two builds take turns, with the steps 1 and 2, until a function handle comes again and means the other one.
static void reused_handle() {
    const char *images[] = {read_code(), read_code("OTHER_CODE")};
    std::map<hipFunction_t, int> builds;
    Job job{};
    for (int turn = 0; turn < 500; turn++) {
        int build = turn % 3 == 0;
        hipModule_t module;
        CHECK(hipModuleLoadData(&module, images[build]));
        hipFunction_t function = bump_in(module);
        job.step = build + 1;
        CHECK(job.launch(function));
        CHECK(hipDeviceSynchronize());
        CHECK(hipModuleUnload(module));
        if (builds.emplace(function, build).first->second != build)
            return (void)std::puts("a handle came again");
    }
}

template <typename FindVariable> static void use_variables(hipFunction_t add_bias, FindVariable find) {
    float bias = 5, *data = zeros();
    int uses;
    void *params[] = {&data};
    CHECK(hipMemcpy(find("bias"), &bias, sizeof bias, hipMemcpyDefault));
    CHECK(hipModuleLaunchKernel(add_bias, 1, 1, 1, BLOCK, 1, 1, 0, nullptr, params, nullptr));
    report("module-variables", data);
    CHECK(hipMemcpy(&uses, find("bias_uses"), sizeof uses, hipMemcpyDefault));
    std::printf("uses %d\n", uses);
}

static void variables() {
    hipModule_t module;
    hipFunction_t function;
    void *library, *address;
    size_t size;
    CHECK(hipModuleLoadData(&module, read_code()));
    CHECK(hipModuleGetFunction(&function, module, "_Z8add_biasPf"));
    use_variables(function, [&](const char *name) {
        CHECK(hipModuleGetGlobal(&address, &size, module, name));
        return address;
    });
    if (!has("hipLibraryGetGlobal"))
        return;
    CHECK(call("hipLibraryLoadData", &library, read_code(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    CHECK(call("hipLibraryGetKernel", &function, library, "_Z8add_biasPf"));
    use_variables(function, [&](const char *name) {
        CHECK(call("hipLibraryGetGlobal", &address, &size, library, name));
        return address;
    });
}

static void library_variables() {
    void *library;
    hipFunction_t add_bias;
    float *data = zeros();
    void *params[] = {&data};
    CHECK(call("hipLibraryLoadData", &library, read_code(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    CHECK(call("hipLibraryGetKernel", &add_bias, library, "_Z8add_biasPf"));
    CHECK(hipModuleLaunchKernel(add_bias, 1, 1, 1, BLOCK, 1, 1, 0, nullptr, params, nullptr));
    report("library-variables", data);
}

// Libraries try files and names that may not exist.
static void probes() {
    hipModule_t module;
    hipFunction_t function;
    (void)hipModuleLoad(&module, "no such file");
    std::printf("missing file %d\n", hipGetLastError());
    CHECK(hipModuleLoadData(&module, read_code()));
    (void)hipModuleGetFunction(&function, module, "no_such_kernel");
    std::printf("missing kernel %d\n", hipGetLastError());
}

static void one_module() {
    hipModule_t module;
    if (hipModuleLoadData(&module, read_code()) == hipSuccess)
        use("module", bump_in(module));
    else
        std::printf("load failed with %d\n", hipGetLastError());
}

static void one_symbol() {
    Job job{1};
    job.launch();
    std::printf("launch gave %d\n", hipGetLastError());
}

static void libraries() {
    void *library;
    hipModule_t module;
    hipFunction_t kernel;
    CHECK(call("hipModuleLoadFatBinary", &module, read_code()));
    use_and_unload("hipModuleLoadFatBinary", module);

    // This one stays loaded, so the name alone does not tell which code the later ones mean.
    CHECK(call("hipLibraryLoadData", &library, read_code(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    CHECK(call("hipLibraryGetKernel", &kernel, library, BUMP));
    use("hipLibraryLoadData", kernel);

    const char *path = std::getenv("OTHER_CODE");
    CHECK(call("hipLibraryLoadFromFile", &library, path, nullptr, nullptr, 0, nullptr, nullptr, 0));
    CHECK(call("hipLibraryGetKernel", &kernel, library, BUMP));
    use("hipLibraryLoadFromFile", kernel);
    CHECK(call("hipLibraryUnload", library));

    CHECK(call("hipLibraryLoadFromFile", &library, path, nullptr, nullptr, 0, nullptr, nullptr, 0));
    hipFunction_t kernels[32] = {};
    CHECK(call("hipLibraryEnumerateKernels", kernels, 32, library));
    for (hipFunction_t each : kernels)
        if (each && !std::strcmp(hipKernelNameRef(each), BUMP))
            use("hipLibraryEnumerateKernels", each);
    CHECK(call("hipLibraryUnload", library));
}

// This needs library_mock.cpp.
static void library_aliases() {
    void *library;
    hipModule_t module;
    hipFunction_t kernel, function;
    CHECK(call("hipLibraryLoadData", &library, read_code(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    CHECK(call("hipLibraryGetKernel", &kernel, library, BUMP));
    CHECK(call("hipKernelGetFunction", &function, kernel));
    use("hipKernelGetFunction", function);
    CHECK(call("hipLibraryLoadData", &library, read_code("OTHER_CODE"), nullptr, nullptr, 0, nullptr, nullptr, 0));
    CHECK(call("hipLibraryGetModule", &module, library));
    use("hipLibraryGetModule", bump_in(module));
}

// As Triton does: every function comes from the runtime's own lookup.
template <typename Lookup> static void look_up_with(const char *label, Lookup lookup) {
    Job job{1};
    hipModule_t module;
    hipFunction_t function;
    CHECK(lookup("hipModuleLoadDataEx")(&module, read_code(), 0, nullptr, nullptr));
    CHECK(lookup("hipModuleGetFunction")(&function, module, BUMP));
    CHECK(lookup("hipModuleLaunchKernel")(function, GRID, 1, 1, BLOCK, 1, 1, SHARED, nullptr, job.params, nullptr));
    CHECK(hipDeviceSynchronize());
    CHECK(lookup("hipLaunchKernel")(bump_symbol(), dim3(GRID), dim3(BLOCK), job.params, size_t{SHARED}, nullptr));
    report(label, job.data);
    std::printf("unknown name %s\n", lookup("hipNoSuchCall") ? "found" : "absent");
    (void)hipGetLastError();
}

static void lookups() {
    using Function = int (*)(...);
    look_up_with("hipGetProcAddress", [](const char *name) {
        Function found = nullptr;
        call("hipGetProcAddress", name, &found, 603, 0ull, nullptr);
        return found;
    });
    look_up_with("hipGetDriverEntryPoint", [](const char *name) {
        Function found = nullptr;
        call("hipGetDriverEntryPoint", name, &found, 2ull, nullptr);
        return found;
    });
}

// The pointer is inside the allocation, and a second launch passes it after the release, without using it.
template <typename Release> static void use_memory(const char *label, void *start, size_t size, Release release) {
    Job job{1, fill_ramp(static_cast<float *>(start), 0, 0) + 2};
    job.launch();
    report(label, job.data);
    std::fprintf(stderr, "memory %s %p %zu\n", label, start, size);
    CHECK(release(start));
    job.n = 0;
    job.launch();
    CHECK(hipDeviceSynchronize());
}

static void allocations() {
    void *start;
    size_t size = BYTES, pitch;
    for (const char *name : {"hipMalloc", "hipExtMallocWithFlags", "hipMallocManaged"}) {
        CHECK(call(name, &start, size += 4, std::strcmp(name, "hipMallocManaged") ? 0 : hipMemAttachGlobal));
        use_memory(name, start, size, hipFree);
    }
    for (const char *name : {"hipMallocHost", "hipMemAllocHost", "hipHostMalloc", "hipHostAlloc"}) {
        CHECK(call(name, &start, size += 4, 0));
        use_memory(name, start, size,
                   [=](void *start) { return call(size % 8 ? "hipHostFree" : "hipFreeHost", start); });
    }
    for (const char *name : {"hipMallocPitch", "hipMemAllocPitch"}) {
        CHECK(call(name, &start, &pitch, size_t{300}, size_t{5}, 4));
        use_memory(name, start, pitch * 5, hipFree);
    }
    hipPitchedPtr pitched;
    CHECK(hipMalloc3D(&pitched, {300, 2, 3}));
    use_memory("hipMalloc3D", pitched.ptr, pitched.pitch * 6, hipFree);

    hipStream_t stream = new_stream();
    auto free_async = [=](void *start) { return hipFreeAsync(start, stream); };
    CHECK(hipMallocAsync(&start, size += 4, stream));
    use_memory("hipMallocAsync", start, size, free_async);
    hipMemPool_t pool;
    CHECK(hipDeviceGetDefaultMemPool(&pool, 0));
    CHECK(hipMallocFromPoolAsync(&start, size += 4, pool, stream));
    use_memory("hipMallocFromPoolAsync", start, size, free_async);

    alignas(4096) static float registered[2 * N];
    CHECK(hipHostRegister(registered, sizeof registered, hipHostRegisterMapped));
    CHECK(hipHostGetDevicePointer(&start, registered, 0));
    use_memory("hipHostRegister", start, sizeof registered, [](void *) { return hipHostUnregister(registered); });
}

static void mappings() {
    const size_t size = 2 << 20;
    hipMemAllocationProp properties = {};
    // HIP 6 moved the type and the location to where HIP 5's header has other fields.
    const int fields[] = {hipMemAllocationTypePinned, hipMemHandleTypeNone, hipMemLocationTypeDevice, 0};
    std::memcpy(&properties, fields, sizeof fields);
    hipMemAccessDesc access = {{hipMemLocationTypeDevice, 0}, hipMemAccessFlagsProtReadWrite};
    hipMemGenericAllocationHandle_t handle;
    void *start;
    CHECK(hipMemCreate(&handle, size, &properties, 0));
    CHECK(hipMemAddressReserve(&start, 4 * size, 0, nullptr, 0));
    CHECK(hipMemMap(start, size, 0, handle, 0));
    CHECK(hipMemSetAccess(start, size, &access, 1));
    use_memory("hipMemMap", start, size, [](void *start) { return hipMemUnmap(start, size); });
}

constexpr size_t SHARED_SIZE = 8192;

static void open_handle() {
    void *start;
    hipIpcMemHandle_t handle;
    CHECK(std::fread(&handle, sizeof handle, 1, stdin) != 1);
    unsigned lazy_peer_access = has("hipGetDevicePropertiesR0600"); // the flag is 0 in HIP 5 and 1 in HIP 6
    CHECK(hipIpcOpenMemHandle(&start, handle, lazy_peer_access));
    use_memory("hipIpcOpenMemHandle", start, SHARED_SIZE, hipIpcCloseMemHandle);
}

static void share_handle() {
    float *data = allocate<float>(SHARED_SIZE / sizeof(float));
    hipIpcMemHandle_t handle;
    CHECK(hipIpcGetMemHandle(&handle, data));
    FILE *child = popen(("/proc/" + std::to_string(getpid()) + "/exe open-handle").c_str(), "w");
    std::fwrite(&handle, sizeof handle, 1, child);
    CHECK(pclose(child));
    report("shared", data + 2);
}

static void pool_pointer() {
    hipMemPool_t pool;
    hipMemPoolProps properties = {
        hipMemAllocationTypePinned, hipMemHandleTypePosixFileDescriptor, {hipMemLocationTypeDevice}};
    hipMemPoolPtrExportData exported;
    void *original, *start;
    CHECK(hipMemPoolCreate(&pool, &properties));
    CHECK(hipMallocFromPoolAsync(&original, SHARED_SIZE, pool, new_stream()));
    CHECK(hipMemPoolExportPointer(&exported, original));
    CHECK(hipMemPoolImportPointer(&start, pool, &exported));
    use_memory("hipMemPoolImportPointer", start, SHARED_SIZE, hipFree);
}

static void external_memory() {
    hipExternalMemoryHandleDesc source = {hipExternalMemoryHandleTypeOpaqueFd, {memfd_create("", 0)}, SHARED_SIZE};
    CHECK(ftruncate(source.handle.fd, SHARED_SIZE));
    hipExternalMemory_t memory;
    hipExternalMemoryBufferDesc part = {0, SHARED_SIZE};
    void *start;
    CHECK(hipImportExternalMemory(&memory, &source));
    CHECK(hipExternalMemoryGetMappedBuffer(&start, memory, &part));
    use_memory("hipExternalMemoryGetMappedBuffer", start, SHARED_SIZE, hipFree);
}

// This memory exists only once its graph runs, and the last graph also frees it.
static void graph_memory() {
    hipStream_t stream = new_stream();
    hipGraph_t graph;
    hipGraphNode_t allocating, launching;
    AllocationNode allocation;
    allocation.size = BYTES;
    CHECK(hipGraphCreate(&graph, 0));
    CHECK(call("hipGraphAddMemAllocNode", &allocating, graph, nullptr, size_t{0}, &allocation));
    Job job{1, allocation.address};
    CHECK(hipGraphAddKernelNode(&launching, graph, &allocating, 1, &job.node));
    run(instantiate(graph), stream);
    use_memory("hipGraphAddMemAllocNode", allocation.address, BYTES, hipFree);

    AnyNode any = {AnyNode::ALLOCATION};
    any.allocation = allocation;
    CHECK(hipGraphCreate(&graph, 0));
    CHECK(call("hipGraphAddNode", &allocating, graph, nullptr, size_t{0}, &any));
    job.data = any.allocation.address;
    CHECK(hipGraphAddKernelNode(&launching, graph, &allocating, 1, &job.node));
    run(instantiate(graph), stream);

    graph = capture(stream, [&] {
        CHECK(hipMallocAsync(reinterpret_cast<void **>(&job.data), BYTES, stream));
        job.launch(stream);
        CHECK(hipFreeAsync(job.data, stream));
    });
    run(instantiate(graph), stream);
}

int main(int argc, char **argv) {
    return run_scenarios(argc, argv,
                         {{"modules", modules},
                          {"reused-handle", reused_handle},
                          {"variables", variables},
                          {"library-variables", library_variables},
                          {"probes", probes},
                          {"one-module", one_module},
                          {"one-symbol", one_symbol},
                          {"libraries", libraries},
                          {"library-aliases", library_aliases},
                          {"lookups", lookups},
                          {"allocations", allocations},
                          {"mappings", mappings},
                          {"share-handle", share_handle},
                          {"open-handle", open_handle},
                          {"pool-pointer", pool_pointer},
                          {"external-memory", external_memory},
                          {"graph-memory", graph_memory}});
}
