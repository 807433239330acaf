/* Compiles the table of kernel state into a seccomp filter. libseccomp cannot say "this call fails,
 * but for these values", which the table says of several. */
#include "jail/filter.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/arch.h"
#include "base/host.h"
#include "base/io.h"
#include "jail/kernel_state.h"

#define ARGUMENT(index) (offsetof(struct seccomp_data, args) + sizeof(uint64_t) * (size_t)(index))
#define ADDRESS offsetof(struct seccomp_data, instruction_pointer)

typedef VEC(struct sock_filter) code;

/* The values from `start` up to the next range's have one outcome. */
struct range {
    uint64_t start;
    const struct kernel_rule *rule;
};

static struct sock_fprog program;

static void emit(code *to, uint16_t operation, uint32_t constant)
{
    vec_push(to, (struct sock_filter)BPF_STMT(operation, constant));
}

static void emit_load(code *to, size_t offset)
{
    emit(to, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset);
}

static void emit_jump(code *to, uint16_t test, uint32_t value, uint8_t if_so, uint8_t if_not)
{
    vec_push(to, (struct sock_filter)BPF_JUMP(BPF_JMP | test, value, if_so, if_not));
}

static uint32_t action_of(const struct kernel_rule *rule)
{
    if (rule->treatment == STATE_ABSENT)
        return SECCOMP_RET_ERRNO | (uint32_t)rule->error;
    return rule->report ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ALLOW;
}

/* The keeper waits while its stub or init makes a call, and so could not answer a report. */
static void emit_unless_ours(code *to, uint32_t action)
{
    emit_load(to, ARGUMENT(5));
    emit_jump(to, BPF_JEQ, FILTER_UNREPORTED, 5, 0);
    emit_load(to, ADDRESS + sizeof(uint32_t));
    emit_jump(to, BPF_JEQ, STUB_START >> 32, 0, 4);
    emit_load(to, ADDRESS);
    emit(to, BPF_ALU | BPF_AND, ~(uint32_t)0xfff);
    emit_jump(to, BPF_JEQ, (uint32_t)STUB_START, 0, 1);
    emit(to, BPF_RET, SECCOMP_RET_ALLOW);
    emit(to, BPF_RET, action);
}

static void emit_choice(code *to, const struct kernel_choice *choice);

/* All reports share the end of the program; see link_reports. */
static void emit_rule(code *to, const struct kernel_rule *rule)
{
    if (rule->choice)
        emit_choice(to, rule->choice);
    else if (rule->flags & RULE_FOR_STUB)
        emit_unless_ours(to, action_of(rule));
    else
        emit(to, BPF_RET, action_of(rule));
}

/* A binary search, since the kernel runs the filter once for each call number when it is loaded. */
static void emit_search(code *to, const struct range *ranges, size_t count)
{
    if (count == 1) {
        emit_rule(to, ranges->rule);
        return;
    }
    auto_vec code lower = {0};
    size_t half = count / 2;
    emit_search(&lower, ranges, half);
    bool is_near = lower.count <= UINT8_MAX;
    emit_jump(to, BPF_JGE, (uint32_t)ranges[half].start, is_near ? (uint8_t)lower.count : 0,
              !is_near);
    if (!is_near)
        emit(to, BPF_JMP | BPF_JA, (uint32_t)lower.count);
    vec_each(instruction, &lower)
        vec_push(to, *instruction);
    emit_search(to, ranges + half, count - half);
}

static void emit_value(code *to, const struct kernel_choice *choice)
{
    if (choice->argument != BY_SOCKET_OPTION) {
        emit_load(to, choice->argument == BY_NUMBER ? offsetof(struct seccomp_data, nr)
                                                    : ARGUMENT(choice->argument));
        if (choice->mask != UINT32_MAX)
            emit(to, BPF_ALU | BPF_AND, choice->mask);
        return;
    }
    emit_load(to, ARGUMENT(1));
    emit_jump(to, BPF_JGT, UINT16_MAX, 4, 0);
    emit(to, BPF_ALU | BPF_LSH, 16);
    emit(to, BPF_MISC | BPF_TAX, 0);
    emit_load(to, ARGUMENT(2));
    emit_jump(to, BPF_JGT, UINT16_MAX, 0, 1);
    emit(to, BPF_RET, action_of(&choice->otherwise));
    emit(to, BPF_ALU | BPF_OR | BPF_X, 0);
}

static bool same_outcome(const struct kernel_rule *a, const struct kernel_rule *b)
{
    return a->choice == b->choice && action_of(a) == action_of(b) &&
           !((a->flags ^ b->flags) & RULE_FOR_STUB);
}

static int by_value(const void *left, const void *right)
{
    const struct kernel_rule *a = left, *b = right;
    return (a->value > b->value) - (a->value < b->value);
}

static void emit_choice(code *to, const struct kernel_choice *choice)
{
    auto_free struct kernel_rule *rules =
        copy_bytes(choice->rules, choice->count * sizeof *choice->rules);
    auto_vec VEC(struct range) ranges = {0};
    qsort(rules, choice->count, sizeof *rules, by_value);
    for (uint64_t at = 0, next = 0; at <= UINT32_MAX;) {
        bool is_listed = next < choice->count && rules[next].value == at;
        const struct kernel_rule *rule = is_listed ? &rules[next++] : &choice->otherwise;
        if (!ranges.count || !same_outcome(vec_last(&ranges)->rule, rule))
            vec_push(&ranges, (struct range){at, rule});
        at = is_listed ? at + 1 : next < choice->count ? rules[next].value : UINT32_MAX + 1ULL;
    }
    emit_value(to, choice);
    emit_search(to, ranges.at, ranges.count);
}

static void link_reports(code *all)
{
    for (size_t i = 0; i < all->count; i++)
        if (all->at[i].code == BPF_RET && all->at[i].k == SECCOMP_RET_USER_NOTIF)
            all->at[i] = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, all->count - i - 1);
    emit_unless_ours(all, SECCOMP_RET_USER_NOTIF);
}

void filter_prepare(void)
{
    code all = {0};
    emit_load(&all, offsetof(struct seccomp_data, arch));
    emit_jump(&all, BPF_JEQ, ARCH_FOR_SECCOMP, 1, 0);
    emit(&all, BPF_RET, action_of(&system_calls.otherwise));
    emit_choice(&all, &system_calls);
    link_reports(&all);
    program = (struct sock_fprog){(unsigned short)all.count, all.at};
}

int filter_load(void)
{
    int result = host.allows_setuid ? 0 : prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (result == 0)
        result = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, FILTER_FLAGS, &program);
    return result < 0 ? fail_errno("load a seccomp filter") : result;
}

const struct sock_fprog *filter_program(void)
{
    return &program;
}

uint64_t capabilities_allowed(void)
{
    /* What package managers and servers that drop root need. */
    static const int for_root[] = {CAP_CHOWN,   CAP_DAC_OVERRIDE, CAP_FOWNER,          CAP_FSETID,
                                   CAP_KILL,    CAP_SETGID,       CAP_SETUID,          CAP_SETPCAP,
                                   CAP_SETFCAP, CAP_SYS_CHROOT,   CAP_NET_BIND_SERVICE};
    uint64_t set = 0;
    for (size_t i = 0; (host.privileged || host.root_inside) && i < COUNT(for_root); i++)
        set |= (uint64_t)1 << for_root[i];
    return set;
}
