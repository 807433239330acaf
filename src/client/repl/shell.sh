# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# What runs in a shell that keeps its state; see protocol.h. It suits bash, dash and BusyBox's ash.
#
# The shell is interactive, because only then does an error or SIGINT lead back to the prompt and
# not to its exit. Its own streams, with the prompts and its trace of these functions, go to
# /dev/null. The real ones wait on two other descriptors, and each command gets them anew.
unset DELTABOX_PROGRAM HISTFILE MAIL MAILPATH TMOUT
__deltabox_running='' __deltabox_status=0 __deltabox_pieces='' __deltabox_count=0
__deltabox_errexit=''

if [ -n "${BASH_VERSION-}" ]; then
    set +o history +H
    shopt -s execfail
    exec 187>&8 188>&9 8>&- 9>&-
    __deltabox_out=187 __deltabox_err=188
    # With `builtin`, set -e holds within the text, but a failure of its last list is no cause.
    __deltabox_inner='\__deltabox_begin && :; \builtin eval -- "$__deltabox_text" </dev/null'
    __deltabox_inner+=' >&187 2>&188 187>&- 188>&- && :; \__deltabox_end'
    # What is sourced is not interactive: bash announces no job there.
    __deltabox_run='\builtin source /dev/stdin <<<"$__deltabox_inner"'
else
    __deltabox_out=8 __deltabox_err=9
    __deltabox_run='\__deltabox_begin && :
        \command eval " $__deltabox_text" </dev/null >&8 2>&9 8>&- 9>&-
        \__deltabox_end'
fi

__deltabox_say() {
    command printf '\036%s\037' "$1" >&"$__deltabox_out"
    command printf '\036%s\037' "$1" >&"$__deltabox_err"
}

# Each piece has a variable of its own, since appending to one would take quadratic time.
__deltabox_add() {
    __deltabox_count=$((__deltabox_count + 1))
    command eval "__deltabox_$__deltabox_count=\$1"
    __deltabox_pieces="$__deltabox_pieces\$__deltabox_$__deltabox_count"
}

__deltabox_forget() {
    while command test "$__deltabox_count" -gt 0; do
        command unset "__deltabox_$__deltabox_count"
        __deltabox_count=$((__deltabox_count - 1))
    done
    __deltabox_pieces=''
}

# There is a prompt before each request, and hooks such as pyenv's take a long time at each.
__deltabox_quiet_prompt() {
    case ${BASH_VERSION-} in '') return 0 ;; esac
    command shopt -u promptvars
    command unset PROMPT_COMMAND || :
}

# A trap runs once the foreground process has ended, and between the commands of a loop.
__deltabox_interrupt() {
    case $__deltabox_running in '') return 0 ;; esac
    case $- in *e*) __deltabox_errexit=1 ;; esac
    command set +e
    __deltabox_running=interrupted
    __deltabox_quiet_prompt
    command trap - INT
    command kill -INT $$
}

__deltabox_begin() {
    # Under set -a the text would be exported, and a long one would keep programs from starting.
    __deltabox_options=$-
    command set +a
    command unset __deltabox_text
    command eval "__deltabox_text=$__deltabox_pieces"
    case $__deltabox_options in *a*) command set -a ;; esac
    __deltabox_forget
    command trap '\__deltabox_interrupt' 63
    __deltabox_running=1
    __deltabox_say "${__deltabox_nonce}s"
    return "$__deltabox_status"
}

__deltabox_end() {
    __deltabox_last=$?
    case $__deltabox_running in
    1) __deltabox_status=$__deltabox_last ;;
    interrupted) __deltabox_status=130 ;;
    esac
    __deltabox_running=''
    __deltabox_quiet_prompt
    case $__deltabox_errexit in 1) command set -e ;; esac
    __deltabox_errexit=''
}

# After an error or an interrupt, this is the first to run.
__deltabox_mark() {
    __deltabox_end
    case $1 in *r) __deltabox_forget ;; esac
    __deltabox_say "$1$__deltabox_status"
}

trap '\__deltabox_interrupt' 63
if [ -n "${BASH_VERSION-}" ]; then
    readonly -f __deltabox_say __deltabox_add __deltabox_forget __deltabox_interrupt \
        __deltabox_begin __deltabox_end __deltabox_mark __deltabox_quiet_prompt
fi
