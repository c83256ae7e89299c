/* What clients take from CANN's other libraries: logging, profiling and settings, all of which are off here. */
#include <stdint.h>
#include <string.h>
#include <unistd.h>

void aclAppLog(int, const char *, const char *, uint32_t, const char *, ...) {}

int CheckLogLevel(int, int) {
    return 0;
}

int MsprofRegisterCallback(uint32_t, void *) {
    return 0;
}

uint64_t MsprofSysCycleTime(void) {
    return 0;
}

int aclSetCompileopt(int, const char *) {
    return 0;
}

int HcclSetConfig(int, int32_t) {
    return 0;
}

int mmGetTid(void) {
    return gettid();
}

int strcpy_s(char *to, size_t capacity, const char *from) {
    enum { TOO_LONG = 162 };
    if (strlen(from) >= capacity)
        return TOO_LONG;
    strcpy(to, from);
    return 0;
}
