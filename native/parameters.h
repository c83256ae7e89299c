// The words that calls.def uses for parameters. Each is a C type and the field of `struct call` that holds it.
#pragma once

// clang-format off
#define PARAMETER_function   void *, function
#define PARAMETER_handle     void *, handle
#define PARAMETER_graph      void *, graph
#define PARAMETER_stream     void *, stream
#define PARAMETER_data       void *, data
#define PARAMETER_details    void *, details
#define PARAMETER_name       const char *, name
#define PARAMETER_params     void **, params
#define PARAMETER_extra      void **, extra
#define PARAMETER_out        void **, out
#define PARAMETER_out_size   size_t *, out_size
#define PARAMETER_key        uint64_t, key
#define PARAMETER_offset     size_t, key
#define PARAMETER_offset32   uint32_t, key
#define PARAMETER_direction  uint32_t, key
#define PARAMETER_size       size_t, size
#define PARAMETER_size32     uint32_t, size
#define PARAMETER_count      size_t, count
#define PARAMETER_count32    uint32_t, count
#define PARAMETER_shared     size_t, shared_memory
#define PARAMETER_shared32   uint32_t, shared_memory
#define PARAMETER_grid       struct dim3, grid
#define PARAMETER_block      struct dim3, block
#define PARAMETER_grid_x     uint32_t, grid.x
#define PARAMETER_grid_y     uint32_t, grid.y
#define PARAMETER_grid_z     uint32_t, grid.z
#define PARAMETER_block_x    uint32_t, block.x
#define PARAMETER_block_y    uint32_t, block.y
#define PARAMETER_block_z    uint32_t, block.z
#define PARAMETER_extent     struct extent, extent
#define PARAMETER_ipc_handle struct ipc_handle, ipc_handle
// Integers and pointers each take a whole register or stack slot, so one type carries them all.
#define PARAMETER__1         word, unread[0]
#define PARAMETER__2         word, unread[1]
#define PARAMETER__3         word, unread[2]
#define PARAMETER__4         word, unread[3]
#define PARAMETER__5         word, unread[4]
#define PARAMETER__6         word, unread[5]
#define PARAMETER__7         word, unread[6]
#define GRID_AND_BLOCK       grid_x, grid_y, grid_z, block_x, block_y, block_z

#define APPLY(macro, ...) macro(__VA_ARGS__)
#define FIRST(type, field) type
#define SECOND(type, field) field
#define TYPE_OF(parameter) APPLY(FIRST, PARAMETER_##parameter)
#define FIELD_OF(parameter) APPLY(SECOND, PARAMETER_##parameter)

// EACH(f, a, b, c) is f(a), f(b), f(c).
#define EACH_1(f, x) f(x)
#define EACH_2(f, x, ...) f(x), EACH_1(f, __VA_ARGS__)
#define EACH_3(f, x, ...) f(x), EACH_2(f, __VA_ARGS__)
#define EACH_4(f, x, ...) f(x), EACH_3(f, __VA_ARGS__)
#define EACH_5(f, x, ...) f(x), EACH_4(f, __VA_ARGS__)
#define EACH_6(f, x, ...) f(x), EACH_5(f, __VA_ARGS__)
#define EACH_7(f, x, ...) f(x), EACH_6(f, __VA_ARGS__)
#define EACH_8(f, x, ...) f(x), EACH_7(f, __VA_ARGS__)
#define EACH_9(f, x, ...) f(x), EACH_8(f, __VA_ARGS__)
#define EACH_10(f, x, ...) f(x), EACH_9(f, __VA_ARGS__)
#define EACH_11(f, x, ...) f(x), EACH_10(f, __VA_ARGS__)
#define EACH_12(f, x, ...) f(x), EACH_11(f, __VA_ARGS__)
#define EACH_13(f, x, ...) f(x), EACH_12(f, __VA_ARGS__)
#define EACH_14(f, x, ...) f(x), EACH_13(f, __VA_ARGS__)
#define FIFTEENTH(a, b, c, d, e, f, g, h, i, j, k, l, m, n, chosen, ...) chosen
#define EACH(f, ...)                                                                                       \
    FIFTEENTH(__VA_ARGS__, EACH_14, EACH_13, EACH_12, EACH_11, EACH_10, EACH_9, EACH_8, EACH_7, EACH_6, EACH_5, \
              EACH_4, EACH_3, EACH_2, EACH_1, none)(f, __VA_ARGS__)
