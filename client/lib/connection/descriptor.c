#include "client/lib/connection/descriptor.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

static void change(struct link *link, int operation, int member) {
    struct epoll_event event = {.events = EPOLLIN};
    if (link->descriptor.epoll >= 0 && member >= 0)
        epoll_ctl(link->descriptor.epoll, operation, member, &event);
}

void descriptor_add(struct link *link, int socket) { change(link, EPOLL_CTL_ADD, socket); }
void descriptor_remove(struct link *link, int socket) { change(link, EPOLL_CTL_DEL, socket); }

bool descriptor_open(struct link *link, struct failure *failure) {
    struct link_descriptor *descriptor = &link->descriptor;
    if (descriptor->epoll >= 0)
        return true;
    descriptor->epoll = epoll_create1(EPOLL_CLOEXEC);
    descriptor->ready = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    descriptor->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (descriptor->epoll < 0 || descriptor->ready < 0 || descriptor->timer < 0) {
        fail_with_errno(failure, "cannot make a descriptor to poll");
        descriptor_close(link);
        return false;
    }
    descriptor_add(link, descriptor->ready);
    descriptor_add(link, descriptor->timer);
    descriptor_add(link, link->control);
    descriptor_add(link, link_signal(link));
    descriptor_add(link, link_bell(link));
    return true;
}

void descriptor_update(struct link *link, uint64_t alarm) {
    struct link_descriptor *descriptor = &link->descriptor;
    bool is_ready = link->has_results || link->replies.first_answered;
    eventfd_t count;
    if (is_ready && !descriptor->is_ready)
        eventfd_write(descriptor->ready, 1);
    else if (!is_ready && descriptor->is_ready)
        eventfd_read(descriptor->ready, &count);
    descriptor->is_ready = is_ready;

    if (descriptor->alarm != alarm) {
        descriptor->alarm = alarm;
        struct itimerspec setting = {.it_value = timespec_of(alarm == NEVER ? 0 : alarm)};
        timerfd_settime(descriptor->timer, TFD_TIMER_ABSTIME, &setting, NULL);
    }
}

void descriptor_close(struct link *link) {
    close_descriptor(&link->descriptor.epoll);
    close_descriptor(&link->descriptor.ready);
    close_descriptor(&link->descriptor.timer);
    link->descriptor = NO_DESCRIPTOR;
}
