/* Compiles a function once for each level of vector instructions, and has the loader choose the
 * one that this processor runs. What it calls must be inlined to share in that. */
#pragma once

enum { CACHE_LINE = 64 };

/* The loader would run the choice before ThreadSanitizer is ready for it. */
#if !defined(__x86_64__) || defined(__SANITIZE_THREAD__)
#define VECTORISED
#elif __GNUC__ == 11 /* it can choose by one feature, but not by a level */
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#endif
