#include "python/entry_lock.h"

#include "base/clock.h"
#include "base/thread.h"

#include <stdatomic.h>
#include <time.h>

#define SECONDS UINT64_C(1000000000)

static atomic_int holders, exclusive_requests; // granted or waiting
static THREAD_LOCAL bool is_holder;

struct wait_limit {
    uint64_t length;
    _Atomic uint64_t ran_out_at;
};

// After running out it rests for a while, so that a thousand calls behind one obstacle do not each wait in full.
static bool keep_trying(bool (*attempt)(void), struct wait_limit *wait_limit) {
    if (!wait_limit->ran_out_at && attempt())
        return true;
    uint64_t start = now(), ran_out_at = wait_limit->ran_out_at;
    bool resting = ran_out_at && start < ran_out_at + 10 * wait_limit->length;
    while (!attempt()) {
        if (resting)
            return false;
        if (now() > start + wait_limit->length) {
            wait_limit->ran_out_at = now();
            return false;
        }
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    }
    wait_limit->ran_out_at = 0;
    return true;
}

static bool try_shared(void) {
    holders++; // before looking, or an exclusive request could slip in between
    if (!exclusive_requests)
        return true;
    holders--;
    return false;
}

static bool try_exclusive(void) {
    int nobody = 0;
    return atomic_compare_exchange_strong(&holders, &nobody, 1);
}

bool entry_lock_acquire(bool exclusive) {
    static struct wait_limit for_holders = {.length = 2 * SECONDS}, for_exclusive = {.length = 10 * SECONDS};
    if (!exclusive)
        return is_holder = keep_trying(try_shared, &for_exclusive);
    exclusive_requests++;
    if (!(is_holder = keep_trying(try_exclusive, &for_holders)))
        exclusive_requests--;
    return is_holder;
}

void entry_lock_release(bool exclusive) {
    is_holder = false;
    holders--;
    if (exclusive)
        exclusive_requests--;
}

static bool others_have_released(void) {
    return holders == is_holder;
}

bool entry_lock_wait_for_others(void) {
    static struct wait_limit wait_limit = {.length = 2 * SECONDS};
    return keep_trying(others_have_released, &wait_limit);
}

void entry_lock_reset(void) {
    holders = exclusive_requests = is_holder = 0;
}
