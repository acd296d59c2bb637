/* For a cache line that another processor or a device read last. A store must first take the line
 * back, which is most of its cost, and this begins that early. It changes nothing but speed. */
#pragma once

static inline void prefetch_to_write(const void *line) {
#ifdef __x86_64__ /* where the built-in would fetch it only for reading, unless given -mprfchw */
    __asm__ volatile("prefetchw (%0)" : : "r"(line));
#else
    __builtin_prefetch(line, 1);
#endif
}
