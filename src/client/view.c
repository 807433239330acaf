#include "client/view.h"

#include "base/home.h"
#include "base/io.h"
#include "client/launch.h"

static void run_if_viewed(const char *store, const char *name, const char *option)
{
    auto_free char *marker = format_string("%s/" HOME_SANDBOXES "/%s/" SANDBOX_VIEW, store, name);
    if (access(marker, F_OK) < 0)
        return;
    auto_free char *home = format_string("DELTABOX_HOME=%s", store);
    auto_vec string_list environment = {0};
    vec_push(&environment, home);
    for (char **setting = environ; setting && *setting; setting++)
        vec_push(&environment, *setting);
    vec_push(&environment, NULL);
    program_run((const char *[]){"deltabox", "view", name, option, NULL}, environment.at,
                (int[]){-1, -1, -1});
}

void view_after_resume(const char *store, const char *name)
{
    run_if_viewed(store, name, "--background");
}

void view_before_removal(const char *store, const char *name)
{
    run_if_viewed(store, name, "--close");
}
