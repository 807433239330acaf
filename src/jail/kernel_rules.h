/* How the rules of kernel_state.h are written. */
#pragma once

#include "base/scope.h"
#include "jail/kernel_state.h"

// clang-format off
#define NONE(number) {number, .treatment = STATE_NONE}
#define SAVED(number) {number, .treatment = STATE_SAVED}
#define REFUSED(number) {number, .treatment = STATE_REFUSED}
#define ABSENT(number, code) {number, STATE_ABSENT, .error = code}
#define REPORTED(number, why) {number, STATE_SAVED, .report = why}
#define BY(number, name) {number, .choice = &name}

#define RULES(...) (const struct kernel_rule[]){__VA_ARGS__}, \
    sizeof((const struct kernel_rule[]){__VA_ARGS__}) / sizeof(struct kernel_rule)
// clang-format on
