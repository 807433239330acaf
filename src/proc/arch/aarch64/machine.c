/* What programs choose their code by on arm64: the two words of features that the kernel gives
 * them, the lengths of the vectors, and the size of the block that one instruction zeroes. */
#include <sys/auxv.h>
#include <sys/prctl.h>

#include "base/io.h"
#include "proc/arch/arch.h"
#include "proc/arch/vdso.h"

/* Bits count through AT_HWCAP and then AT_HWCAP2. The names are those of /proc/cpuinfo. */
static const char *const names[128] = {
    [3] = "aes",       [6] = "sha2",      [7] = "crc32",      [8] = "atomics",
    [15] = "lrcpc",    [17] = "sha3",     [20] = "asimddp",   [22] = "sve",
    [30] = "paca",     [64 + 1] = "sve2", [64 + 13] = "i8mm", [64 + 14] = "bf16",
    [64 + 17] = "bti", [64 + 23] = "sme", [64 + 43] = "mops",
};
/* The event stream, control of store bypass, and memory tags, which a sandbox cannot use. */
static const uint32_t unneeded[4] = {HWCAP_EVTSTRM | HWCAP_SSBS, 0, 1 << 18 | 1 << 22, 0};

static uint32_t vector_length(int question)
{
    int answer = prctl(question, 0, 0, 0, 0);
    return answer < 0 ? 0 : (uint32_t)answer & PR_SVE_VL_LEN_MASK;
}

const struct machine *arch_machine(void)
{
    enum { SME_GET_VL = 64 };
    static struct machine own;
    if (!own.features[0]) {
        uint64_t zeroing;
        __asm__("mrs %0, dczid_el0" : "=r"(zeroing));
        memcpy(own.features, (uint64_t[]){getauxval(AT_HWCAP), getauxval(AT_HWCAP2)},
               sizeof own.features);
        own.vector_bytes = vector_length(PR_SVE_GET_VL) | vector_length(SME_GET_VL) << 16;
        own.zeroing = (uint32_t)zeroing;
        own.vdso = vdso_hash();
    }
    return &own;
}

int arch_check_processor(const struct machine *saved)
{
    const struct machine *own = arch_machine();
    for (int word = 0; word < 4; word++) {
        uint32_t missing = saved->features[word] & ~own->features[word] & ~unneeded[word];
        int bit = missing ? word * 32 + __builtin_ctz(missing) : -1;
        if (missing)
            return machine_lacks(
                names[bit] ? names[bit]
                           : SHORT_TEXT("bit %d of AT_HWCAP%s", bit % 64, bit < 64 ? "" : "2"));
    }
    /* The instructions that check a return address did nothing there, and would fail here. */
    if (own->features[0] & ~saved->features[0] & HWCAP_PACA)
        return fail(-ENOTSUP, "its processes ran on a processor without pointer authentication");
    if (saved->zeroing != own->zeroing)
        return fail(-ENOTSUP, "its processes ran on a processor that zeroes other blocks");
    return 0;
}
