/* What the stub needs to finish a call for a thread. It lies on the thread's own stack, below the
 * red zone, so it is saved with the memory, and signal handlers can run on top of it. */
#pragma once

/* Offsets, for the stub. */
#define STEP_ARGUMENTS 8
#define STEP_WHOLE 56
#define STEP_SIZE 64
#define CONTINUATION_READY 128
#define CONTINUATION_LAST_EVENTS 136
#define CONTINUATION_EXPIRED 140
#define CONTINUATION_LIMIT 144
#define CONTINUATION_DONE 232
#define CONTINUATION_ARGUMENTS 240
#define CONTINUATION_SIZE 312

#if defined(__x86_64__)
#define RED_ZONE 128
#else
/* The ABI has none, but Go keeps a word there. With this size the stack stays aligned. */
#define RED_ZONE 136
/* The kernel's struct rt_sigframe. */
#define SIGNAL_FRAME_STACK 144
#define SIGNAL_FRAME_REGISTERS 312
#define SIGNAL_FRAME_RECORDS 592
#define SIGNAL_FRAME_SIZE 4688
/* In the upper half of an argument that the kernel takes the lower half of. */
#define OUR_MARK 0x64626f78
#endif

#ifndef __ASSEMBLER__
#include <poll.h>
#include <stdint.h>
#include <sys/socket.h>
#include <time.h>

#define NO_CALL UINT64_MAX

struct call_step {
    uint64_t number, arguments[6];
    int64_t whole; /* the result after which the next step is due */
};

struct continuation {
    struct call_step steps[2];
    struct pollfd ready;  /* awaited before each step, unless its descriptor is -1 */
    uint32_t last_events; /* of that wait, which end the call */
    int32_t expired;      /* the result if that wait times out */
    uint64_t limit;       /* the address of `left`, or 0 */
    struct timespec left;
    int64_t deadline; /* monotonic, or 0 */
    struct msghdr rest;
    int64_t done; /* what the call returns, so far */
    /* The registers as the program had them. */
    uint64_t arguments[6], address, flags, number;
};
#endif
