/* What programs choose their code by on x86-64. */
#include <cpuid.h>

#include "base/error.h"
#include "proc/arch/arch.h"
#include "proc/arch/vdso.h"

/* The instructions that programs choose code by. The words are those of struct machine. */
static const struct {
    int word, bit;
    const char *name;
} features[] = {
    {0, 0, "SSE3"},          {0, 1, "PCLMUL"},
    {0, 9, "SSSE3"},         {0, 12, "FMA"},
    {0, 13, "CMPXCHG16B"},   {0, 19, "SSE4.1"},
    {0, 20, "SSE4.2"},       {0, 22, "MOVBE"},
    {0, 23, "POPCNT"},       {0, 25, "AES"},
    {0, 28, "AVX"},          {0, 29, "F16C"},
    {0, 30, "RDRAND"},       {1, 3, "BMI1"},
    {1, 5, "AVX2"},          {1, 8, "BMI2"},
    {1, 11, "RTM"},          {1, 16, "AVX512F"},
    {1, 17, "AVX512DQ"},     {1, 18, "RDSEED"},
    {1, 19, "ADX"},          {1, 21, "AVX512IFMA"},
    {1, 28, "AVX512CD"},     {1, 29, "SHA"},
    {1, 30, "AVX512BW"},     {1, 31, "AVX512VL"},
    {2, 1, "AVX512VBMI"},    {2, 6, "AVX512VBMI2"},
    {2, 8, "GFNI"},          {2, 9, "VAES"},
    {2, 10, "VPCLMULQDQ"},   {2, 11, "AVX512VNNI"},
    {2, 12, "AVX512BITALG"}, {2, 14, "AVX512VPOPCNTDQ"},
    {3, 23, "AVX512FP16"},   {3, 24, "AMX"},
};

/* cpuid is slow in a virtual machine. */
const struct machine *arch_machine(void)
{
    static struct machine own;
    unsigned ignored;
    if (!own.vector_bytes) {
        __cpuid(1, ignored, ignored, own.features[0], ignored);
        __cpuid_count(7, 0, ignored, own.features[1], own.features[2], own.features[3]);
        __cpuid_count(0xd, 0, ignored, own.vector_bytes, ignored, ignored);
        own.vdso = vdso_hash();
    }
    return &own;
}

int arch_check_processor(const struct machine *saved)
{
    const struct machine *own = arch_machine();
    for (size_t i = 0; i < COUNT(features); i++)
        if ((saved->features[features[i].word] & ~own->features[features[i].word]) >>
                features[i].bit &
            1)
            return machine_lacks(features[i].name);
    return 0;
}
