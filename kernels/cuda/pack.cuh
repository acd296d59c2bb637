/* Memory moves fastest 128 bits to a thread. A pack is that much of an array, and a split says
 * where an array's aligned packs lie. */
#pragma once

#include <string.h>

#include "kernels/cuda/run.cuh"

enum { PACK_BYTES = 16 };

/* Index it with constants only (in unrolled loops), so that it stays in registers. */
template <class T, int count = PACK_BYTES / sizeof(T)> struct alignas(sizeof(T) * count) pack {
    static constexpr int width = count;
    T at[count];
};

/* The same bits as another type. */
template <class To, class From> PORTABLE To bits_as(From from) {
    static_assert(sizeof(To) == sizeof(From), "the sizes differ");
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

/* The unsigned type that holds so many bytes. */
template <int bytes> struct word_of;
template <> struct word_of<1> { using type = uint8_t; };
template <> struct word_of<2> { using type = uint16_t; };
template <> struct word_of<4> { using type = uint32_t; };
template <> struct word_of<8> { using type = uint64_t; };
template <> struct word_of<16> { using type = uint4; };
template <int bytes> using word = typename word_of<bytes>::type;

/* Pack `index` from an address that is aligned for it, in one instruction. */
template <class T, int count = PACK_BYTES / sizeof(T)>
static __device__ __forceinline__ pack<T, count> pack_load(const void *packs, uint64_t index) {
    return bits_as<pack<T, count>>(((const word<sizeof(T) * count> *)packs)[index]);
}

template <class T, int count>
static __device__ __forceinline__ void pack_store(void *packs, uint64_t index,
                                                  pack<T, count> value) {
    using whole = word<sizeof(T) * count>;
    ((whole *)packs)[index] = bits_as<whole>(value);
}

/* An array is `head` elements, then `packs` aligned packs, then `tail` elements. */
struct split {
    uint64_t packs;
    unsigned head, tail;
};

PORTABLE struct split split_array(const void *address, uint64_t count, unsigned element_bytes) {
    uint64_t head = at_most((0 - (uintptr_t)address) % PACK_BYTES / element_bytes, count);
    uint64_t bytes = (count - head) * element_bytes;
    return {bytes / PACK_BYTES, (unsigned)head, (unsigned)(bytes % PACK_BYTES) / element_bytes};
}

/* The index of the k-th element outside the packs, for k below head + tail. */
PORTABLE uint64_t split_loose_index(struct split split, uint64_t count, unsigned k) {
    return k < split.head ? k : count - split.tail + (k - split.head);
}
