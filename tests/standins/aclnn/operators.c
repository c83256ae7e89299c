/* libopapi.so: turns an operator into kernels. As in aclnn, those take contiguous tensors, so any other view is copied
 * through the workspace by a kernel of its own. */
#include "executor.h"
#include <stdlib.h>
#include <string.h>

enum { WORKSPACE_ALIGNMENT = 512 };

static bool require(aclOpExecutor *e, bool condition) {
    if (!condition)
        e->status = ACLNN_ERR_PARAM_INVALID;
    return !e->status;
}

static bool accepts(aclOpExecutor *e, aclTensor tensor, aclTensor out) {
    bool is_float = out.dtype == ACL_FLOAT || out.dtype == ACL_FLOAT16;
    return require(e, is_float && tensor.dtype == out.dtype && tensor.rank <= MAX_RANK && out.rank <= MAX_RANK);
}

static uint64_t reserve(aclOpExecutor *e, uint64_t size) {
    uint64_t offset = e->workspace_size;
    e->workspace_size += round_up(size, WORKSPACE_ALIGNMENT);
    return offset;
}

static aclTensor on_host(const aclScalar *scalar, const aclTensor *like) {
    aclTensor tensor = {.place = HOST, .dtype = like->dtype};
    if (like->dtype == ACL_FLOAT16)
        memcpy(&tensor.data, &(_Float16){scalar->value}, sizeof(_Float16));
    else
        memcpy(&tensor.data, &(float){scalar->value}, sizeof(float));
    return tensor;
}

static aclTensor with_plain_strides(aclTensor tensor) {
    int64_t stride = 1;
    for (uint64_t i = tensor.rank; i--; stride *= tensor.shape[i])
        tensor.strides[i] = stride;
    return tensor;
}

static bool is_contiguous(aclTensor tensor) {
    aclTensor plain = with_plain_strides(tensor);
    for (uint64_t i = 0; i < tensor.rank; i++)
        if (tensor.shape[i] > 1 && tensor.strides[i] != plain.strides[i])
            return false;
    return true;
}

/* What a kernel is told of a view: the elements from its first to its last. */
static aclTensor storage(aclTensor view) {
    if (is_contiguous(view))
        return view;
    aclTensor flat = {view.place, view.data, view.dtype, 1, {1}, {1}};
    for (uint64_t i = 0; i < view.rank; i++)
        flat.shape[0] += (view.shape[i] - 1) * view.strides[i];
    return flat;
}

/* A kernel with one loop for each dimension of `space`, to which the tensors are broadcast. */
static struct step *add_step(aclOpExecutor *e, const char *operator, aclTensor space, int count,
                             const aclTensor *tensors) {
    struct step *step = &e->steps[e->step_count];
    *step = (struct step){.operator= operator, .tensor_count = count, .tiling_size = sizeof step->tiling};
    step->tiling = (struct tiling){.count = element_count(&space), .rank = space.rank};
    for (int t = 0; t < count; t++) {
        const aclTensor *tensor = &tensors[t];
        step->tensors[t] = storage(*tensor);
        for (uint64_t back = 1; require(e, tensor->rank <= space.rank) && back <= tensor->rank; back++) {
            int64_t length = tensor->shape[tensor->rank - back];
            require(e, length == 1 || length == space.shape[space.rank - back]);
            step->tiling.loops[space.rank - back].strides[t] = length == 1 ? 0 : tensor->strides[tensor->rank - back];
        }
    }
    for (uint64_t i = 0; i < space.rank; i++)
        step->tiling.loops[i].count = space.shape[i];
    e->step_count += step->tiling.count > 0;
    return step;
}

static void copy(aclOpExecutor *e, aclTensor x, aclTensor out) {
    if (accepts(e, x, out))
        add_step(e, "ViewCopy", out, 2, (aclTensor[]){x, out});
}

/* The tensor itself if it is contiguous, and otherwise room for it in the workspace. */
static aclTensor room_for(aclOpExecutor *e, aclTensor view) {
    if (is_contiguous(view))
        return view;
    aclTensor room = with_plain_strides(view);
    room.place = WORKSPACE;
    room.data = reserve(e, byte_size(&room));
    return room;
}

static aclTensor gathered(aclOpExecutor *e, aclTensor view) {
    aclTensor room = room_for(e, view);
    if (!is_contiguous(view))
        copy(e, view, room);
    return room;
}

static void scatter(aclOpExecutor *e, aclTensor room, aclTensor view) {
    if (!is_contiguous(view))
        copy(e, room, view);
}

static void elementwise(aclOpExecutor *e, const char *operator, aclTensor x, aclTensor y, float alpha, aclTensor out) {
    if (!accepts(e, x, out) || !accepts(e, y, out))
        return;
    x = gathered(e, x);
    y = gathered(e, y);
    aclTensor room = room_for(e, out);
    struct step *step = add_step(e, operator, out, 3, (aclTensor[]){x, y, room});
    step->tiling.alpha = alpha;
    /* Many real operators write less tiling data than their kernel declares. Here one of each layout does. */
    if (!strcmp(operator, "Sub") || !strcmp(operator, "Div"))
        step->tiling_size = offsetof(struct tiling, loops) + out.rank * sizeof(struct loop);
    scatter(e, room, out);
}

static void unary(aclOpExecutor *e, const char *operator, aclTensor x, aclTensor out) {
    if (!accepts(e, x, out))
        return;
    x = gathered(e, x);
    aclTensor room = room_for(e, out);
    add_step(e, operator, out, 2, (aclTensor[]){x, room});
    scatter(e, room, out);
}

static void fill(aclOpExecutor *e, double value, aclTensor out) {
    unary(e, "Fill", on_host(&(aclScalar){value}, &out), out);
}

/* No axes means all of them. The kernel keeps its sums in the workspace, as float32. */
static void sum(aclOpExecutor *e, aclTensor x, const aclIntArray *axes, aclTensor out) {
    if (!accepts(e, x, out) || !require(e, is_contiguous(out) && element_count(&x)))
        return;
    x = gathered(e, x);
    aclTensor sums = {out.place, out.data, out.dtype, x.rank, {0}, {0}};
    for (uint64_t i = 0; i < x.rank; i++) {
        bool is_summed = !axes->count;
        for (uint64_t a = 0; a < axes->count; a++)
            is_summed |= (axes->values[a] + x.rank) % x.rank == i;
        sums.shape[i] = is_summed ? 1 : x.shape[i];
    }
    require(e, element_count(&sums) == element_count(&out));
    struct step *step = add_step(e, "ReduceSum", x, 2, (aclTensor[]){x, with_plain_strides(sums)});
    step->tensors[1] = out;
    step->workspace_size = element_count(&out) * sizeof(float);
    step->workspace_offset = reserve(e, step->workspace_size);
}

/* Of two matrices, by a mixed kernel whose loops run over m, n and k. */
static void product(aclOpExecutor *e, aclTensor x, aclTensor y, aclTensor out) {
    int64_t m = x.shape[0], n = y.shape[1], k = x.shape[1];
    if (!accepts(e, x, out) || !accepts(e, y, out) || !require(e, x.rank == 2 && y.rank == 2 && y.shape[0] == k && k))
        return;
    x = gathered(e, x);
    y = gathered(e, y);
    aclTensor room = room_for(e, out);
    aclTensor loops[] = {
        {.rank = 3, .shape = {m, 1, k}, .strides = {k, 0, 1}},
        {.rank = 3, .shape = {1, n, k}, .strides = {0, 1, n}},
        {.rank = 3, .shape = {m, n, 1}, .strides = {n, 1, 0}},
    };
    struct step *step = add_step(e, "MatMul", (aclTensor){.rank = 3, .shape = {m, n, k}}, 3, loops);
    memcpy(step->tensors, (aclTensor[]){x, y, room}, sizeof step->tensors);
    step->is_mixed = true;
    step->workspace_size = m * n * sizeof(float);
    step->workspace_offset = reserve(e, step->workspace_size);
    scatter(e, room, out);
}

static int hand_over(aclOpExecutor *e, uint64_t *size, aclOpExecutor **executor) {
    int status = e->status;
    *size = e->workspace_size;
    *executor = status ? NULL : e;
    if (status)
        free(e);
    else
        remember_executor(e);
    return status;
}

#define RUN_EXECUTOR CommonOpExecutorRun(workspace, size, executor, stream)
#define RUN_NNOPBASE NnopbaseRunWithWorkspace(executor, stream, workspace, size)
#define OPERATOR(name, layout, parameters, plan)                                                                       \
    int aclnn##name##GetWorkspaceSize(EXPAND parameters, uint64_t *size, aclOpExecutor **executor) {                   \
        aclOpExecutor *e = calloc(1, sizeof *e);                                                                       \
        plan;                                                                                                          \
        return hand_over(e, size, executor);                                                                           \
    }                                                                                                                  \
    int aclnn##name(void *workspace, uint64_t size, aclOpExecutor *executor, void *stream) {                           \
        return RUN_##layout;                                                                                           \
    }
#include "operators.def"
