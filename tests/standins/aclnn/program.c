/* program add|sub|mul|div [OPTION...]: runs an operator on x = 1, 2, ... 8 and y = 2, 2, ... and prints the result.
 * It fails if the context's overflow buffer was written.
 *
 * scalar       y is a scalar, which travels in the argument block
 * saturating   leaves the device in saturation mode; otherwise it selects inf/NaN mode, as torch_npu does
 * repeat=N     runs it N times, so that the op executor launches from its cache */
#include "aclnn.h"
#include "app.h"

enum { COUNT = 8 };

static bool has(char **words, const char *option) {
    while (*words && strcmp(*words, option))
        words++;
    return *words;
}

static aclTensor *tensor(void *data) {
    int64_t shape = COUNT;
    return aclCreateTensor(&shape, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, &shape, 1, data);
}

#define RUN(name, ...)                                                                                                 \
    (aclnn##name##GetWorkspaceSize(__VA_ARGS__, &size, &executor) ?: aclnn##name(NULL, 0, executor, stream))

/* y is null for the scalar forms. */
static int operate(const char *name, aclTensor *x, aclTensor *y, aclTensor *out, void *stream) {
    aclScalar *one = aclCreateScalar(&(float){1}, ACL_FLOAT), *two = aclCreateScalar(&(float){2}, ACL_FLOAT);
    uint64_t size;
    aclOpExecutor *executor;
    int status = ACLNN_ERR_PARAM_INVALID;
    if (!strcmp(name, "add"))
        status = y ? RUN(Add, x, y, one, out) : RUN(Adds, x, two, one, out);
    else if (!strcmp(name, "sub"))
        status = y ? RUN(Sub, x, y, one, out) : RUN(Subs, x, two, one, out);
    else if (!strcmp(name, "mul"))
        status = y ? RUN(Mul, x, y, out) : RUN(Muls, x, two, out);
    else if (!strcmp(name, "div"))
        status = y ? RUN(Div, x, y, out) : RUN(Divs, x, two, out);
    aclDestroyScalar(one);
    aclDestroyScalar(two);
    return status;
}

static uint64_t overflow_word(void) {
    void *overflow;
    uint64_t word;
    CHECK(aclrtCtxGetFloatOverflowAddr(&overflow));
    CHECK(aclrtMemcpy(&word, sizeof word, overflow, sizeof word, ACL_MEMCPY_DEVICE_TO_HOST));
    return word;
}

int main(int count, char **words) {
    if (count < 2)
        return 2;
    int repeat = 1;
    for (int i = 2; i < count; i++)
        sscanf(words[i], "repeat=%d", &repeat);
    void *stream;
    CHECK(aclInit(NULL));
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtCreateStream(&stream));
    if (!has(words, "saturating"))
        CHECK(aclrtSetDeviceSatMode(RT_OVERFLOW_MODE_INFNAN));

    float values[COUNT] = {1, 2, 3, 4, 5, 6, 7, 8}, twos[COUNT] = {2, 2, 2, 2, 2, 2, 2, 2};
    aclTensor *x = tensor(upload_to(device_buffer(sizeof values), values, sizeof values));
    aclTensor *y = has(words, "scalar") ? NULL : tensor(upload_to(device_buffer(sizeof twos), twos, sizeof twos));
    void *results = device_buffer(sizeof values);
    aclTensor *out = tensor(results);
    uint64_t overflow_before = overflow_word();
    while (repeat--)
        CHECK(operate(words[1], x, y, out, stream));
    CHECK(aclrtSynchronizeStream(stream));
    aclDestroyTensor(x);
    aclDestroyTensor(y);
    aclDestroyTensor(out);

    CHECK(aclrtMemcpy(values, sizeof values, results, sizeof values, ACL_MEMCPY_DEVICE_TO_HOST));
    for (int i = 0; i < COUNT; i++)
        printf("%g%c", values[i], i + 1 < COUNT ? ' ' : '\n');
    if (overflow_word() == overflow_before)
        return 0;
    fputs("the overflow buffer was written\n", stderr);
    return 1;
}
