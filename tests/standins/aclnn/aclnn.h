/* The part of CANN's operator interface that the mock provides, for float32 and float16 tensors of up to four
 * dimensions. An operator has two halves: aclnnXxxGetWorkspaceSize plans its kernels, and aclnnXxx launches them. */
#pragma once
#include "acl/acl.h"
#include <stdbool.h>

typedef struct aclTensor aclTensor;
typedef struct aclTensorList aclTensorList;
typedef struct aclScalar aclScalar;
typedef struct aclIntArray aclIntArray;
typedef struct aclOpExecutor aclOpExecutor;

enum { ACL_FLOAT = 0, ACL_FLOAT16 = 1, ACL_INT32 = 3, ACL_INT64 = 9, ACL_DOUBLE = 11, ACL_BOOL = 12 };
enum { ACL_FORMAT_ND = 2 };
enum { ACLNN_ERR_PARAM_INVALID = 161002, ACLNN_ERR_INNER_FIND_KERNEL_ERROR = 561003 };

#pragma GCC visibility push(default)

/* libnnopbase.so */
aclTensor *aclCreateTensor(const int64_t *shape, uint64_t rank, int dtype, const int64_t *strides, int64_t offset,
                           int format, const int64_t *storage_shape, uint64_t storage_rank, void *data);
aclTensorList *aclCreateTensorList(const aclTensor *const *tensors, uint64_t count);
aclScalar *aclCreateScalar(void *value, int dtype);
aclIntArray *aclCreateIntArray(const int64_t *values, uint64_t count);
int aclDestroyTensor(const aclTensor *tensor);
int aclDestroyTensorList(const aclTensorList *list);
int aclSetRawTensorAddr(aclTensor *tensor, void *data);
int aclDestroyScalar(const aclScalar *scalar);
int aclDestroyIntArray(const aclIntArray *array);
int CommonOpExecutorRun(void *workspace, uint64_t size, aclOpExecutor *executor, void *stream);
int NnopbaseRunWithWorkspace(void *executor, void *stream, void *workspace, uint64_t size);

/* libopapi.so. A real installation has the cache in libnnopbase.so, on which it depends. */
bool CanUsePTACache(const char *name);
void InitPTACacheThreadLocal(void);
void UnInitPTACacheThreadLocal(void);
void SetPTAHashKey(uint64_t hash);
void AddTensorAddrToCachedList(void *storage);
aclOpExecutor *PTAGetExecCache(uint64_t hash, uint64_t *workspace_size);
#define OPERATOR(name, layout, parameters, plan)                                                                       \
    int aclnn##name##GetWorkspaceSize(EXPAND parameters, uint64_t *size, aclOpExecutor **executor);                    \
    int aclnn##name(void *workspace, uint64_t size, aclOpExecutor *executor, void *stream);
#define EXPAND(...) __VA_ARGS__
#define UNUSED __attribute__((unused))
#include "operators.def"
#undef OPERATOR

#pragma GCC visibility pop
