#include "launch_forms.h"

#pragma weak rtLaunchKernelExByFuncHandle /* only 8.5 has it */

/* How a call names its kernel, and how it takes its arguments. */
enum naming { STUB, KEY, RT_FUNCTION, RTS_FUNCTION, ACL_FUNCTION, CPU_FUNCTION, NAME };
enum passing { PLAIN, EXTENDED, HOLDERS, DEVICE, HANDLE, LAUNCH_ARGS };
enum { OPTION_CPU_MODE = 3, CPU_CODE_IN_MEMORY = 2, KERNEL_TYPE_AICPU = 2 };

static const struct form {
    const char *call;
    enum naming naming;
    enum passing passing;
} forms[] = {
    {"rtKernelLaunch", STUB, PLAIN},
    {"rtLaunch", STUB, PLAIN},
    {"rtKernelLaunchWithFlag", STUB, EXTENDED},
    {"rtKernelLaunchWithFlagV2", STUB, EXTENDED},
    {"rtVectorCoreKernelLaunch", STUB, EXTENDED},
    {"rtKernelLaunchWithHandle", KEY, EXTENDED},
    {"rtKernelLaunchWithHandleV2", KEY, EXTENDED},
    {"rtVectorCoreKernelLaunchWithHandle", KEY, EXTENDED},
    {"rtLaunchKernelByFuncHandle", RT_FUNCTION, LAUNCH_ARGS},
    {"rtLaunchKernelByFuncHandleV2", RT_FUNCTION, LAUNCH_ARGS},
    {"rtLaunchKernelByFuncHandleV3", RT_FUNCTION, EXTENDED},
    {"rtLaunchKernelExByFuncHandle", RT_FUNCTION, LAUNCH_ARGS},
    {"rtsLaunchKernelWithDevArgs", RTS_FUNCTION, DEVICE},
    {"rtsLaunchKernelWithHostArgs", RTS_FUNCTION, HOLDERS},
    {"rtsLaunchKernelWithConfig", RTS_FUNCTION, HANDLE},
    {"aclrtLaunchKernel", ACL_FUNCTION, DEVICE},
    {"aclrtLaunchKernelV2", ACL_FUNCTION, DEVICE},
    {"aclrtLaunchKernelWithHostArgs", ACL_FUNCTION, HOLDERS},
    {"aclrtLaunchKernelWithConfig", ACL_FUNCTION, HANDLE},
    /* Not in 8.5. An array of arguments needs a kernel with a parameter table. */
    {"rtLaunchKernelWithArgsArray", RTS_FUNCTION, PLAIN},
    {"rtLaunchSIMTKernelWithArgsArray", RTS_FUNCTION, PLAIN},
    {"rtLaunchSIMTKernelWithHostArgs", RTS_FUNCTION, HOLDERS},
    {"aclrtLaunchKernelWithArgsArray", ACL_FUNCTION, PLAIN},
    {"aclrtLaunchSIMTKernelWithArgsArray", ACL_FUNCTION, PLAIN},
    {"aclrtLaunchSIMTKernelWithHostArgs", ACL_FUNCTION, HOLDERS},
    /* AI CPU and fusion launches, which leave z as it was. */
    {"rtAicpuKernelLaunchExWithArgs", NAME, HOLDERS},
    {"rtAicpuKernelLaunchWithFlag", NAME, EXTENDED},
    {"rtCpuKernelLaunchWithFlag", NAME, EXTENDED},
    {"rtsLaunchCpuKernel", CPU_FUNCTION, HOLDERS},
    {"rtKernelLaunchEx", NAME, DEVICE},
    {"rtKernelLaunchFwk", NAME, DEVICE},
    {"rtFusionLaunch", NAME, HOLDERS},
};

static const struct form *form;
static struct launch launch;
static char stubs[256], *stub = stubs; /* a stub stays taken until its binary is unloaded */
static void *binary, *function, *handle;
static uint64_t block[1024];
static rtHostInputInfo_t holders[MAX_SLOTS];
static rtArgsEx_t args = {.args = block, .hostInputInfoPtr = holders};

static void load(void) {
    static char bytes[1 << 20];
    FILE *file = fopen(launch.file, "rb");
    CHECK(!file);
    uint32_t magic = launch.mix ? RT_DEV_BINARY_MAGIC_ELF : RT_DEV_BINARY_MAGIC_ELF_AIVEC;
    rtDevBinary_t image = {magic, 0, bytes, fread(bytes, 1, sizeof bytes, file)};
    fclose(file);
    rtOptions_t options = {&(rtOption_t){ACL_RT_BINARY_LOAD_OPT_MAGIC, {magic}}, 1};
    char stub_name[32];
    sprintf(stub_name, "stub%td", stub - stubs);
    switch (form->naming) {
    case NAME:
        break;
    case CPU_FUNCTION:
        *options.options = (rtOption_t){OPTION_CPU_MODE, {CPU_CODE_IN_MEMORY}};
        CHECK(rtsBinaryLoadFromData("a library", 10, &options, &binary));
        CHECK(rtsRegisterCpuFunc(binary, "RunCpuKernel", "CpuAdd", &function));
        break;
    case STUB:
        CHECK(rtDevBinaryRegister(&image, &binary));
        CHECK(rtFunctionRegister(binary, stub, stub_name, launch.symbol ?: "add_custom_0", 0));
        break;
    case KEY:
        CHECK(rtRegisterAllKernel(&image, &binary));
        break;
    case RT_FUNCTION:
        CHECK(rtBinaryLoad(&image, &binary));
        CHECK(rtBinaryGetFunction(binary, launch.key, &function));
        break;
    case RTS_FUNCTION:
        CHECK(rtsBinaryLoadFromData(bytes, image.length, &options, &binary));
        CHECK(launch.symbol ? rtsFuncGetByName(binary, launch.symbol, &function)
                            : rtsFuncGetByEntry(binary, launch.key, &function));
        break;
    case ACL_FUNCTION:
        CHECK(form->passing == DEVICE
                  ? aclrtBinaryLoadFromData(bytes, image.length, (aclrtBinaryLoadOptions *)&options, &binary)
                  : aclrtBinaryLoadFromFile(launch.file, NULL, &binary));
        CHECK(launch.symbol ? aclrtBinaryGetFunction(binary, launch.symbol, &function)
                            : aclrtBinaryGetFunctionByEntry(binary, launch.key, &function));
    }
    memset(bytes, 0, image.length); /* the runtime has its own copy */
}

static uint64_t sync_address(void) {
    uint64_t address;
    CHECK(rtGetC2cCtrlAddr(&address, &(uint32_t){0}));
    return address;
}

/* [sync] slots [overflow], then the tiling data, then the host inputs. */
static void pack(void) {
    uint32_t first = launch.mix, words = first + launch.slot_count;
    args.isNoNeedH2DCopy = form->passing == DEVICE || (form->passing == EXTENDED && launch.device_args);
    if (launch.mix)
        block[0] = sync_address();
    if (launch.overflow_slot)
        CHECK(rtCtxGetOverflowAddr((void **)&block[words++]));
    for (int i = launch.slot_count - 1; i >= 0; i--) {
        struct slot slot = launch.slots[i];
        if (!slot.size) {
            block[first + i] = (uint64_t)slot.value;
        } else if (form->passing == PLAIN || args.isNoNeedH2DCopy) {
            block[first + i] = (uint64_t)upload_to(device_buffer(slot.size), slot.value, slot.size);
        } else {
            if (form->passing == EXTENDED && i == launch.slot_count - 1) {
                args.hasTiling = 1;
                args.tilingAddrOffset = 8 * (first + i);
                args.tilingDataOffset = 8 * words;
            } else {
                holders[args.hostInputInfoNum++] = (rtHostInputInfo_t){8 * (first + i), 8 * words};
            }
            memcpy(&block[words], slot.value, slot.size);
            words += (slot.size + 7) / 8;
        }
    }
    args.argsSize = 8 * words;
    if (args.isNoNeedH2DCopy)
        args.args = upload_to(device_buffer(args.argsSize), block, args.argsSize);
}

#define KERNEL_ARGS(suffix, ...)                                                                                       \
    CHECK(form->naming == ACL_FUNCTION ? aclrtKernelArgs##suffix(__VA_ARGS__) : rtsKernelArgs##suffix(__VA_ARGS__))

/* The runtime adds the sync and overflow slots. */
static void fill_handle(void) {
    void *parameters[MAX_SLOTS], *buffer;
    KERNEL_ARGS(Init, function, &handle);
    for (int i = 0; i < launch.slot_count; i++) {
        if (launch.slots[i].size)
            KERNEL_ARGS(AppendPlaceHolder, handle, &parameters[i]);
        else
            KERNEL_ARGS(Append, handle, &launch.slots[i].value, 8, &parameters[i]);
    }
    for (int i = launch.slot_count - 1; i >= 0; i--) {
        if (launch.slots[i].size) {
            KERNEL_ARGS(GetPlaceHolderBuffer, handle, parameters[i], launch.slots[i].size, &buffer);
            memcpy(buffer, launch.slots[i].value, launch.slots[i].size);
        }
    }
    KERNEL_ARGS(Finalize, handle);
}

static void fill_launch_args(void) {
    size_t host_size = 0, host_count = 0;
    for (int i = 0; i < launch.slot_count; i++) {
        host_size += launch.slots[i].size;
        host_count += launch.slots[i].size > 0;
    }
    check(!host_count, "this call copies its arguments only if they include host data");
    CHECK(rtCreateLaunchArgs(8 * (launch.mix + launch.slot_count), host_size, host_count, block, &handle));
    if (launch.mix)
        CHECK(rtAppendLaunchAddrInfo(handle, (void *)sync_address()));
    for (struct slot *slot = launch.slots; slot < launch.slots + launch.slot_count; slot++) {
        void *buffer;
        if (slot->size) {
            CHECK(rtAppendLaunchHostInfo(handle, slot->size, &buffer));
            memcpy(buffer, slot->value, slot->size);
        } else {
            CHECK(rtAppendLaunchAddrInfo(handle, (void *)slot->value));
        }
    }
}

void load_kernel(const char *call, const struct launch *wanted) {
    form = NULL;
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
        if (!strcmp(forms[i].call, call))
            form = &forms[i];
    check(!form, "finding the launch call");
    launch = *wanted;
    stub += binary != NULL;
    load();
}

void unload_kernel(void) {
    bool registered = form->naming == STUB || form->naming == KEY;
    CHECK(registered                     ? rtDevBinaryUnRegister(binary)
          : form->naming == RT_FUNCTION  ? rtBinaryUnLoad(binary)
          : form->naming == RTS_FUNCTION ? rtsBinaryUnload(binary)
                                         : aclrtBinaryUnLoad(binary));
    binary = NULL;
}

void prepare_launch(const struct launch *wanted) {
    launch = *wanted;
    args = (rtArgsEx_t){.args = block, .hostInputInfoPtr = holders};
    if (form->passing == HANDLE)
        fill_handle();
    else if (form->passing == LAUNCH_ARGS)
        fill_launch_args();
    else
        pack();
}

#define IF_CALLED(name, ...)                                                                                           \
    if (!strcmp(form->call, #name))                                                                                    \
    return name(__VA_ARGS__)

int make_launch(void) {
    void *stream = launch.stream;
    uint32_t size = args.argsSize, count = args.hostInputInfoNum;
    IF_CALLED(rtKernelLaunch, stub, BLOCKS, block, size, NULL, stream);
    IF_CALLED(rtKernelLaunchWithFlag, stub, BLOCKS, &args, NULL, stream, 0);
    IF_CALLED(rtKernelLaunchWithFlagV2, stub, BLOCKS, &args, NULL, stream, 0, NULL);
    IF_CALLED(rtVectorCoreKernelLaunch, stub, BLOCKS, &args, NULL, stream, 0, NULL);
    IF_CALLED(rtKernelLaunchWithHandle, binary, launch.key, BLOCKS, &args, NULL, stream, NULL);
    IF_CALLED(rtKernelLaunchWithHandleV2, binary, launch.key, BLOCKS, &args, NULL, stream, NULL);
    IF_CALLED(rtVectorCoreKernelLaunchWithHandle, binary, launch.key, BLOCKS, &args, NULL, stream, NULL);
    IF_CALLED(rtLaunchKernelByFuncHandle, function, BLOCKS, handle, stream);
    IF_CALLED(rtLaunchKernelByFuncHandleV2, function, BLOCKS, handle, stream, NULL);
    IF_CALLED(rtLaunchKernelByFuncHandleV3, function, BLOCKS, &args, stream, NULL);
    IF_CALLED(rtLaunchKernelExByFuncHandle, function, &(rtLaunchConfig_t){&(rtLaunchAttribute_t){0, {BLOCKS}}, 1},
              handle, stream);
    IF_CALLED(rtsLaunchKernelWithDevArgs, function, BLOCKS, stream, NULL, args.args, size, NULL);
    IF_CALLED(rtsLaunchKernelWithHostArgs, function, BLOCKS, stream, NULL, block, size, holders, count);
    IF_CALLED(rtsLaunchKernelWithConfig, function, BLOCKS, stream, NULL, handle, NULL);
    IF_CALLED(aclrtLaunchKernel, function, BLOCKS, args.args, size, stream);
    IF_CALLED(aclrtLaunchKernelV2, function, BLOCKS, args.args, size, NULL, stream);
    IF_CALLED(aclrtLaunchKernelWithHostArgs, function, BLOCKS, stream, NULL, block, size, holders, count);
    IF_CALLED(aclrtLaunchKernelWithConfig, function, BLOCKS, stream, NULL, handle, NULL);

    void *values[MAX_SLOTS + 2];
    for (int i = 0; i < MAX_SLOTS + 2; i++)
        values[i] = &block[i];
    const rtDim3 grid = {BLOCKS / 2, 2, 1}, threads = {32, 1, 1};
    IF_CALLED(rtLaunchKernelWithArgsArray, function, BLOCKS, stream, NULL, values);
    IF_CALLED(rtLaunchSIMTKernelWithArgsArray, function, grid, threads, 0, stream, NULL, values);
    IF_CALLED(rtLaunchSIMTKernelWithHostArgs, function, grid, threads, 0, stream, NULL, block, size, holders, count);
    IF_CALLED(aclrtLaunchKernelWithArgsArray, function, BLOCKS, stream, NULL, values);
    IF_CALLED(aclrtLaunchSIMTKernelWithArgsArray, function, grid, threads, 0, stream, NULL, values);
    IF_CALLED(aclrtLaunchSIMTKernelWithHostArgs, function, grid, threads, 0, stream, NULL, block, size, holders, count);

    struct {
        rtAicpuArgsEx_t base;
        uint64_t further_fields[3];
    } cpu_args = {.base = {.args = block, .hostInputInfoPtr = holders, .argsSize = size, .hostInputInfoNum = count}};
    rtKernelLaunchNames_t names = {"libcpu_kernels.so", "RunCpuKernel", "CpuAdd"};
    IF_CALLED(rtAicpuKernelLaunchExWithArgs, KERNEL_TYPE_AICPU, names.opName, BLOCKS, &cpu_args.base, NULL, stream, 0);
    IF_CALLED(rtAicpuKernelLaunchWithFlag, &names, BLOCKS, &args, NULL, stream, 0);
    IF_CALLED(rtCpuKernelLaunchWithFlag, names.soName, names.kernelName, BLOCKS, &args, NULL, stream, 0);
    IF_CALLED(rtsLaunchCpuKernel, function, BLOCKS, stream, NULL, &cpu_args.base);
    IF_CALLED(rtKernelLaunchEx, args.args, size, 0, stream);
    IF_CALLED(rtKernelLaunchFwk, names.opName, args.args, size, 0, stream);
    IF_CALLED(
        rtFusionLaunch, (uint64_t[128]){0}, stream,
        &(rtFusionArgsEx_t){.args = block, .hostInputInfoPtr = holders, .argsSize = size, .hostInputInfoNum = count});

    CHECK(rtConfigureCall(BLOCKS, NULL, stream));
    for (uint32_t offset = 0; offset < size; offset += 8)
        CHECK(rtSetupArgument(&block[offset / 8], 8, offset));
    return rtLaunch(stub);
}
