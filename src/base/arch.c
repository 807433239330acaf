#include "base/arch.h"

#include <sys/auxv.h>

#include "base/error.h"

int arch_check_kernel(void)
{
    unsigned long page = getauxval(AT_PAGESZ);
    if (page != 4096)
        return fail(-ENOTSUP, "this kernel has pages of %lu KiB, and deltabox needs pages of 4 KiB",
                    page >> 10);
    /* The program's name lies on its stack, which starts near the end of the address space. */
    int bits = 64 - __builtin_clzl(getauxval(AT_EXECFN) | 1);
    if (bits < 47)
        return fail(-ENOTSUP, "this kernel has addresses of %d bits, and deltabox needs 48", bits);
    return 0;
}
