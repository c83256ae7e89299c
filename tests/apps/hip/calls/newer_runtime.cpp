// The entry points that came after HIP 6.3, made of 6.3's. Preloaded after the shim, they look like the runtime's own.
#include "newer.h"

#include <dlfcn.h>
#include <fstream>
#include <iterator>
#include <string>

// As inside a real runtime, these calls pass through no exported function.
#define OWN(name) reinterpret_cast<int (*)(...)>(own(#name))

static void *own(const char *name) {
    return dlsym(RTLD_NEXT, name);
}

// A real library loads nothing until it is first asked for a kernel.
struct Library {
    const void *image;
    std::string file;
    hipModule_t loaded;

    hipModule_t module() {
        if (!loaded)
            OWN(hipModuleLoadData)(&loaded, image ? image : file.data());
        return loaded;
    }
};

extern "C" {

int hipModuleLoadFatBinary(hipModule_t *module, const void *image) {
    return OWN(hipModuleLoadData)(module, image);
}

int hipLibraryLoadData(Library **library, const void *image, int *, void **, unsigned, int *, void **, unsigned) {
    *library = new Library{image};
    return 0;
}

int hipLibraryLoadFromFile(Library **library, const char *path, int *, void **, unsigned, int *, void **, unsigned) {
    std::ifstream file(path, std::ios::binary);
    *library = new Library{nullptr, {std::istreambuf_iterator<char>(file), {}}};
    return 0;
}

int hipLibraryUnload(Library *library) {
    int status = library->loaded ? OWN(hipModuleUnload)(library->loaded) : 0;
    delete library;
    return status;
}

int hipLibraryGetKernel(hipFunction_t *kernel, Library *library, const char *name) {
    return OWN(hipModuleGetFunction)(kernel, library->module(), name);
}

// This one knows only bump.
int hipLibraryEnumerateKernels(hipFunction_t *kernels, unsigned most, Library *library) {
    return most ? OWN(hipModuleGetFunction)(kernels, library->module(), "_Z4bumpcPfi") : 0;
}

int hipLibraryGetKernelCount(unsigned *count, Library *) {
    *count = 1;
    return 0;
}

int hipKernelGetName(const char **name, hipFunction_t kernel) {
    *name = hipKernelNameRef(kernel);
    return 0;
}

int hipLibraryGetModule(hipModule_t *module, Library *library) {
    *module = library->module();
    return 0;
}

int hipLibraryGetGlobal(void **address, size_t *size, Library *library, const char *name) {
    return OWN(hipModuleGetGlobal)(address, size, library->module(), name);
}

int hipKernelGetFunction(hipFunction_t *function, hipFunction_t kernel) {
    *function = kernel;
    return 0;
}

int hipLaunchKernelExC(const LaunchConfig *config, const void *symbol, void **params) {
    return OWN(hipLaunchKernel)(symbol, config->grid, config->block, params, config->shared, config->stream);
}

int hipDrvLaunchKernelEx(const DriverLaunchConfig *config, hipFunction_t function, void **params, void **extra) {
    auto [grid, block, shared, stream, attributes, attribute_count] = *config;
    return OWN(hipModuleLaunchKernel)(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, stream,
                                      params, extra);
}

int hipGraphNodeSetParams(hipGraphNode_t node, AnyNode *params) {
    return OWN(hipGraphKernelNodeSetParams)(node, &params->kernel);
}

// The real one looks the name up on the runtime's own handle, and tries NAME_spt first under the per-thread flag.
int hipGetDriverEntryPoint(const char *name, void **function, unsigned long long flags, int *status) {
    enum { PER_THREAD_STREAM = 2 };
    Dl_info self;
    dladdr(reinterpret_cast<void *>(own), &self);
    void *runtime = dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    *function = flags == PER_THREAD_STREAM ? dlsym(runtime, (name + std::string("_spt")).c_str()) : nullptr;
    *function = *function ? *function : dlsym(runtime, name);
    if (status)
        *status = !*function;
    return *function ? 0 : hipErrorInvalidValue;
}
}
