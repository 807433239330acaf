/* A library to preload, which gives the kernel the page size PAGE and addresses of BITS bits. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/auxv.h>

unsigned long getauxval(unsigned long type)
{
    const char *page = getenv("PAGE"), *bits = getenv("BITS");
    if (type == AT_PAGESZ && page)
        return strtoul(page, NULL, 10);
    if (type == AT_EXECFN && bits)
        return (1UL << strtoul(bits, NULL, 10)) - 100;
    return ((typeof(getauxval) *)dlsym(RTLD_NEXT, "getauxval"))(type);
}
