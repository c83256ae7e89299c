// Turns the parameters of a line of calls.def into C types and members of `struct call`.
#pragma once

// clang-format off
#define GRID_AND_BLOCK grid.x, grid.y, grid.z, block.x, block.y, block.z

// `n` counts parameters from the last. A special spelling expands to two arguments, and so displaces the default.
#define MEMBER_OF(parameter, n) SECOND(MEMBER_##parameter(n), parameter, ~)
#define MEMBER__(n) ~, unread[n - 1]
#define MEMBER_u32(member) ~, member NOTHING
#define TYPE_OF(parameter, n) SECOND(TYPE_##parameter, __typeof__(((struct call *)0)->MEMBER_OF(parameter, n)), ~)
#define TYPE_u32(member) ~, uint32_t

#define NOTHING(...)
#define SECOND(...) SECOND_OF(__VA_ARGS__)
#define SECOND_OF(first, second, ...) second

// EACH(f, a, b, c) is f(a, 3), f(b, 2), f(c, 1).
#define EACH_1(f, x) f(x, 1)
#define EACH_2(f, x, ...) f(x, 2), EACH_1(f, __VA_ARGS__)
#define EACH_3(f, x, ...) f(x, 3), EACH_2(f, __VA_ARGS__)
#define EACH_4(f, x, ...) f(x, 4), EACH_3(f, __VA_ARGS__)
#define EACH_5(f, x, ...) f(x, 5), EACH_4(f, __VA_ARGS__)
#define EACH_6(f, x, ...) f(x, 6), EACH_5(f, __VA_ARGS__)
#define EACH_7(f, x, ...) f(x, 7), EACH_6(f, __VA_ARGS__)
#define EACH_8(f, x, ...) f(x, 8), EACH_7(f, __VA_ARGS__)
#define EACH_9(f, x, ...) f(x, 9), EACH_8(f, __VA_ARGS__)
#define EACH_10(f, x, ...) f(x, 10), EACH_9(f, __VA_ARGS__)
#define EACH_11(f, x, ...) f(x, 11), EACH_10(f, __VA_ARGS__)
#define EACH_12(f, x, ...) f(x, 12), EACH_11(f, __VA_ARGS__)
#define EACH_13(f, x, ...) f(x, 13), EACH_12(f, __VA_ARGS__)
#define EACH_14(f, x, ...) f(x, 14), EACH_13(f, __VA_ARGS__)
#define FIFTEENTH(a, b, c, d, e, f, g, h, i, j, k, l, m, n, chosen, ...) chosen
#define EACH(f, ...)                                                                                       \
    FIFTEENTH(__VA_ARGS__, EACH_14, EACH_13, EACH_12, EACH_11, EACH_10, EACH_9, EACH_8, EACH_7, EACH_6, EACH_5, \
              EACH_4, EACH_3, EACH_2, EACH_1, none)(f, __VA_ARGS__)
