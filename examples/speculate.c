/* speculate COMMAND: runs it in a sandbox over this directory, rolls back, and lists the files.
 *
 * cc speculate.c $(pkg-config --cflags --libs deltabox) */
#include <deltabox.h>
#include <stdio.h>

static int run(deltabox *sandbox, const char *script)
{
    struct deltabox_command command = {.argv = (const char *[]){"sh", "-c", script, NULL}};
    struct deltabox_result result;
    if (deltabox_exec(sandbox, &command, NULL, &result) < 0)
        return -1;
    printf("%s: exit code %d\n%s", script, result.exit_code, result.out.data);
    deltabox_result_free(&result);
    return 0;
}

int main(int argc, char **argv)
{
    deltabox *sandbox = NULL;
    char id[DELTABOX_ID_SIZE];
    bool failed =
        deltabox_create(NULL, &sandbox) < 0 || deltabox_checkpoint(sandbox, NULL, id) < 0 ||
        run(sandbox, argc > 1 ? argv[1] : "rm -r ./*") < 0 ||
        deltabox_rollback(sandbox, id, DELTABOX_DISCARD, NULL) < 0 || run(sandbox, "ls") < 0;
    if (failed)
        fprintf(stderr, "%s\n", deltabox_error());
    if (sandbox)
        deltabox_destroy(sandbox);
    deltabox_close(sandbox);
    return failed;
}
