#include "proc/arch/vdso.h"

#include <elf.h>
#include <sys/auxv.h>

#include "proc/arch/arch.h"
#include "store/hash.h"

uint64_t vdso_hash(void)
{
    const char *base = (const char *)getauxval(AT_SYSINFO_EHDR);
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)base;
    const Elf64_Shdr *sections = base ? (const Elf64_Shdr *)(base + header->e_shoff) : NULL;
    for (size_t i = 0; sections && i < header->e_shnum; i++)
        if (sections[i].sh_type == SHT_DYNSYM)
            return checksum(base + sections[i].sh_offset, sections[i].sh_size, header->e_shoff);
    return 0;
}

uint64_t vdso_find_call(uint64_t start)
{
    const char *own = (const char *)getauxval(AT_SYSINFO_EHDR);
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)own;
    const volatile char *code = own;
    for (size_t at = 0; own && start && at + CALL_SIZE <= header->e_shoff; at += CODE_ALIGNMENT) {
        size_t same = 0;
        while (same < CALL_SIZE && code[at + same] == CALL_INSTRUCTION[same])
            same++;
        if (same == CALL_SIZE)
            return start + at;
    }
    return 0;
}
