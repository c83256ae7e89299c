#include "door.h"

#include "clock.h"
#include "thread.h"

#include <stdatomic.h>
#include <time.h>

#define SECONDS UINT64_C(1000000000)

static atomic_int visitors, claims; // `claims` counts those who are, or want to be, alone
static THREAD_LOCAL bool is_inside;

struct patience {
    uint64_t length;
    _Atomic uint64_t ran_out_at;
};

// After running out it rests for a while, so that a thousand calls behind one obstacle do not each wait in full.
static bool keep_trying(bool (*attempt)(void), struct patience *patience) {
    if (!patience->ran_out_at && attempt())
        return true;
    uint64_t start = now(), ran_out_at = patience->ran_out_at;
    bool resting = ran_out_at && start < ran_out_at + 10 * patience->length;
    while (!attempt()) {
        if (resting)
            return false;
        if (now() > start + patience->length) {
            patience->ran_out_at = now();
            return false;
        }
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    }
    patience->ran_out_at = 0;
    return true;
}

static bool try_sharing(void) {
    visitors++; // before looking, or a claim could slip in between
    if (!claims)
        return true;
    visitors--;
    return false;
}

static bool try_alone(void) {
    int nobody = 0;
    return atomic_compare_exchange_strong(&visitors, &nobody, 1);
}

bool door_enter(bool alone) {
    static struct patience for_visitors = {.length = 2 * SECONDS}, for_claims = {.length = 10 * SECONDS};
    if (!alone)
        return is_inside = keep_trying(try_sharing, &for_claims);
    claims++;
    if (!(is_inside = keep_trying(try_alone, &for_visitors)))
        claims--;
    return is_inside;
}

void door_leave(bool alone) {
    is_inside = false;
    visitors--;
    if (alone)
        claims--;
}

static bool others_have_left(void) {
    return visitors == is_inside;
}

bool door_wait_for_others(void) {
    static struct patience patience = {.length = 2 * SECONDS};
    return keep_trying(others_have_left, &patience);
}

void door_forget_others(void) {
    visitors = claims = is_inside = 0;
}
