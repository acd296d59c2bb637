/* HOLD(mutex) locks it until the end of the block. */
#pragma once

#include <pthread.h>

static inline void hold_no_longer(pthread_mutex_t **mutex) { pthread_mutex_unlock(*mutex); }

#define HOLD(mutex)                                                                                \
    __attribute__((cleanup(hold_no_longer), unused)) pthread_mutex_t *held_##mutex = &(mutex);     \
    pthread_mutex_lock(&(mutex))
