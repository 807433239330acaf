/* Times calls through the C API. Each line of input is "checkpoint", "rollback ID" or
 * "discard ID", and each line of output is the nanoseconds that it took and the checkpoint's id. */
#include <deltabox.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int serve(deltabox *sandbox)
{
    for (char line[128]; fgets(line, sizeof line, stdin);) {
        char verb[16] = "", id[DELTABOX_ID_SIZE] = "";
        sscanf(line, "%15s %15s", verb, id);
        unsigned flags = strcmp(verb, "discard") == 0 ? DELTABOX_DISCARD : 0;
        long long start = now();
        int result = *id ? deltabox_rollback(sandbox, id, flags, NULL)
                         : deltabox_checkpoint(sandbox, NULL, id);
        long long took = now() - start;
        if (result < 0)
            return result;
        printf("%lld %s\n", took, id);
        fflush(stdout);
    }
    return 0;
}

int main(int argc, char **argv)
{
    deltabox *sandbox = NULL;
    int failed = argc != 2 || deltabox_connect(argv[1], &sandbox) < 0 || serve(sandbox) < 0;
    if (failed)
        fprintf(stderr, "%s\n", argc != 2 ? "usage: bench-c NAME" : deltabox_error());
    deltabox_close(sandbox);
    return failed;
}
