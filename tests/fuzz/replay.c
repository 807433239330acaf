/* Stands in for libFuzzer: gives each file that is named to the target. */
#include "base/io.h"
#include "fuzz.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        auto_vec buffer input = {0};
        if (read_file(AT_FDCWD, argv[i], &input) < 0)
            return 1;
        LLVMFuzzerTestOneInput((const uint8_t *)input.at, input.count);
    }
    return 0;
}
