/* Named places where a test can make things go wrong. */
#pragma once

/* DELTABOX_FAULT=NAME:N kills the process at the Nth visit. */
void fault_point(const char *name);
/* Fails at each visit while the file that DELTABOX_ERRORS names has a line NAME, and removes that
 * line if it reads NAME:once. */
int fault_error(const char *name);
/* Waits for as long as that would fail. */
void fault_wait(const char *name);
