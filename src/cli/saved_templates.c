/* template save, ls and rm. */
#include "base/error.h"
#include "cli/verbs.h"
#include "client/handle.h"

static int save(const char *name, const char *checkpoint, const char *template)
{
    auto_handle deltabox *sandbox = NULL;
    TRY(deltabox_connect(name, &sandbox));
    return deltabox_template_save(sandbox, checkpoint, template);
}

int run_template(const struct invocation *call)
{
    char *const *words = call->operands.at;
    size_t count = call->operands.count;
    if (strcmp(words[0], "ls") == 0 && count == 1)
        return run_templates(call);
    if (strcmp(words[0], "save") == 0 && count > 2)
        TRY(save(words[1], count == 4 ? words[2] : NULL, words[count - 1]));
    else if (strcmp(words[0], "rm") == 0 && count == 2)
        TRY(deltabox_template_remove(words[1]));
    else
        return refuse_usage(call, call->verb->operands);
    return print_result(call, "template", words[count - 1]);
}
