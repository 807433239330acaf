/* Makes each kind of blocking call over and over, and checks every result, byte and register.
 *
 * blocking SEED [KIND...] runs a pair of threads for each kind: one makes the call, and the other
 * feeds it at random moments. For each line of input it prints how many rounds each has done, once
 * all have done another. At the first thing that is wrong it says what, and exits. */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define REQUIRE(condition) ((condition) ? (void)0 : wrong(pair, #condition, __LINE__))
#define CALL(name, ...) checked_call(pair, SYS_##name, (long[6]){__VA_ARGS__})

enum { PERIOD = 251, MOST = 160 << 10, MESSAGES = 24, WAIT_MS = 3 };
enum channel { NOTHING, PIPE, STREAM, TCP, DATAGRAMS };

struct pair {
    const struct kind *kind;
    int near, far; /* the caller's end, and the feeder's */
    unsigned seeds[2];
    uint64_t counts[2]; /* bytes or messages so far, for each side */
    _Atomic uint64_t rounds;
    long last_result;
    char *scratch[2];
};

struct kind {
    const char *name;
    enum channel channel;
    void (*call)(struct pair *pair);
    void (*feed)(struct pair *pair);
};

static char pattern[MOST + PERIOD];

static _Noreturn void wrong(const struct pair *pair, const char *what, int line)
{
    printf("%s: line %d: not %s, after the result %ld\n", pair->kind->name, line, what,
           pair->last_result);
    fflush(stdout);
    _exit(1);
}

#if defined(__x86_64__)
/* In order: rax, the six arguments, rbx, r12 to r15, rcx, r11, the flags, and the red zone's ends.
 */
void call_with(uint64_t registers[17]);
__asm__(".text\ncall_with:\n"
        "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15; mov %rdi, %rbp\n"
        "mov 8(%rbp), %rdi; mov 16(%rbp), %rsi; mov 24(%rbp), %rdx; mov 32(%rbp), %r10\n"
        "mov 40(%rbp), %r8; mov 48(%rbp), %r9; mov 56(%rbp), %rbx; mov 64(%rbp), %r12\n"
        "mov 72(%rbp), %r13; mov 80(%rbp), %r14; mov 88(%rbp), %r15\n"
        "movq 120(%rbp), %xmm7; mov 120(%rbp), %rax; mov %rax, -128(%rsp); mov %rax, -16(%rsp)\n"
        "cmp %rax, %rax; stc; mov (%rbp), %rax\n"
        "syscall\n"
        "1: pushfq; pop 112(%rbp); mov %rax, (%rbp); lea 1b(%rip), %rax; sub %rax, %rcx\n"
        "mov %rdi, 8(%rbp); mov %rsi, 16(%rbp); mov %rdx, 24(%rbp); mov %r10, 32(%rbp)\n"
        "mov %r8, 40(%rbp); mov %r9, 48(%rbp); mov %rbx, 56(%rbp); mov %r12, 64(%rbp)\n"
        "mov %r13, 72(%rbp); mov %r14, 80(%rbp); mov %r15, 88(%rbp); mov %rcx, 96(%rbp)\n"
        "mov %r11, 104(%rbp); mov -128(%rsp), %rax; mov %rax, 120(%rbp); movq %xmm7, %rax\n"
        "xor -16(%rsp), %rax; mov %rax, 128(%rbp)\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret\n");

static long checked_call(struct pair *pair, long number, const long arguments[6])
{
    enum { CARRY_AND_ZERO = 0x41, STATUS_FLAGS = 0x8c1 };
    uint64_t before[17] = {number}, after[17];
    memcpy(before + 1, arguments, 6 * sizeof *arguments);
    for (int i = 7; i < 16; i++)
        before[i] = (uint64_t)rand_r(&pair->seeds[0]) * 0x9e3779b97f4a7c15;
    memcpy(after, before, sizeof after);
    call_with(after);
    pair->last_result = (long)after[0];
    REQUIRE(memcmp(before + 1, after + 1, 11 * sizeof *after) == 0);
    REQUIRE(after[12] == 0);
    REQUIRE((after[13] & STATUS_FLAGS) == CARRY_AND_ZERO);
    REQUIRE((after[14] & STATUS_FLAGS) == CARRY_AND_ZERO);
    REQUIRE(after[15] == before[15] && after[16] == 0);
    return (long)after[0];
}
#else
/* In order: x0 to x30, the flags, two vector registers' lower halves, and the word that Go keeps
 * below its stack. */
void call_with(uint64_t registers[35]);
#define EACH_REGISTER(operation)                                                                   \
    ".irp "                                                                                        \
    "n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,"           \
    "30\n" operation " x\\n, [sp, #8*\\n]\n.endr\n"
#define COPY(from, to)                                                                             \
    "mov x2, #272\n1: ldr x3, [" from ", x2]; str x3, [" to ", x2]; subs x2, x2, #8; b.pl 1b\n"
__asm__(
    ".text\ncall_with:\n"
    "sub sp, sp, #256\n" EACH_REGISTER("str") "sub sp, sp, #288\n" COPY(
        "x0",
        "sp") "ldp d7, d31, [sp, #256]; ldr x1, [sp, #272]; str x1, [sp, #-8]\n"
              "ldr x1, [sp, #248]; msr nzcv, x1\n" EACH_REGISTER("ldr") "svc #0\n" EACH_REGISTER(
                  "str") "mrs x1, nzcv; str x1, [sp, #248]; stp d7, d31, [sp, #256]\n"
                         "ldr x1, [sp, #-8]; str x1, [sp, #272]; ldr x0, [sp, #288]\n" COPY(
                             "sp", "x0") "add sp, sp, #288\n" EACH_REGISTER("ldr") "add sp, sp, "
                                                                                   "#256; ret\n");

static long checked_call(struct pair *pair, long number, const long arguments[6])
{
    uint64_t before[35], after[35];
    for (size_t i = 0; i < COUNT(before); i++)
        before[i] = (uint64_t)rand_r(&pair->seeds[0]) * 0x9e3779b97f4a7c15;
    memcpy(before, arguments, 6 * sizeof *arguments);
    before[8] = (uint64_t)number;
    before[31] &= 0xf0000000;
    memcpy(after, before, sizeof after);
    call_with(after);
    pair->last_result = (long)after[0];
    /* The kernel itself leaves this after any stop of such a sleep. */
    if (after[8] == SYS_restart_syscall &&
        (number == SYS_nanosleep || number == SYS_clock_nanosleep || number == SYS_futex))
        after[8] = before[8];
    REQUIRE(memcmp(before + 1, after + 1, sizeof after - sizeof *after) == 0);
    return (long)after[0];
}

/* It has only their successors. */
#define SYS_epoll_wait SYS_epoll_pwait
#endif

static long some(struct pair *pair, int side, long most)
{
    return 1 + rand_r(&pair->seeds[side]) % most;
}

static char *next_bytes(const struct pair *pair, int side)
{
    return pattern + pair->counts[side] % PERIOD;
}

static void took(struct pair *pair, int side, const char *bytes, long size)
{
    REQUIRE(size > 0 && memcmp(bytes, next_bytes(pair, side), (size_t)size) == 0);
    pair->counts[side] += (uint64_t)size;
}

/* Cuts a buffer into pieces, of which one is empty. */
static void cut(struct pair *pair, char *bytes, long size, struct iovec pieces[5])
{
    for (int i = 0; i < 5; i++) {
        long part = i == 4 ? size : i == 2 ? 0 : some(pair, 0, size + 1) - 1;
        pieces[i] = (struct iovec){bytes, (size_t)part};
        bytes += part;
        size -= part;
    }
}

static void send_bytes(struct pair *pair)
{
    long size = some(pair, 0, MOST), fd = pair->near, put;
    char *bytes = next_bytes(pair, 0);
    struct iovec pieces[5];
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = COUNT(pieces)};
    cut(pair, bytes, size, pieces);
    switch (some(pair, 0, pair->kind->channel == PIPE ? 3 : 5)) {
    case 1:
        put = CALL(write, fd, (long)bytes, size, 4, 5, 6);
        break;
    case 2:
        put = CALL(writev, fd, (long)pieces, COUNT(pieces));
        break;
    case 3:
        put = CALL(pwritev2, fd, (long)pieces, COUNT(pieces), -1);
        break;
    case 4:
        put = CALL(sendto, fd, (long)bytes, size, MSG_NOSIGNAL);
        break;
    default:
        put = CALL(sendmsg, fd, (long)&message, MSG_NOSIGNAL);
    }
    REQUIRE(put == size);
    pair->counts[0] += (uint64_t)size;
}

static void send_file(struct pair *pair)
{
    static int file;
    if (!file)
        REQUIRE(write(file = memfd_create("pattern", 0), pattern, sizeof pattern) > 0);
    long size = some(pair, 0, MOST), start = next_bytes(pair, 0) - pattern, offset = start;
    REQUIRE(CALL(sendfile, pair->near, file, (long)&offset, size) == size);
    REQUIRE(offset == start + size);
    pair->counts[0] += (uint64_t)size;
}

static void drain_bytes(struct pair *pair)
{
    took(pair, 1, pair->scratch[1],
         read(pair->far, pair->scratch[1], (size_t)some(pair, 1, MOST / 4)));
}

static void feed_bytes(struct pair *pair)
{
    long size = some(pair, 1, MOST / 8);
    REQUIRE(write(pair->far, next_bytes(pair, 1), (size_t)size) == size);
    pair->counts[1] += (uint64_t)size;
}

static void receive_all(struct pair *pair)
{
    long size = some(pair, 0, MOST / 2);
    struct iovec pieces[5];
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = COUNT(pieces)};
    cut(pair, pair->scratch[0], size, pieces);
    REQUIRE(size == (some(pair, 0, 2) == 1
                         ? CALL(recvfrom, pair->near, (long)pair->scratch[0], size, MSG_WAITALL)
                         : CALL(recvmsg, pair->near, (long)&message, MSG_WAITALL)));
    took(pair, 0, pair->scratch[0], size);
}

static void receive_some(struct pair *pair)
{
    took(pair, 0, pair->scratch[0], CALL(read, pair->near, (long)pair->scratch[0], MOST));
}

static void move_messages(struct pair *pair, bool sends)
{
    uint64_t numbers[MESSAGES];
    struct iovec pieces[MESSAGES];
    struct mmsghdr messages[MESSAGES];
    long count = some(pair, 0, MESSAGES);
    for (long i = 0; i < count; i++) {
        numbers[i] = sends ? pair->counts[0] + (uint64_t)i : 0;
        pieces[i] = (struct iovec){&numbers[i], sizeof *numbers};
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &pieces[i], .msg_iovlen = 1}};
    }
    REQUIRE(count == (sends ? CALL(sendmmsg, pair->near, (long)messages, count)
                            : CALL(recvmmsg, pair->near, (long)messages, count)));
    for (long i = 0; i < count; i++)
        REQUIRE(numbers[i] == pair->counts[0]++ && messages[i].msg_len == sizeof *numbers);
}

static void send_messages(struct pair *pair)
{
    move_messages(pair, true);
}

static void receive_messages(struct pair *pair)
{
    move_messages(pair, false);
}

static void drain_messages(struct pair *pair)
{
    uint64_t number;
    for (long left = some(pair, 1, MESSAGES / 3); left; left--)
        REQUIRE(read(pair->far, &number, sizeof number) > 0 && number == pair->counts[1]++);
}

static void feed_messages(struct pair *pair)
{
    for (long left = some(pair, 1, MESSAGES / 3); left; left--, pair->counts[1]++)
        REQUIRE(write(pair->far, &pair->counts[1], sizeof *pair->counts) > 0);
}

static void read_devices(struct pair *pair)
{
    static int zero;
    enum { SIZE = 32 << 10 };
    zero = zero ? zero : open("/dev/zero", O_RDONLY);
    REQUIRE(CALL(getrandom, (long)pair->scratch[0], SIZE) == SIZE);
    REQUIRE(CALL(read, zero, (long)pair->scratch[0], SIZE) == SIZE);
    REQUIRE(memcmp(pair->scratch[0], pair->scratch[1], SIZE) == 0);
    usleep(1000);
}

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Each returns its result for a timeout. Nothing ever comes to what they wait for. */
static bool time_out(struct pair *pair, long which, int epoll)
{
    struct timespec span = {0, WAIT_MS * 1000000L}, left = span;
    struct timeval short_span = {0, WAIT_MS * 1000L};
    struct epoll_event event;
    uint64_t signals = 1 << (SIGUSR2 - 1);
    int word = 0;
    switch (which) {
    case 0:
        return CALL(epoll_wait, epoll, (long)&event, 1, WAIT_MS, 0, 6) == 0;
    case 1:
        return CALL(epoll_pwait, epoll, (long)&event, 1, WAIT_MS, (long)&signals, 8) == 0;
    case 2:
        return CALL(epoll_pwait2, epoll, (long)&event, 1, (long)&span, 0, 8) == 0 &&
               span.tv_nsec == left.tv_nsec;
    case 3:
        return CALL(rt_sigtimedwait, (long)&signals, 0, (long)&span, 8) == -EAGAIN;
#ifdef SYS_poll
    case 4:
        return CALL(poll, 0, 0, WAIT_MS) == 0;
    case 6:
        return CALL(select, 0, 0, 0, 0, (long)&short_span) == 0;
#else
    case 4:
        return CALL(clock_nanosleep, CLOCK_MONOTONIC, 0, (long)&span) == 0;
    case 6:
        return CALL(pselect6, 0, 0, 0, 0, (long)&left) == 0;
#endif
    case 5:
        return CALL(ppoll, 0, 0, (long)&left, 0, 8) == 0;
    case 7:
        return CALL(nanosleep, (long)&span) == 0;
    case 8:
        return CALL(futex, (long)&word, FUTEX_WAIT_PRIVATE, 0, (long)&span) == -ETIMEDOUT;
    default:
        setsockopt(pair->near, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 4 * WAIT_MS * 1000L},
                   sizeof short_span);
        return CALL(recvfrom, pair->near, (long)&word, 1) == -EAGAIN;
    }
}

static void wait_in_vain(struct pair *pair)
{
    static int epoll;
    epoll = epoll ? epoll : epoll_create1(0);
    int64_t start = now();
    REQUIRE(time_out(pair, (long)(pair->rounds % 10), epoll));
    /* A socket's timeout counts ticks, which can jump in a virtual machine. */
    REQUIRE(pair->rounds % 10 == 9 || now() - start >= WAIT_MS * 1000000L);
}

static void take_semaphore(struct pair *pair)
{
    struct sembuf down = {0, -1, 0};
    long result =
        CALL(semtimedop, pair->near, (long)&down, 1, (long)&(struct timespec){0, 2000000});
    REQUIRE(result == 0 || result == -EAGAIN);
}

static void give_semaphore(struct pair *pair)
{
    usleep(2000);
    REQUIRE(semctl(pair->near, 0, SETVAL, 1) == 0);
}

static void await_event(struct pair *pair)
{
    static int epoll;
    struct epoll_event event = {EPOLLIN, {.u64 = 77}};
    if (!epoll)
        epoll_ctl(epoll = epoll_create1(0), EPOLL_CTL_ADD, pair->near, &event);
    event.data.u64 = 0;
    REQUIRE(CALL(epoll_wait, epoll, (long)&event, 1, some(pair, 0, 2) == 1 ? -1 : 600000) == 1);
    REQUIRE(event.data.u64 == 77);
    receive_some(pair);
}

static const struct kind kinds[] = {
    {"pipe", PIPE, send_bytes, drain_bytes},
    {"unix", STREAM, send_bytes, drain_bytes},
    {"tcp", TCP, send_bytes, drain_bytes},
    {"sendfile", STREAM, send_file, drain_bytes},
    {"waitall", STREAM, receive_all, feed_bytes},
    {"tcp-waitall", TCP, receive_all, feed_bytes},
    {"epoll", STREAM, await_event, feed_bytes},
    {"sendmmsg", DATAGRAMS, send_messages, drain_messages},
    {"recvmmsg", DATAGRAMS, receive_messages, feed_messages},
    {"devices", NOTHING, read_devices, NULL},
    {"timeouts", STREAM, wait_in_vain, NULL},
    {"semaphore", NOTHING, take_semaphore, give_semaphore},
};

static void connect_tcp(int ends[2])
{
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, sizeof address) < 0 || listen(listener, 1) < 0 ||
        getsockname(listener, (void *)&address, &(socklen_t){sizeof address}) < 0 ||
        connect(ends[0], (void *)&address, sizeof address) < 0)
        abort();
    ends[1] = accept(listener, NULL, NULL);
    close(listener);
}

static void open_channel(struct pair *pair)
{
    enum channel channel = pair->kind->channel;
    int ends[2] = {-1, -1};
    if (channel == TCP)
        connect_tcp(ends);
    else if (channel == PIPE)
        REQUIRE(pipe(ends) == 0);
    else if (channel != NOTHING)
        socketpair(AF_UNIX, channel == STREAM ? SOCK_STREAM : SOCK_DGRAM, 0, ends);
    for (int i = 0; i < 2; i++)
        setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &(int){channel == DATAGRAMS ? 2048 : 32768},
                   sizeof(int));
    if (channel == TCP)
        setsockopt(ends[0], SOL_SOCKET, SO_RCVBUF, &(int){65536}, sizeof(int));
    pair->far = ends[0];
    pair->near = pair->kind->call == take_semaphore ? semget(IPC_PRIVATE, 1, 0600) : ends[1];
}

static void *call_for_ever(void *context)
{
    for (struct pair *pair = context;; pair->rounds++)
        pair->kind->call(pair);
    return NULL;
}

static void *feed_for_ever(void *context)
{
    for (struct pair *pair = context;; usleep((useconds_t)some(pair, 1, 3000)))
        pair->kind->feed(pair);
    return NULL;
}

static bool is_wanted(const char *name, char **wanted)
{
    for (char **each = wanted; *each; each++)
        if (strcmp(*each, name) == 0)
            return true;
    return !*wanted;
}

int main(int count, char **arguments)
{
    static struct pair pairs[COUNT(kinds)];
    unsigned seed = count > 1 ? (unsigned)strtoul(arguments[1], NULL, 10) : 0;
    pthread_t thread;
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (char)(i % PERIOD);
    for (size_t i = 0; count > 1 && i < COUNT(kinds); i++) {
        if (!is_wanted(kinds[i].name, arguments + 2))
            continue;
        pairs[i] = (struct pair){&kinds[i], .seeds = {seed + i, ~seed - i},
                                 .scratch = {calloc(MOST, 1), calloc(MOST, 1)}};
        open_channel(&pairs[i]);
        pthread_create(&thread, NULL, call_for_ever, &pairs[i]);
        if (kinds[i].feed)
            pthread_create(&thread, NULL, feed_for_ever, &pairs[i]);
    }
    for (char line[16]; fgets(line, sizeof line, stdin); printf("\n"), fflush(stdout)) {
        for (struct pair *pair = pairs; pair < pairs + COUNT(pairs); pair++) {
            for (uint64_t before = pair->rounds; pair->kind && pair->rounds < before + 2;)
                usleep(500);
            if (pair->kind)
                printf("%s=%lu ", pair->kind->name, pair->rounds);
        }
    }
    return 0;
}
