/* What the keeper notes of the calls that the filter reports, for the next capture to go by. */
#pragma once

#include "jail/calls.h"
#include "proc/process.h"

/* Lets the call go on. */
void processes_serve_report(struct processes *processes, struct reported_call *call);
