/* view. */
#include "review/view.h"

#include <signal.h>

#include "base/home.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/verbs.h"

enum { EDITS_SHOWN = 20 };

static void report(const struct invocation *call, const deltabox *sandbox, bool is_open)
{
    auto_free char *path = view_path(sandbox);
    auto_strings string_list edits = {0};
    json_auto_t *list = json_array();
    view_list_edits(sandbox, &edits);
    vec_each(edit, &edits)
        json_array_append_new(list, printable_json(*edit + (**edit == '/')));
    if (call->json) {
        print_json(json_pack("{so sO}", "path", printable_json(path), "edits", list));
        return;
    }
    if (edits.count)
        notify("your edits in the view never reached \"%s\", and are kept in %s:", sandbox->name,
               path);
    for (size_t i = 0; i < edits.count && i < EDITS_SHOWN; i++)
        fprintf(stderr, "  %s\n", json_string_value(json_array_get(list, i)));
    if (edits.count > EDITS_SHOWN)
        fprintf(stderr, "  and %zu more\n", edits.count - EDITS_SHOWN);
    if (is_open)
        puts(path);
}

static int act(const struct invocation *call, deltabox *sandbox)
{
    bool closes = option_value(call, "close");
    TRY(closes ? view_close(sandbox) : view_open(sandbox));
    if (!closes && option_value(call, "background"))
        return 0;
    if (!closes)
        TRY(view_await(sandbox));
    report(call, sandbox, !closes);
    return 0;
}

int run_view(const struct invocation *call)
{
    auto_free char *store = NULL;
    TRY(sandbox_name_check(call->operands.at[0]));
    TRY(home_find(&store));
    /* It comes when somebody opens a file on which view_dir.c has a lease for a moment. */
    signal(SIGIO, SIG_IGN);
    deltabox *sandbox = handle_new(store, call->operands.at[0]);
    int result = act(call, sandbox);
    deltabox_close(sandbox);
    return result;
}
