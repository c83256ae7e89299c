// The three library calls that HIP 7.2.4 does not export, made of HIP 6.3's module calls: here a library is a module.
// A real library's handle is opaque, so they need a hipLibraryLoadData and a hipLibraryGetKernel of their own.
#include <dlfcn.h>

// As inside a real runtime, these calls pass through no exported function.
#define OWN(name) reinterpret_cast<int (*)(...)>(dlsym(RTLD_NEXT, #name))

extern "C" {

int hipLibraryLoadData(void **library, const void *image, int *, void **, unsigned, int *, void **, unsigned) {
    return OWN(hipModuleLoadData)(library, image);
}

int hipLibraryGetKernel(void **kernel, void *library, const char *name) {
    return OWN(hipModuleGetFunction)(kernel, library, name);
}

int hipLibraryGetGlobal(void **address, unsigned long *size, void *library, const char *name) {
    return OWN(hipModuleGetGlobal)(address, size, library, name);
}

int hipLibraryGetModule(void **module, void *library) {
    *module = library;
    return 0;
}

int hipKernelGetFunction(void **function, void *kernel) {
    *function = kernel;
    return 0;
}
}
