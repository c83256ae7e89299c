// One CPU agent and the GPU agents, with the properties that HIP asks for.
#include "standin.h"

// Newer than Debian's headers.
enum {
    MEMORY_AVAILABLE = 0xA015,
    TIMESTAMP_FREQUENCY = 0xA016,
    SDMA_ENGINES = 0xA10A,
    XCC_COUNT = 0xA111,
    MEMORY_PROPERTIES = 0xA114,
    HIGHEST_SCRATCH_LIMIT = 0xA116,
    CURRENT_SCRATCH_LIMIT = 0xA117,
};

#define ISA_PREFIX "amdgcn-amd-amdhsa--"

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *data) {
    hsa_status_t status = HSA_STATUS_SUCCESS;
    for (int device = HOST; device < settings.gpus && status == HSA_STATUS_SUCCESS; device++)
        status = visit(agent_of(device), data);
    return status;
}

static hsa_status_t image_limit(int attribute, void *value) {
    switch (attribute) {
    case HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS:
    case HSA_EXT_AGENT_INFO_IMAGE_1DA_MAX_ELEMENTS:
    case HSA_EXT_AGENT_INFO_IMAGE_1DB_MAX_ELEMENTS:
    case HSA_EXT_AGENT_INFO_IMAGE_ARRAY_MAX_LAYERS:
        return ANSWER(uint32_t, 16384);
    case HSA_EXT_AGENT_INFO_IMAGE_2D_MAX_ELEMENTS:
    case HSA_EXT_AGENT_INFO_IMAGE_2DA_MAX_ELEMENTS:
        return ANSWER(uint32_t[2], 16384, 16384);
    case HSA_EXT_AGENT_INFO_IMAGE_3D_MAX_ELEMENTS:
        return ANSWER(uint32_t[3], 16384, 16384, 8192);
    case HSA_EXT_AGENT_INFO_MAX_IMAGE_RD_HANDLES:
    case HSA_EXT_AGENT_INFO_MAX_IMAGE_RORW_HANDLES:
    case HSA_EXT_AGENT_INFO_MAX_SAMPLER_HANDLERS:
        return ANSWER(uint32_t, 64);
    default:
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value) {
    static uint32_t flush_registers[2];
    int device = device_of(agent);
    switch ((int)attribute) {
    case HSA_AGENT_INFO_NAME:
        sprintf(value, "%.*s", (int)strcspn(settings.isa, ":"), device == HOST ? "CPU" : settings.isa);
        return HSA_STATUS_SUCCESS;
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME:
        return ANSWER(char[64], "Stand-in GPU");
    case HSA_AMD_AGENT_INFO_UUID:
        sprintf(value, "GPU-%016x", device + 1);
        return HSA_STATUS_SUCCESS;
    case HSA_AGENT_INFO_DEVICE:
        return ANSWER(hsa_device_type_t, device == HOST ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU);
    case HSA_AGENT_INFO_PROFILE: // with the full profile, HIP would touch device memory itself
        return ANSWER(hsa_profile_t, HSA_PROFILE_BASE);
    case HSA_AGENT_INFO_VERSION_MAJOR:
    case HSA_AGENT_INFO_VERSION_MINOR:
        return ANSWER(uint16_t, 1);
    case HSA_AGENT_INFO_EXTENSIONS: // hipMallocPitch needs images
        return ANSWER(uint8_t[128], 1 << HSA_EXTENSION_IMAGES);
    case HSA_AGENT_INFO_WAVEFRONT_SIZE:
        return ANSWER(uint32_t, strncmp(settings.isa, "gfx1", 4) ? 64 : 32);
    case HSA_AGENT_INFO_WORKGROUP_MAX_SIZE:
        return ANSWER(uint32_t, 1024);
    case HSA_AGENT_INFO_WORKGROUP_MAX_DIM:
        return ANSWER(uint16_t[3], 1024, 1024, 1024);
    case HSA_AGENT_INFO_QUEUE_MAX_SIZE:
        return ANSWER(uint32_t, 131072);
    case HSA_AGENT_INFO_CACHE_SIZE:
        return ANSWER(uint32_t[4], 16 << 10, 8 << 20);
    case HSA_AGENT_INFO_NODE:
    case HSA_AMD_AGENT_INFO_DRIVER_NODE_ID:
        return ANSWER(uint32_t, device + 1);
    case HSA_AMD_AGENT_INFO_BDFID:
        return ANSWER(uint32_t, (device + 1) << 8);
    case HSA_AMD_AGENT_INFO_CHIP_ID:
        return ANSWER(uint32_t, 0x740f);
    case HSA_AMD_AGENT_INFO_DOMAIN:
    case HSA_AMD_AGENT_INFO_ASIC_REVISION:
        return ANSWER(uint32_t, 0);
    case HSA_AMD_AGENT_INFO_CACHELINE_SIZE:
        return ANSWER(uint32_t, 64);
    case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT:
    case HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT:
        return ANSWER(uint32_t, 8);
    case HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU:
        return ANSWER(uint32_t, 4);
    case HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU:
        return ANSWER(uint32_t, 32);
    case HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY:
    case HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY:
        return ANSWER(uint32_t, 1000);
    case HSA_AMD_AGENT_INFO_MEMORY_WIDTH:
        return ANSWER(uint32_t, 4096);
    case HSA_AMD_AGENT_INFO_HDP_FLUSH:
        return ANSWER(hsa_amd_hdp_flush_t, &flush_registers[0], &flush_registers[1]);
    case HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES:
        return ANSWER(bool, true);
    case HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS:
        return ANSWER(bool, false);
    case MEMORY_AVAILABLE:
        return ANSWER(uint64_t, available_memory(device));
    case TIMESTAMP_FREQUENCY:
        return ANSWER(uint64_t, 1000000000);
    case SDMA_ENGINES:
        return ANSWER(uint32_t, 2);
    case XCC_COUNT:
        return ANSWER(uint32_t, 1);
    case HIGHEST_SCRATCH_LIMIT:
    case CURRENT_SCRATCH_LIMIT:
        return ANSWER(uint64_t, 128 << 20);
    case MEMORY_PROPERTIES:
        return ANSWER(uint8_t[8], 0);
    default:
        return image_limit(attribute, value);
    }
}

hsa_status_t hsa_agent_extension_supported(uint16_t extension, hsa_agent_t, uint16_t, uint16_t, bool *supported) {
    *supported = extension == HSA_EXTENSION_IMAGES;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_agent_iterate_isas(hsa_agent_t, hsa_status_t (*visit)(hsa_isa_t, void *), void *data) {
    return visit((hsa_isa_t){1}, data);
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t, hsa_isa_info_t attribute, void *value) {
    switch (attribute) {
    case HSA_ISA_INFO_NAME_LENGTH:
        return ANSWER(uint32_t, sizeof ISA_PREFIX + strlen(settings.isa));
    case HSA_ISA_INFO_NAME:
        sprintf(value, ISA_PREFIX "%s", settings.isa);
        return HSA_STATUS_SUCCESS;
    default:
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}
