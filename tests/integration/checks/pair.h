#pragma once

struct Pair {
    float *first, *second;
};
