/* All of a thread's registers but the general ones: its thread pointer, the vector registers, and
 * the keys of pointer authentication. A rebuilt process is a fork of a template, and its return
 * addresses are signed with the keys that it had. They are stored as a list of regsets. */
#include <elf.h>
#include <sys/auxv.h>

#include "base/error.h"
#include "proc/arch/aarch64/regset.h"

/* For building with older headers. */
enum { STREAMING_SVE = 0x40b, ZA = 0x40c, ZT = 0x40d, FPMR = 0x40e, POE = 0x40f };
enum { HAS_SME = 23, HAS_SME2 = 37, HAS_FPMR = 48, HAS_POE = 63 };

/* In the order in which they are written: writing ZT turns ZA on. */
static const struct regset {
    unsigned type;
    bool is_wide;
    unsigned long word, feature; /* of the auxiliary vector */
} regsets[] = {
    {NT_ARM_TLS, false, AT_HWCAP, HWCAP_FP},
    {NT_PRFPREG, false, AT_HWCAP, HWCAP_FP},
    {NT_ARM_PACA_KEYS, false, AT_HWCAP, HWCAP_PACA},
    {NT_ARM_PAC_ENABLED_KEYS, false, AT_HWCAP, HWCAP_PACA},
    {NT_ARM_PACG_KEYS, false, AT_HWCAP, HWCAP_PACG},
    {ZT, false, AT_HWCAP2, 1UL << HAS_SME2},
    {ZA, false, AT_HWCAP2, 1UL << HAS_SME},
    {FPMR, false, AT_HWCAP2, 1UL << HAS_FPMR},
    {POE, false, AT_HWCAP2, 1UL << HAS_POE},
    {NT_ARM_SVE, true, AT_HWCAP, HWCAP_SVE},
    {STREAMING_SVE, true, AT_HWCAP2, 1UL << HAS_SME},
};

struct heading {
    uint32_t type, size;
};

/* How the kernel starts SVE and ZA. */
struct scalable {
    uint32_t size, most;
    uint16_t length, longest, flags, reserved;
};
enum { IS_IN_USE = 1 };

static bool is_present(const struct regset *regset)
{
    return getauxval(regset->word) & regset->feature;
}

/* Those of SVE itself, or those of SME's streaming mode. */
int wide_vectors_read(pid_t task, struct wide_vectors *wide)
{
    for (const struct regset *each = regsets; each < regsets + COUNT(regsets); each++) {
        struct scalable header;
        if (!each->is_wide || !is_present(each))
            continue;
        if (regset_read(task, each->type, wide->bytes, sizeof wide->bytes) < 0)
            return -1;
        memcpy(&header, wide->bytes, sizeof header);
        if (!(header.flags & IS_IN_USE) || header.size <= sizeof header)
            continue;
        if (header.size > sizeof wide->bytes)
            return errno = E2BIG, -1;
        wide->type = each->type;
        wide->size = header.size;
        break;
    }
    return 0;
}

static void add_regset(buffer *state, uint32_t type, const void *bytes, size_t size)
{
    buffer_add(state, &(struct heading){type, (uint32_t)size}, sizeof(struct heading));
    buffer_add(state, bytes, size);
}

/* Only that of its header, if ZA is off. */
static uint32_t matrix_size(const char *bytes)
{
    struct scalable header;
    memcpy(&header, bytes, sizeof header);
    return header.size;
}

int arch_read_vectors(pid_t task, const struct stop *stop, buffer *state)
{
    char bytes[8192]; /* ZA with vectors of 512 bits takes half */
    for (const struct regset *each = regsets; each < regsets + COUNT(regsets); each++) {
        if (each->is_wide || !is_present(each))
            continue;
        ssize_t size = regset_read(task, each->type, bytes, sizeof bytes);
        if (size < 0)
            return fail_errno("read its registers of type %#x", each->type);
        if (each->type == ZA) /* ptrace says that it filled the buffer, whatever it wrote */
            size = matrix_size(bytes);
        if (size > (ssize_t)sizeof bytes)
            return fail(-ENOTSUP, "it uses SME with vectors of more than 512 bits");
        add_regset(state, each->type, bytes, (size_t)size);
    }
    if (stop->wide.size)
        add_regset(state, stop->wide.type, stop->wide.bytes, stop->wide.size);
    return 0;
}

static int write_regset(pid_t task, struct stop *stop, struct heading heading, const char *bytes)
{
    const struct regset *regset = regsets;
    while (regset < regsets + COUNT(regsets) && regset->type != heading.type)
        regset++;
    if (regset == regsets + COUNT(regsets) ||
        (regset->is_wide && heading.size > sizeof stop->wide.bytes))
        return fail(-EBADMSG, "its saved registers are damaged");
    if (regset_write(task, heading.type, bytes, heading.size) < 0)
        return fail_errno("write its registers of type %#x", heading.type);
    if (regset->is_wide) {
        stop->wide.type = heading.type;
        memcpy(stop->wide.bytes, bytes, stop->wide.size = heading.size);
    }
    return 0;
}

int arch_write_vectors(pid_t task, struct stop *stop, const buffer *state)
{
    stop->doubted = 0;
    stop->wide.size = 0;
    struct heading heading;
    for (size_t at = 0; at < state->count; at += sizeof heading + heading.size) {
        size_t left = state->count - at;
        if (left >= sizeof heading)
            memcpy(&heading, state->at + at, sizeof heading);
        if (left < sizeof heading || heading.size > left - sizeof heading)
            return fail(-EBADMSG, "its saved registers are damaged");
        TRY(write_regset(task, stop, heading, state->at + at + sizeof heading));
    }
    return 0;
}
