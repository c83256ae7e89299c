// The library's state as a whole, and what its files share.
#pragma once

#include "pytorch/interface.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define FIELD(type, base, offset) (*(type const *)((const char *)(base) + (offset)))

extern atomic_bool is_started;
extern block_listener *_Atomic listener;

// Runs the self-test once PyTorch is loaded. False until it is.
bool attach(void);
void switch_off(enum part part, const char *problem);

// One lock for all tables. Never held across a call into PyTorch or Python.
void lock(void);
void unlock(void);

bool join_within(pthread_t thread, int seconds);

// For self-tests: a read through the kernel, which gives false where the application's own would crash.
bool peek(uintptr_t address, uintptr_t *word);
bool word_is(uintptr_t address, uintptr_t expected);
