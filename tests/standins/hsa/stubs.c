// Calls with nothing behind them. HIP 6 and 7 bind their imports when they are loaded, so each must exist.
// The HSA headers are left out, because their prototypes would have to be repeated here.
#include <stdio.h>

enum { SUCCESS = 0, ERROR = 0x1000 };

#define IGNORED(name)                                                                                                  \
    int name(void) {                                                                                                   \
        return SUCCESS;                                                                                                \
    }

#define UNSUPPORTED(name)                                                                                              \
    int name(void) {                                                                                                   \
        fputs("HSA stand-in: " #name " is not supported\n", stderr);                                                   \
        return ERROR;                                                                                                  \
    }

IGNORED(hsa_amd_agent_set_async_scratch_limit)
IGNORED(hsa_amd_coherency_set_type)
IGNORED(hsa_amd_enable_logging)
IGNORED(hsa_amd_profiling_async_copy_enable)
IGNORED(hsa_amd_profiling_set_profiler_enabled)
IGNORED(hsa_amd_queue_cu_set_mask)
IGNORED(hsa_amd_queue_set_priority)
IGNORED(hsa_code_object_reader_destroy)
IGNORED(hsa_executable_freeze)
IGNORED(hsa_memory_deregister)
IGNORED(hsa_memory_register)

UNSUPPORTED(hsa_amd_ais_file_read)
UNSUPPORTED(hsa_amd_ais_file_write)
UNSUPPORTED(hsa_amd_image_create)
UNSUPPORTED(hsa_amd_portable_export_dmabuf)
UNSUPPORTED(hsa_amd_svm_attributes_get)
UNSUPPORTED(hsa_amd_svm_attributes_set)
UNSUPPORTED(hsa_amd_svm_prefetch_async)
UNSUPPORTED(hsa_amd_vmem_export_shareable_handle)
UNSUPPORTED(hsa_amd_vmem_import_shareable_handle)
UNSUPPORTED(hsa_amd_vmem_retain_alloc_handle)
UNSUPPORTED(hsa_executable_agent_global_variable_define)
UNSUPPORTED(hsa_ext_image_create)
UNSUPPORTED(hsa_ext_image_create_with_layout)
UNSUPPORTED(hsa_ext_image_data_get_info)
UNSUPPORTED(hsa_ext_image_destroy)
UNSUPPORTED(hsa_ext_image_export)
UNSUPPORTED(hsa_ext_image_import)
UNSUPPORTED(hsa_ext_sampler_create)
UNSUPPORTED(hsa_ext_sampler_create_v2)
UNSUPPORTED(hsa_ext_sampler_destroy)
